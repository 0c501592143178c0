//! The time for which a member has been out through an automatic removal.
//!
//! Nothing is stored for it meanwhile, so what it misses is worked out from the room's posts. Restoring it tracks them.

use postroom_core::delivery::audience::Audience;
use postroom_core::delivery::removal::Removal;
use postroom_core::ids::RoomName;
use postroom_core::member::Member;
use postroom_core::post::Post;
use postroom_core::time::Timestamp;

use crate::error::Result;
use crate::ops::Ops;

#[derive(Debug)]
pub(crate) struct Gap {
    /// As it would be restored.
    pub member: Member,
    pub since: Timestamp,
    /// When a Posta member joined again by itself.
    pub until: Option<Timestamp>,
}

impl Gap {
    pub fn of(removal: &Removal, rejoined: Option<&Member>) -> Option<Self> {
        let member = removal.restored(String::new().into()).filter(|_| removal.is_automatic())?;
        Some(Self { member, since: removal.removed_at, until: rejoined.map(|member| member.joined_at) })
    }

    /// For a post of which nothing is on record.
    pub fn has_cost(&self, post: &Post) -> bool {
        self.since <= post.received_at
            && self.has_ended_waiting_of(post)
            && !post.imported
            && Audience::of(post).was_for(&self.member)
    }

    pub fn has_ended_waiting_of(&self, post: &Post) -> bool {
        self.until.is_none_or(|until| post.received_at < until)
    }
}

impl Ops {
    /// Of the first `limit` removals after `after`.
    pub(crate) async fn gaps_after(
        &self,
        room: &RoomName,
        after: Option<String>,
        limit: usize,
    ) -> Result<Vec<Gap>> {
        let mut page = self.table.removals_after(room, after, limit).await?;
        let mut removals = Vec::new();
        loop {
            removals.extend(page.items.into_iter().filter(Removal::is_automatic));
            if removals.len() >= limit || page.next.is_none() {
                break;
            }
            page = self.table.removals_after(room, page.next, limit.max(100)).await?;
        }

        let may_rejoin = removals.iter().map(|removal| &removal.key).filter(|key| !key.is_webhook());
        let rejoined = self.table.members_named(room, &Vec::from_iter(may_rejoin)).await?;
        let gap =
            |removal: &Removal| Gap::of(removal, rejoined.iter().find(|member| member.key == removal.key));
        Ok(removals.iter().filter_map(gap).collect())
    }
}

//! Erasing one member. It can be stopped and done again.

use futures::TryStreamExt;
use postroom_core::member_key::MemberKey;
use postroom_core::post::PostKind;
use postroom_core::room::Room;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ops::Ops;
use crate::posts::PostFilter;
use crate::progress::Progress;

#[derive(Debug, Serialize)]
pub struct Erased {
    /// A Posta member's URL, or a webhook member's id.
    pub erased: MemberKey,
    pub was_member: bool,
    pub posts: usize,
    /// The records of others' posts that named it.
    pub records: usize,
}

impl Ops {
    /// The member that has this id or URL, and after it the deleted webhook members that had the URL.
    pub async fn find_to_erase(&self, room: &Room, typed: &str) -> Result<Vec<MemberKey>> {
        let mut keys = match self.find_member(room, typed).await {
            Err(Error::AmbiguousUrl(_)) if self.webhook_members_at(room, typed).await?.is_empty() => {
                Vec::new()
            }
            found => vec![found?],
        };
        for removal in self.webhook_removals_at(room, typed).await? {
            if !keys.contains(&removal.key) {
                keys.push(removal.key);
            }
        }
        Ok(keys)
    }

    /// It fails if the room has never known the member, so that a slip of the hand does not pass for an erasure.
    pub async fn erase(&self, room: &Room, member: MemberKey, progress: &dyn Progress) -> Result<Erased> {
        let mut is_known = self.table.has_member(&room.name, &member).await?
            || self.table.erased_at(&room.name, &member).await?.is_some()
            || !self.departures(&room.name, &member).await?.is_empty();
        if is_known {
            self.table.note_erasure(&room.name, &member).await?;
        }
        let external_id =
            self.show_member(room, &member).await.ok().and_then(|it| it.external_id?.parse().ok());
        let was_member = self.table.erase_membership(&room.name, &member).await?;
        if let Some(id) = external_id {
            self.table.tidy_member_id(&room.name, &id).await?;
        }

        let mut erased = Erased { erased: member.clone(), was_member, posts: 0, records: 0 };
        let mut pages = self.all_posts(room, &PostFilter::default(), progress);
        while let Some(page) = pages.try_next().await? {
            for post in page {
                if post.sender().is_some_and(|sender| member == *sender) {
                    self.delete_post_and_records(&post).await?;
                    erased.posts += 1;
                } else if post.kind != PostKind::Other {
                    erased.records += self.table.erase_from_records(&post.reference(), &member).await?;
                }
            }
        }
        if !is_known && erased.posts + erased.records > 0 {
            self.table.note_erasure(&room.name, &member).await?;
            is_known = true;
        }
        is_known.then_some(erased).ok_or_else(|| Error::NothingToErase(room.name.clone()))
    }
}

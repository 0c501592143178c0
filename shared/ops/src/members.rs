//! Listing and removing members.

use std::cmp::Reverse;

use futures::{StreamExt, TryStreamExt, stream};
use postroom_core::delivery::removal::{Removal, RemovalCause};
use postroom_core::health::Health;
use postroom_core::ids::{PostId, RoomName};
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_store::Members;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ops::Ops;
use crate::progress::Progress;

/// Small enough that progress shows.
const MEMBER_PAGE: usize = 2_000;

#[derive(Debug, Clone, Serialize)]
pub struct MemberDetails {
    pub url: ParticipantUrl,
    pub joined_at: String,
    pub consecutive_perm_failures: u8,
    /// `active`, `failing`, `held` or `paused`.
    pub state: &'static str,
    /// When that state began, unless it is `active`.
    pub since: Option<String>,
    pub why: Option<String>,
    /// The posts in its backlog.
    pub waiting: usize,
}

/// Whether an operator should hear of it.
pub(crate) fn is_troubled(member: &Member) -> bool {
    member.consecutive_perm_failures > 0 || !member.health.is_clear()
}

/// The state's name, when it began, and why.
fn state_of(room: &Room, member: &Member) -> (&'static str, Option<Timestamp>, Option<String>) {
    let Health { failing, paused_since, hold, .. } = &member.health;
    let last_failure = failing.as_ref().map(|failing| failing.last.to_string());
    match (paused_since.or(room.paused_since), hold, failing) {
        (Some(since), ..) => {
            ("paused", Some(since), paused_since.is_none().then(|| "the room is paused".to_owned()))
        }
        (None, Some(_), Some(failing)) if failing.down.is_some() => {
            ("held", Some(failing.since), last_failure)
        }
        (None, Some(hold), _) => {
            let why = if member.health.is_slow() { "it is slow" } else { "it is catching up" };
            ("held", Some(hold.since), Some(why.to_owned()))
        }
        (None, None, Some(failing)) => ("failing", Some(failing.since), last_failure),
        _ if member.consecutive_perm_failures > 0 => {
            ("failing", member.counted_at, Some("a permanent failure".to_owned()))
        }
        _ => ("active", None, None),
    }
}

#[derive(Debug, Serialize)]
pub struct RemovalDetails {
    pub url: ParticipantUrl,
    pub removed_at: String,
    pub automatic: bool,
    pub reason: String,
    pub posts: Vec<PostId>,
}

impl From<Removal> for RemovalDetails {
    fn from(removal: Removal) -> Self {
        let automatic = removal.is_automatic();
        let reason = removal.cause.to_string();
        let posts = if let RemovalCause::Failures { posts, .. } = removal.cause { posts } else { Vec::new() };
        Self { url: removal.url, removed_at: removal.removed_at.to_string(), automatic, reason, posts }
    }
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub removed: ParticipantUrl,
}

impl Ops {
    pub async fn list_members(&self, room: &Room, progress: &dyn Progress) -> Result<Vec<MemberDetails>> {
        let members = self.members_where(&room.name, |_| true, progress).await?;
        self.details_of_each(room, members.readable).await
    }

    pub(crate) async fn details_of_each(
        &self,
        room: &Room,
        members: Vec<Member>,
    ) -> Result<Vec<MemberDetails>> {
        stream::iter(members).map(|member| self.member_details(room, member)).buffered(16).try_collect().await
    }

    pub(crate) async fn member_details(&self, room: &Room, member: Member) -> Result<MemberDetails> {
        let (state, since, why) = state_of(room, &member);
        let backlog = self.table.backlog(&room.name, &member.membership);
        Ok(MemberDetails {
            waiting: if member.health.is_held() { backlog.count().await? } else { 0 },
            url: member.url,
            joined_at: member.joined_at.to_string(),
            consecutive_perm_failures: member.consecutive_perm_failures,
            state,
            since: since.map(|since| since.to_string()),
            why,
        })
    }

    /// All of a room's members that pass `keep`, and all that cannot be read.
    pub(crate) async fn members_where(
        &self,
        room: &RoomName,
        keep: impl Fn(&Member) -> bool,
        progress: &dyn Progress,
    ) -> Result<Members> {
        progress.start("Reading members", Some(self.table.member_count(room).await?));
        let (mut kept, mut after) = (Members::default(), None);
        loop {
            let (page, next) = self.table.members_after(room, after, MEMBER_PAGE).await?;
            progress.advance(page.urls().count());
            kept.readable.extend(page.readable.into_iter().filter(&keep));
            kept.unreadable.extend(page.unreadable);
            after = next;
            if after.is_none() {
                return Ok(kept);
            }
        }
    }

    pub async fn remove_member(&self, room: &Room, url: ParticipantUrl) -> Result<Removed> {
        if self.table.remove_member(&room.name, &url).await? {
            Ok(Removed { removed: url })
        } else {
            Err(Error::NotAMember { room: room.name.clone(), url })
        }
    }

    /// Newest first.
    pub async fn list_removals(&self, room: &Room) -> Result<Vec<RemovalDetails>> {
        let mut removals = self.table.removals(&room.name).await?;
        removals.sort_by_key(|removal| Reverse(removal.removed_at));
        Ok(removals.into_iter().map(RemovalDetails::from).collect())
    }
}

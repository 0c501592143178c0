//! Listing, removing and restoring members.

use std::cmp::Reverse;
use std::time::Duration;

use postroom_core::delivery::removal::{Removal, RemovalCause};
use postroom_core::ids::{PostId, RoomName};
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::url::ParticipantUrl;
use postroom_store::{Members, Restoration};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ops::Ops;
use crate::progress::Progress;

/// Small enough that progress shows.
const MEMBER_PAGE: usize = 2_000;

#[derive(Debug, Serialize)]
pub struct MemberDetails {
    pub url: ParticipantUrl,
    pub joined_at: String,
    pub consecutive_perm_failures: u8,
}

impl From<Member> for MemberDetails {
    fn from(member: Member) -> Self {
        Self {
            url: member.url,
            joined_at: member.joined_at.to_string(),
            consecutive_perm_failures: member.consecutive_perm_failures,
        }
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
        let (reason, posts) = match removal.cause {
            RemovalCause::Failures { posts, last } => {
                (format!("three posts failed; the last time it {last}"), posts)
            }
            RemovalCause::Operator => ("removed by an operator".to_owned(), Vec::new()),
        };
        Self { url: removal.url, removed_at: removal.removed_at.to_string(), automatic, reason, posts }
    }
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub removed: ParticipantUrl,
}

#[derive(Debug, Serialize)]
pub struct RestoreResult {
    pub url: ParticipantUrl,
    pub restored: bool,
    pub result: &'static str,
}

impl RestoreResult {
    fn new(url: ParticipantUrl, restoration: Restoration) -> Self {
        let result = match restoration {
            Restoration::Restored => "restored",
            Restoration::AlreadyMember => "it is a member already",
            Restoration::Banned => "it is banned",
            Restoration::RoomFull => "the room is full",
            Restoration::NotRestorable => {
                "no automatic removal of it is on record; a leave or a ban cancels one"
            }
        };
        Self { url, restored: restoration == Restoration::Restored, result }
    }
}

impl Ops {
    pub async fn list_members(&self, room: &Room, progress: &dyn Progress) -> Result<Vec<MemberDetails>> {
        let members = self.members_where(&room.name, |_| true, progress).await?;
        Ok(members.readable.into_iter().map(MemberDetails::from).collect())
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

    /// Undoes an automatic removal, and never an operator's.
    pub async fn restore(&self, room: &Room, url: ParticipantUrl) -> Result<RestoreResult> {
        let restoration = match self.table.removal(&room.name, &url).await?.filter(Removal::is_automatic) {
            Some(removal) => self.table.undo_removal(room, &removal).await?,
            None => Restoration::NotRestorable,
        };
        Ok(RestoreResult::new(url, restoration))
    }

    /// Restores everyone who was removed automatically within the last `period`.
    pub async fn restore_since(
        &self,
        room: &Room,
        period: Duration,
        progress: &dyn Progress,
    ) -> Result<Vec<RestoreResult>> {
        let mut removals = self.table.removals(&room.name).await?;
        removals.retain(|removal| removal.is_automatic() && removal.removed_at >= self.now() - period);
        progress.start("Restoring", Some(removals.len() as u64));
        let mut results = Vec::new();
        for removal in removals {
            results.push(self.restore(room, removal.url).await?);
            progress.advance(1);
        }
        Ok(results)
    }
}

//! Undoing automatic removals.

use std::time::Duration;

use postroom_core::delivery::removal::{Removal, RemovalCause};
use postroom_core::format::Kind;
use postroom_core::room::Room;
use postroom_core::time::{MINUTE, Timestamp};
use postroom_core::url::ParticipantUrl;
use postroom_store::Restoration;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ops::Ops;
use crate::progress::Progress;
use crate::resend::Which;

/// Whether a restored member is also sent what it missed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CatchUp {
    No,
    Yes,
}

#[derive(Debug, Serialize)]
pub struct RestoreResult {
    pub url: ParticipantUrl,
    pub restored: bool,
    pub result: &'static str,
    /// How many posts were queued for it, if it was to catch up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<usize>,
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
        Self { url, restored: restoration == Restoration::Restored, result, queued: None }
    }
}

impl Ops {
    /// Undoes an automatic removal, and never an operator's. A member that has joined again by
    /// itself can still catch up.
    pub async fn restore(
        &self,
        room: &Room,
        url: ParticipantUrl,
        catch_up: CatchUp,
    ) -> Result<RestoreResult> {
        let Some(removal) = self.table.removal(&room.name, &url).await?.filter(Removal::is_automatic) else {
            return Ok(RestoreResult::new(url, Restoration::NotRestorable));
        };
        if catch_up == CatchUp::No {
            return Ok(RestoreResult::new(url, self.table.undo_removal(room, &removal).await?));
        }
        self.table.require_format(Kind::Job, 2)?;
        let since = self.missed_since(room, &removal).await?;
        let restoration = self.table.undo_removal(room, &removal).await?;
        let mut result = RestoreResult::new(url, restoration);
        if matches!(restoration, Restoration::Restored | Restoration::AlreadyMember) {
            let resent = self.resend(room, &result.url, since, Which::Missed, &()).await;
            let cut_short = |source| Error::CatchUpCutShort {
                room: room.name.clone(),
                url: result.url.clone(),
                since,
                source: Box::new(source),
            };
            result.queued = Some(resent.map_err(cut_short)?.queued);
        }
        Ok(result)
    }

    /// Restores everyone who was removed automatically within the last `period`.
    pub async fn restore_since(
        &self,
        room: &Room,
        period: Duration,
        catch_up: CatchUp,
        progress: &dyn Progress,
    ) -> Result<Vec<RestoreResult>> {
        let mut removals = self.table.removals(&room.name).await?;
        removals.retain(|removal| removal.is_automatic() && removal.removed_at >= self.now() - period);
        progress.start("Restoring", Some(removals.len() as u64));
        let mut results = Vec::new();
        for removal in removals {
            results.push(self.restore(room, removal.url, catch_up).await?);
            progress.advance(1);
        }
        Ok(results)
    }

    /// A time before every post that the removal cost the member.
    async fn missed_since(&self, room: &Room, removal: &Removal) -> Result<Timestamp> {
        let mut times = Vec::from_iter([removal.removed_at].into_iter().chain(removal.failing_since));
        if let RemovalCause::Failures { posts, .. } = &removal.cause {
            for post in posts {
                times.extend(self.table.post(&room.name, post).await?.map(|post| post.received_at));
            }
        }
        if let Some(membership) = &removal.membership {
            let oldest = self.table.backlog(&room.name, membership).oldest(None, 1).await?;
            times.extend(oldest.iter().map(|entry| entry.post.received_at));
        }
        // A failure is noted a little after its post came.
        Ok(removal.joined_at.max(times.into_iter().min().unwrap_or(removal.removed_at) - MINUTE))
    }
}

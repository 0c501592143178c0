//! When a step may make its next call. A step can last most of a minute, so before a call it renews
//! its claim if that is due, and sees whether anything has changed.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join;
use postroom_core::delivery::chain::{CLAIM_LASTS, ChainUpdate, RENEW_CLAIM_AFTER};
use postroom_core::delivery::job::Recipient;
use postroom_core::delivery::pacing::FIRST_WINDOW;
use postroom_core::health::Health;
use postroom_core::rate_limit::Spacing;
use postroom_core::time::Timestamp;

use super::entries::{Entries, Snapshot};
use crate::error::JobError;
use crate::invocation::Invocation;
use crate::pacer::{MemberState, Slot};

/// A longer wait ends the step, and the queue delays the next one.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);

pub struct Turns<'a> {
    invocation: &'a Invocation<'a>,
    update: ChainUpdate<'a>,
    snapshot: Arc<Snapshot>,
    /// Of [`super::entries::Progress`], when the snapshot was read.
    changes_seen: usize,
    state: Arc<MemberState>,
    spacing: Spacing,
    ends_at: Timestamp,
    /// Every entry has been started, and none was refused.
    pub is_caught_up: bool,
    pub has_waited_in_vain: bool,
}

impl<'a> Turns<'a> {
    pub fn new(invocation: &'a Invocation<'a>, update: ChainUpdate<'a>, snapshot: Snapshot) -> Self {
        let health = &snapshot.member.health;
        let state = invocation.deliver.pacer.state_of(&snapshot.member);
        // A new chain is the member's only caller, so it need not start as narrow as this instance's share was.
        let of_last_step = health.hold.as_ref().and_then(|hold| hold.window);
        let own = state.pace.lock().window();
        state.pace.lock().set_window(of_last_step.unwrap_or(own.max(FIRST_WINDOW)));

        Self {
            invocation,
            update,
            spacing: Spacing::starting_at(health.not_before().max(invocation.now())),
            snapshot: snapshot.into(),
            changes_seen: 0,
            state,
            ends_at: invocation.take_jobs_until.max(invocation.last_moment_for_turn()),
            is_caught_up: false,
            has_waited_in_vain: false,
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.clone()
    }

    pub fn window(&self) -> usize {
        self.state.pace.lock().window()
    }

    pub fn not_before(&self) -> Timestamp {
        self.spacing.due().max(self.state.pace.lock().not_before())
    }

    pub fn has_time(&self) -> bool {
        self.invocation.now() <= self.ends_at && !self.invocation.is_shutting_down()
    }

    /// `None` if the step is to make no more calls. Only a probe may go to a member that is down.
    pub async fn next(
        &mut self,
        entries: &Entries<'_>,
        is_probe: bool,
    ) -> Result<Option<Slot<'a>>, JobError> {
        let invocation = self.invocation;
        loop {
            let wait =
                self.not_before().max(self.snapshot.member.health.not_before()).since(invocation.now());
            if wait > LONGEST_SLEEP || !self.has_time() {
                return Ok(None);
            }
            if !wait.is_zero() {
                invocation.clock().sleep(wait).await;
                continue;
            }

            let turn = invocation.deliver.pacer.wait_for_turn(&self.snapshot.member);
            let slot = match invocation.clock().within(self.ends_at.since(invocation.now()), turn).await {
                Some(Some(slot)) => slot,
                Some(None) => continue,
                None => {
                    self.has_waited_in_vain = true;
                    return Ok(None);
                }
            };

            let changes = entries.progress().changes;
            let is_stale = changes > self.changes_seen
                || invocation.now().since(self.snapshot.read_at) >= RENEW_CLAIM_AFTER;
            if is_stale {
                self.changes_seen = changes;
                if !self.renew().await? {
                    return Ok(None);
                }
            }
            if !self.may_call(is_probe) {
                return Ok(None);
            }

            let member = &self.snapshot.member;
            if member.health.not_before() <= invocation.now() {
                if let Some(limit) = member.rate_limit {
                    self.spacing.note_call(limit, invocation.now());
                }
                return Ok(Some(slot));
            }
        }
    }

    fn may_call(&self, is_probe: bool) -> bool {
        let Snapshot { room, member, .. } = &*self.snapshot;
        let claim = member.health.next_step().and_then(|step| step.claim.as_ref());
        claim.is_some_and(|(_, renewed)| self.invocation.now().since(*renewed) < CLAIM_LASTS)
            && self.invocation.may_start_call()
            && !self.snapshot.is_paused()
            && member.health.disabled_since.is_none()
            && !room.is_sweeping(&member.key)
            && (is_probe || member.health.down().is_none())
    }

    /// Says whether the step is still this run's.
    async fn renew(&mut self) -> Result<bool, JobError> {
        let table = &self.invocation.trouble_table;
        let read_at = self.invocation.now();
        let room = &self.snapshot.room.name;
        let member = Recipient::from(&self.snapshot.member);
        let renew = |health: &mut Health, now| {
            health.renew_claim(self.is_caught_up, ChainUpdate { now, ..self.update })
        };

        let (room, renewed) = try_join(table.room(room), table.change_health(room, &member, renew)).await?;
        let room = room.ok_or(JobError::RoomDeleted)?;
        let Some((member, true)) = renewed else { return Ok(false) };
        self.snapshot = Snapshot { room, member, read_at }.into();
        Ok(true)
    }
}

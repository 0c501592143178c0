//! What any answer but a success changes in the member's item, and what becomes of its post.

use std::sync::atomic::Ordering;
use std::time::Duration;

use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::delivery::patience::Patience;
use postroom_core::delivery::verdict::Verdict;
use postroom_core::health::{FailedCall, Health};
use postroom_core::member::Member;
use postroom_core::notice::NoticeTarget;
use postroom_core::time::Timestamp;
use postroom_runtime::metrics::Metric;
use postroom_store::{CountResult, PermanentFailure, StoreError};

use super::attempt::Call;
use crate::invocation::Invocation;
use crate::pacer::EndedCall;

/// When a member goes down or is removed, this turns away the calls that were waiting for their turn.
const PAUSE_AFTER_GIVING_UP: Duration = Duration::from_secs(1);

pub struct Failure<'a> {
    pub invocation: &'a Invocation<'a>,
    pub call: Call<'a>,
    pub ended: EndedCall,
    pub verdict: Verdict,
    pub at: Timestamp,
}

impl Failure<'_> {
    /// Also returns the member's health, if it was read again.
    pub async fn record(self) -> Result<(Outcome, Option<Health>), StoreError> {
        let _changing = self.ended.member.changing.lock().await;
        let wait = self.verdict.asked_wait();
        let retry = |reason| self.patience().after_transient(self.call.job, reason, wait, self.at);

        let outcome = match self.verdict {
            Verdict::Delivered => Outcome::Delivered,
            Verdict::Permanent(reason) | Verdict::Unverified(reason) => {
                let is_removed = self.count(reason).await?;
                if is_removed || !self.patience().retries_permanent_failures() {
                    Outcome::Failed(reason)
                } else {
                    retry(reason)
                }
            }
            Verdict::Transient { reason, .. } => retry(reason),
            Verdict::Throttled { reason, .. } => {
                Outcome::Throttled { reason, at: self.at + wait.unwrap_or_default() }
            }
            Verdict::Dropped(reason) => Outcome::Dropped(reason),
        };
        Ok((outcome, self.update_health(outcome).await?))
    }

    fn patience(&self) -> Patience<'_> {
        self.invocation.patience(self.call.room, self.call.member)
    }

    fn notices(&self) -> Option<NoticeTarget<'_>> {
        NoticeTarget::of(self.call.room, self.call.outgoing.post.hops)
    }

    /// Refusals come back soonest. So a member is neither removed nor taken to be down for as long as
    /// another call from here may still succeed. Says whether none did.
    async fn outlast_open_calls(&self) -> bool {
        self.invocation.deliver.pacer.wait_for_open_calls(&self.ended.member).await;
        !self.ended.is_overtaken()
    }

    /// Says whether that removed the member.
    async fn count(&self, reason: Reason) -> Result<bool, StoreError> {
        if self.ended.is_overtaken() {
            return Ok(false);
        }
        let Call { job, member, .. } = self.call;
        let table = &self.invocation.trouble_table;
        let failure = PermanentFailure {
            post: &job.post,
            member,
            reason,
            grace: self.patience().grace_for(reason),
            notices: self.notices(),
            may_remove: false,
        };

        self.ended.member.has_counted.store(true, Ordering::Relaxed);
        let mut counted = table.count_failure(failure).await?;
        if counted == CountResult::WouldRemove && self.outlast_open_calls().await {
            counted = table.count_failure(PermanentFailure { may_remove: true, ..failure }).await?;
        }

        match counted {
            CountResult::To(failures) => {
                tracing::info!(room = %job.post.room, post = %job.post.id, member = %member.key, failures, "failure counted")
            }
            CountResult::Removed => self.note_removal(reason),
            CountResult::WouldRemove | CountResult::Ignored => {}
        }
        Ok(counted == CountResult::Removed)
    }

    async fn update_health(&self, outcome: Outcome) -> Result<Option<Health>, StoreError> {
        let Call { room, member, .. } = self.call;
        let failure = self.failure_to_store(outcome);
        let is_own_fault = outcome.reason().is_some_and(Reason::is_own_fault);
        let asked_until = self.verdict.asked_wait().filter(|_| !is_own_fault).map(|wait| self.at + wait);
        let may_go_down = self.ended.member.pace.lock().open() == 0;
        let change = |health: &mut Health, now| {
            if let Some(until) = asked_until {
                health.hold_until(until, now);
            }

            let mut after = health.clone();
            if let Some(failure) = &failure {
                after.note_failure(failure, now);
            }
            let goes_down = after.down().is_some() && health.down().is_none();
            if may_go_down || !goes_down {
                *health = after;
            }
            goes_down
        };
        let is_unreachable = |health: &Health| {
            let failing = health.failing.as_ref().filter(|_| failure.is_some());
            failing.is_some_and(|failing| self.patience().is_unreachable(failing, self.at))
        };

        let mut expected = member.health.clone();
        let goes_down = change(&mut expected, self.invocation.now());
        if expected == member.health && !goes_down && !is_unreachable(&expected) {
            return Ok(None);
        }

        self.ended.member.has_stored_failure.fetch_or(failure.is_some(), Ordering::Relaxed);
        let table = &self.invocation.trouble_table;
        let changed =
            table.change_health_with_notice(&room.name, &member.into(), self.notices(), change).await?;
        let Some((member, goes_down)) = changed else { return Ok(None) };
        if goes_down && !may_go_down {
            self.outlast_open_calls().await;
            return Box::pin(self.update_health(outcome)).await;
        }

        if let Some(FailedCall { reason, .. }) = failure {
            if is_unreachable(&member.health)
                && self.outlast_open_calls().await
                && table.remove_unreachable(&room.name, &member, self.notices()).await?
            {
                self.note_removal(reason);
            } else if goes_down {
                self.note_outage(&member, reason);
            }
        }
        Ok(Some(member.health))
    }

    fn failure_to_store(&self, outcome: Outcome) -> Option<FailedCall> {
        let job = self.call.job;
        match outcome {
            _ if self.ended.is_overtaken() => None,
            Outcome::Retrying { reason, .. } | Outcome::GaveUp(reason) if !reason.is_own_fault() => {
                // A post that fails again says more about itself than about the member.
                let post = (job.attempt == 1).then(|| job.post.id.clone());
                Some(FailedCall { reason, post })
            }
            // It answers, so it is not down. But an operator should see that it takes nothing.
            Outcome::Dropped(reason) => Some(FailedCall { reason, post: None }),
            _ => None,
        }
    }

    fn note_outage(&self, member: &Member, why: Reason) {
        tracing::warn!(room = %self.call.room.name, member = %member.key, host = member.destination.host(), %why, "member is down, and held");
        self.ended.member.pace.lock().pause(PAUSE_AFTER_GIVING_UP, self.invocation.now());
    }

    fn note_removal(&self, why: Reason) {
        let Call { room, job, member, .. } = self.call;
        tracing::warn!(room = %room.name, post = %job.post.id, member = %member.key, host = member.destination.host(), %why, "member removed");
        self.invocation.deliver.platform.metrics.add(Metric::MembersRemoved, 1);
        self.ended.member.pace.lock().pause(PAUSE_AFTER_GIVING_UP, self.invocation.now());
    }
}

//! The fourth stage: what a verdict changes in the member's item.

use std::time::Duration;

use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::delivery::verdict::Verdict;
use postroom_core::member::Member;
use postroom_core::post::PostRef;
use postroom_runtime::logs::Causes;
use postroom_runtime::metrics::{Metric, Metrics};
use postroom_store::{CountResult, StoreError, Table};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AttemptResult {
    Ended(Outcome),
    /// The job decides when to try again.
    Transient {
        reason: Reason,
        retry_after: Option<Duration>,
    },
    Untried,
}

pub struct Recorder<'a> {
    pub post: &'a PostRef,
    pub table: &'a Table,
    pub metrics: &'a dyn Metrics,
}

impl Recorder<'_> {
    /// The writes are boxed, so that the common case of a success at zero carries none of the store's state.
    pub async fn record(
        &self,
        member: &Member,
        verdict: Verdict,
        was_slow: bool,
    ) -> Result<AttemptResult, StoreError> {
        let result = match verdict {
            Verdict::Delivered => {
                if member.consecutive_perm_failures > 0 {
                    Box::pin(self.reset_counter(member)).await?;
                }
                AttemptResult::Ended(Outcome::Delivered)
            }
            Verdict::Permanent(reason) | Verdict::Unverified(reason) => {
                Box::pin(self.count_failure(member, reason)).await?;
                AttemptResult::Ended(Outcome::Failed(reason))
            }
            Verdict::Transient { reason, retry_after } => {
                if reason == Reason::OwnKeyUnavailable {
                    self.metrics.add(Metric::OwnKeyUnavailable, 1);
                }
                AttemptResult::Transient { reason, retry_after }
            }
            Verdict::Dropped(reason) => AttemptResult::Ended(Outcome::Dropped(reason)),
        };
        if member.slow != was_slow {
            Box::pin(self.set_slow(member, was_slow)).await;
        }
        Ok(result)
    }

    async fn reset_counter(&self, member: &Member) -> Result<(), StoreError> {
        if self.table.reset_failures(&self.post.room, member).await? {
            tracing::info!(room = %self.post.room, post = %self.post.id, member = %member.url, "counter reset");
        }
        Ok(())
    }

    async fn count_failure(&self, member: &Member, why: Reason) -> Result<(), StoreError> {
        let (room, post) = (&self.post.room, &self.post.id);
        match self.table.count_failure(self.post, member, why).await? {
            CountResult::To(failures) => {
                tracing::info!(%room, %post, member = %member.url, failures, "failure counted")
            }
            CountResult::Removed => {
                tracing::warn!(%room, %post, member = %member.url, %why, "member removed");
                self.metrics.add(Metric::MembersRemoved, 1);
            }
            CountResult::Ignored => {}
        }
        Ok(())
    }

    /// Only a hint, so failing to store it is no reason to send the job again.
    async fn set_slow(&self, member: &Member, slow: bool) {
        if let Err(error) = self.table.set_slow(&self.post.room, member, slow).await {
            tracing::warn!(member = %member.url, error = %Causes(&error), "the member's pace was not noted");
        }
    }
}

//! One attempt at one member: sign, send, judge the answer, and change the counter.

use std::time::Duration;

use postroom_core::delivery::job::Job;
use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::delivery::verdict::Verdict;
use postroom_core::member::Member;
use postroom_core::posta::keys::SigningKey;
use postroom_core::posta::outgoing::Draft;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::logs::Causes;
use postroom_runtime::metrics::Metric;
use postroom_store::{CountResult, StoreError};

use crate::batch::Invocation;

/// A member that takes this long is sent its next posts from the retry queue, where it holds
/// up nobody who is prompt.
const SLOW: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attempted {
    Ended(Outcome),
    Transient { reason: Reason, retry_after: Option<Duration> },
    Untried,
}

/// What the attempts of one job share.
pub struct Sending<'a> {
    pub invocation: &'a Invocation<'a>,
    pub job: &'a Job,
    pub room: &'a Room,
    pub room_url: &'a ParticipantUrl,
    pub key: &'a SigningKey,
    pub draft: &'a Draft<'a>,
    pub last_call: Timestamp,
}

impl Sending<'_> {
    pub async fn attempt(&self, member: &Member) -> Result<Attempted, StoreError> {
        if self.room.is_sweeping(&member.url) {
            return Ok(Attempted::Ended(Outcome::Skipped(Reason::Banned)));
        }
        let (verdict, took) = match self.call(member).await {
            Ok(called) => called,
            Err(uncalled) => return Ok(uncalled),
        };
        // Boxed, so that the common case of a success at zero carries none of the store's state.
        let attempted = match verdict {
            Verdict::Delivered if member.consecutive_perm_failures == 0 => {
                Attempted::Ended(Outcome::Delivered)
            }
            verdict => Box::pin(self.act_on(verdict, member)).await?,
        };
        if member.slow != (took >= SLOW) {
            Box::pin(self.note_pace(member)).await;
        }
        Ok(attempted)
    }

    /// `Err` if the member was not called.
    async fn call(&self, member: &Member) -> Result<(Verdict, Duration), Attempted> {
        let deliver = self.invocation.deliver;
        let _permit = deliver.limiter.acquire(&member.url).await;
        let started = deliver.platform.now();
        if started > self.last_call || deliver.platform.shutdown.is_cancelled() {
            return Err(Attempted::Untried);
        }
        if deliver.hanging.stands_in(&member.url, self.job.due_since(), started) {
            return Err(Attempted::Transient { reason: Reason::AnotherCallHung, retry_after: None });
        }
        let answer = deliver.peers.post(&member.url, self.draft.sign(&member.url, started)).await;
        let (verdict, ended) = (Verdict::of(answer), deliver.platform.now());
        let took = ended.since(started);
        match verdict {
            Verdict::Transient { .. } if took >= SLOW => deliver.hanging.call_hung(&member.url, ended),
            _ => deliver.hanging.forget(&member.url),
        }
        Ok((verdict, took))
    }

    async fn act_on(&self, verdict: Verdict, member: &Member) -> Result<Attempted, StoreError> {
        let Invocation { deliver, table, .. } = self.invocation;
        Ok(match verdict {
            Verdict::Delivered => {
                if table.reset_failures(&self.room.name, member).await? {
                    tracing::info!(room = %self.room.name, post = %self.job.post.id, member = %member.url, "counter reset");
                }
                Attempted::Ended(Outcome::Delivered)
            }
            Verdict::Unverified(_)
                if !deliver.own_keys.in_order(&self.room.name, self.room_url, self.key, table).await =>
            {
                deliver.platform.metrics.add(Metric::OwnKeyUnavailable, 1);
                Attempted::Transient { reason: Reason::OwnKeyUnavailable, retry_after: None }
            }
            Verdict::Permanent(reason) | Verdict::Unverified(reason) => {
                self.count(member, reason).await?;
                Attempted::Ended(Outcome::Failed(reason))
            }
            Verdict::Transient { reason, retry_after } => Attempted::Transient { reason, retry_after },
            Verdict::Dropped(reason) => Attempted::Ended(Outcome::Dropped(reason)),
        })
    }

    async fn count(&self, member: &Member, why: Reason) -> Result<(), StoreError> {
        let (room, post) = (&self.room.name, &self.job.post);
        match self.invocation.table.count_failure(post, member, why).await? {
            CountResult::To(failures) => {
                tracing::info!(%room, post = %post.id, member = %member.url, failures, "failure counted")
            }
            CountResult::Removed => {
                tracing::warn!(%room, post = %post.id, member = %member.url, %why, "member removed");
                self.invocation.deliver.platform.metrics.add(Metric::MembersRemoved, 1);
            }
            CountResult::Ignored => {}
        }
        Ok(())
    }

    /// Only a hint, so failing to store it is no reason to send the job again.
    async fn note_pace(&self, member: &Member) {
        if let Err(error) = self.invocation.table.set_slow(&self.room.name, member, !member.slow).await {
            tracing::warn!(member = %member.url, error = %Causes(&error), "the member's pace was not noted");
        }
    }
}

//! One job. The order is what makes a repeat safe: change the counters, write the record,
//! queue the retries that the record names, and only then acknowledge.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use postroom_core::delivery::job::{Job, Recipient};
use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::delivery::record::JobRecord;
use postroom_core::delivery::schedule::after_untried;
use postroom_core::post::Post;
use postroom_core::posta::keys::CryptoError;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::metrics::Metric;
use postroom_store::{JobItems, Members, Queue, StoreError, Table};

use crate::attempt::{AttemptResult, Attempts, Broadcast, Recorder, Window};
use crate::instance::Deliver;
use crate::own_key::OwnKey;

/// A fresh job starts calls for this long. Members who still wait for their host by then go
/// to the retry queue, so that one crowded host cannot occupy the instances of all rooms.
const FIRST_WINDOW: Duration = Duration::from_secs(5);

/// Runs jobs within one invocation's deadline.
pub struct JobRunner<'a> {
    pub deliver: &'a Deliver,
    pub table: Table,
    pub retries: Queue,
    pub start_calls_by: Timestamp,
}

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the job's room does not exist")]
    NoRoom,
    #[error("the room has no key")]
    NoKey,
    #[error(transparent)]
    Crypto(#[from] CryptoError),
}

impl JobRunner<'_> {
    pub async fn run(&self, job: &Job, items: &JobItems) -> Result<(), JobError> {
        let record = match items.record(job)? {
            Some(record) => {
                tracing::info!(room = %job.post.room, post = %job.post.id, job = %job.id, "job was done before");
                record
            }
            None => {
                let room = items.room(job)?.ok_or(JobError::NoRoom)?;
                let record = match items.post(job)? {
                    Some(post) => {
                        self.record_of(job, self.send(job, &room, &post).await?, Reason::NoLongerMember)
                    }
                    None => self.record_of(job, BTreeMap::new(), Reason::PostExpired),
                };
                let record = self.table.put_record_once(job, record).await?;
                self.report(job, &record);
                record
            }
        };
        Ok(self.retries.send_jobs(&record.retries(job)).await?)
    }

    /// Calls all of the job's members at once. Each counter changes as its member answers.
    async fn send(
        &self,
        job: &Job,
        room: &Room,
        post: &Post,
    ) -> Result<BTreeMap<ParticipantUrl, AttemptResult>, JobError> {
        let (key, table) = (self.key_of(room)?, &self.table);
        let Members { readable, unreadable } = table.current_members(&room.name, &job.members).await?;
        let (banned, members): (Vec<_>, Vec<_>) =
            readable.into_iter().partition(|member| room.is_sweeping(&member.url));
        let attempts = Attempts {
            broadcast: Broadcast::new(post, &key, &self.deliver.own_keys, table),
            sender: &self.deliver.sender,
            window: self.window_for(job),
            recorder: Recorder { post: &job.post, table, metrics: self.deliver.platform.metrics.as_ref() },
        };

        // Every call runs to its end and every success is handled, even if the store fails for another member.
        let results = join_all(members.iter().map(|member| attempts.make(member))).await;

        let delivered_at_zero = members.iter().zip(&results).filter(|(member, result)| {
            member.consecutive_perm_failures == 0
                && matches!(result, Ok(AttemptResult::Ended(Outcome::Delivered)))
        });
        self.reset_if_failed_meanwhile(room, delivered_at_zero.map(|(member, _)| member.into()).collect())
            .await?;

        let skipped = |url, reason| Ok((url, AttemptResult::Ended(Outcome::Skipped(reason))));
        (members.into_iter().zip(results).map(|(member, result)| Ok((member.url, result?))))
            .chain(banned.into_iter().map(|member| skipped(member.url, Reason::Banned)))
            .chain(unreadable.into_iter().map(|member| skipped(member.url, Reason::UnreadableMember)))
            .collect()
    }

    fn key_of(&self, room: &Room) -> Result<OwnKey, JobError> {
        let key = room.signing_key(self.deliver.platform.now()).ok_or(JobError::NoKey)?;
        Ok(OwnKey {
            signing: self.deliver.secret.room_key(&room.name, &key.id)?,
            room_url: room.name.url_under(&self.deliver.base_url),
            room: room.name.clone(),
        })
    }

    fn window_for(&self, job: &Job) -> Window {
        let is_fresh = job.attempt == 1 && job.postponed_since.is_none();
        let start_by =
            if is_fresh { self.deliver.platform.now() + FIRST_WINDOW } else { self.start_calls_by };
        Window { due_since: job.due_since(), start_by: start_by.min(self.start_calls_by) }
    }

    /// A success at a count of zero needs no write, but another job may have stored a failure
    /// since we read that zero. Only a read made after the answer can tell.
    async fn reset_if_failed_meanwhile(
        &self,
        room: &Room,
        delivered: Vec<Recipient>,
    ) -> Result<(), StoreError> {
        let failed = self.table.failing_members(&room.name, &delivered).await?;
        try_join_all(failed.iter().map(|member| self.table.reset_failures(&room.name, member)))
            .await
            .map(drop)
    }

    /// Retries are timed from one moment, so that members with the same wait share a job.
    fn record_of(
        &self,
        job: &Job,
        attempts: BTreeMap<ParticipantUrl, AttemptResult>,
        why_skipped: Reason,
    ) -> JobRecord {
        let now = self.deliver.platform.now();
        let outcome = |member: &Recipient| match attempts.get(&member.url) {
            Some(&AttemptResult::Ended(outcome)) => outcome,
            Some(&AttemptResult::Transient { reason, retry_after }) => {
                self.deliver.schedule.after_transient(job.attempt, reason, retry_after, now)
            }
            Some(AttemptResult::Untried) => after_untried(job, now),
            None => Outcome::Skipped(why_skipped),
        };
        JobRecord::new(job, now, job.members.iter().map(|member| (member.url.clone(), outcome(member))))
    }

    fn report(&self, job: &Job, record: &JobRecord) {
        let (room, post, attempt) = (&job.post.room, &job.post.id, job.attempt);
        let mut abandoned = 0;
        for (member, outcome) in &record.undelivered {
            abandoned +=
                usize::from(matches!(outcome, Outcome::Failed(_) | Outcome::GaveUp(_) | Outcome::Dropped(_)));
            if let Some(why) = outcome.reason().filter(|_| *outcome != Outcome::Postponed) {
                tracing::info!(%room, %post, %member, attempt, outcome = outcome.label(), %why, "not delivered");
            }
        }
        let (delivered, undelivered) = (record.delivered.len(), record.undelivered.len());
        tracing::info!(%room, %post, job = %job.id, attempt, delivered, undelivered, "job done");
        self.deliver.platform.metrics.add(Metric::DeliveriesAbandoned, abandoned);
    }
}

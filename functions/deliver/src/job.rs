//! One job. The order is what makes a repeat safe: change the counters, write the record,
//! queue the retries that the record names, and only then acknowledge.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use postroom_core::delivery::job::{Job, Recipient};
use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::delivery::record::JobRecord;
use postroom_core::delivery::schedule::after_untried;
use postroom_core::post::Post;
use postroom_core::posta::keys::CryptoError;
use postroom_core::posta::outgoing::Draft;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::room::Room;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::metrics::Metric;
use postroom_store::{JobItems, StoreError};

use crate::attempt::{Attempted, Sending};
use crate::batch::Invocation;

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

impl Invocation<'_> {
    pub async fn handle(&self, job: &Job, items: &JobItems) -> Result<(), JobError> {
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
    ) -> Result<BTreeMap<ParticipantUrl, Attempted>, JobError> {
        let deliver = self.deliver;
        let key = room.signing_key(deliver.platform.now()).ok_or(JobError::NoKey)?;
        let key = deliver.secret.room_key(&room.name, &key.id)?;
        let room_url = room.name.url_under(&deliver.base_url);
        let draft = Draft::new(
            &room_url,
            &key,
            post.id.as_str(),
            &PayloadJson::broadcast(&post.envelope, post.signature),
        );
        let members = self.table.current_members(&room.name, &job.members).await?;
        let last_call = self.last_call_for(job);
        let sending =
            Sending { invocation: self, job, room, room_url: &room_url, key: &key, draft: &draft, last_call };

        // Every call runs to its end and every success is handled, even if the store fails for another member.
        let attempts = join_all(members.iter().map(|member| sending.attempt(member))).await;

        let delivered = members
            .iter()
            .zip(&attempts)
            .filter(|(_, attempt)| matches!(attempt, Ok(Attempted::Ended(Outcome::Delivered))));
        let unreset =
            delivered.map(|(member, _)| member).filter(|member| member.consecutive_perm_failures == 0);
        self.reset_overtaken(room, unreset.map(Recipient::from).collect()).await?;
        members.into_iter().zip(attempts).map(|(member, attempt)| Ok((member.url, attempt?))).collect()
    }

    /// A success at a count of zero needs no write, but another job may have stored a failure
    /// since we read that zero. Only a read made after the answer can tell.
    async fn reset_overtaken(&self, room: &Room, delivered: Vec<Recipient>) -> Result<(), StoreError> {
        let overtaken = self.table.failing_members(&room.name, &delivered).await?;
        try_join_all(overtaken.iter().map(|member| self.table.reset_failures(&room.name, member)))
            .await
            .map(drop)
    }

    /// Retries are timed from one moment, so that members with the same wait share a job.
    fn record_of(
        &self,
        job: &Job,
        attempts: BTreeMap<ParticipantUrl, Attempted>,
        why_skipped: Reason,
    ) -> JobRecord {
        let now = self.deliver.platform.now();
        let outcome = |member: &Recipient| match attempts.get(&member.url) {
            Some(&Attempted::Ended(outcome)) => outcome,
            Some(&Attempted::Transient { reason, retry_after }) => {
                self.deliver.schedule.after_transient(job.attempt, reason, retry_after, now)
            }
            Some(Attempted::Untried) => after_untried(job, now),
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

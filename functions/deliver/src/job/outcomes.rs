//! What follows from a job's attempts. The order is what makes a repeat safe: change the members and their
//! backlogs, write the record, queue the retries that the record names, and only then acknowledge.
//!
//! A job usually has one record. But a retry or a backlog does not wait for another member's slow call:
//! those who are done get a record of their own, which leaves the others as the rest of the job.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::try_join_all;
use postroom_core::delivery::chain::StepReason;
use postroom_core::delivery::job::{Job, Recipient};
use postroom_core::delivery::outcome::Outcome;
use postroom_core::delivery::record::{CallDetails, JobRecord};
use postroom_core::ids::JobId;
use postroom_core::member_key::MemberKey;
use postroom_core::post::Post;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_store::StoreError;

use crate::backlog::hand_over::{self, StepRequest};
use crate::error::JobError;
use crate::executor::{self, Attempt};
use crate::gauge::Share;
use crate::invocation::Invocation;
use crate::ledger::Origin;

/// How long an outcome that has more to follow waits for the job's other calls.
const WAIT_FOR_OTHERS: Duration = Duration::from_millis(500);

/// One member's part in the job.
pub struct Ended {
    pub member: Recipient,
    pub attempt: Result<Attempt, StoreError>,
    /// If its post is to wait.
    pub why_waiting: StepReason,
}

impl Ended {
    fn has_more_to_follow(&self) -> bool {
        let outcome = self.attempt.as_ref().map(|attempt| attempt.outcome);
        outcome.is_ok_and(|outcome| outcome.is_waiting() || outcome.retry_at().is_some())
    }
}

pub struct Outcomes<'a> {
    invocation: &'a Invocation<'a>,
    room: &'a Room,
    room_read_at: Timestamp,
    post: &'a Post,
    /// Of the job as its message has it.
    job_id: &'a JobId,
    /// The part of the job that has no record yet.
    job: Job,
    records_more: bool,
    known: BTreeMap<MemberKey, (Outcome, Option<CallDetails>)>,
    unfinished: Share<'a>,
}

impl<'a> Outcomes<'a> {
    pub fn new(
        invocation: &'a Invocation<'a>,
        room: &'a Room,
        room_read_at: Timestamp,
        post: &'a Post,
        job_id: &'a JobId,
        job: Job,
    ) -> Self {
        let unfinished = invocation.unfinished.add(job.members.len());
        Self {
            invocation,
            room,
            room_read_at,
            post,
            job_id,
            job,
            records_more: true,
            known: BTreeMap::new(),
            unfinished,
        }
    }

    /// After an error it writes no more records, but still handles every success.
    pub async fn record_as_they_come(
        mut self,
        mut reports: UnboundedReceiver<Ended>,
    ) -> Result<(), JobError> {
        let mut result = Ok(());
        loop {
            let ended = self.next_few(&mut reports).await;
            let count = ended.len();
            if count == 0 {
                return result;
            }

            result = result.and(self.follow_up(ended).await);
            if result.is_ok() {
                result = self.record().await;
            }
            self.unfinished.release(count);
        }
    }

    async fn next_few(&self, reports: &mut UnboundedReceiver<Ended>) -> Vec<Ended> {
        let mut ended: Vec<Ended> = Vec::new();
        while !ended.last().is_some_and(Ended::has_more_to_follow) {
            let Some(next) = reports.next().await else { return ended };
            ended.push(next);
        }

        let others = async {
            while let Some(next) = reports.next().await {
                ended.push(next);
            }
        };
        self.invocation.clock().within(WAIT_FOR_OTHERS, others).await;
        ended
    }

    /// Changes the members and their backlogs.
    async fn follow_up(&mut self, ended: Vec<Ended>) -> Result<(), JobError> {
        let Self { invocation, room, post, .. } = *self;
        let now = invocation.now();
        let mut first_error = Ok(());
        let mut delivered_at = BTreeMap::new();
        let mut waiting = Vec::new();
        let mut to_read = Vec::new();
        for Ended { member, attempt, why_waiting } in ended {
            let Attempt { mut outcome, details, ended_at, .. } = match attempt {
                Ok(attempt) => attempt,
                Err(error) => {
                    first_error = first_error.and(Err(error));
                    continue;
                }
            };
            match &mut outcome {
                Outcome::Delivered => drop(delivered_at.insert(member.key.clone(), ended_at)),
                // Retries are timed from one moment, so that members with the same wait share a job.
                Outcome::Retrying { at, .. } => *at = now + at.since(ended_at),
                outcome if outcome.is_waiting() => waiting.push((member.clone(), why_waiting)),
                _ => {}
            }
            self.known.insert(member.key.clone(), (outcome, details));
            to_read.extend((outcome == Outcome::Delivered || outcome.is_waiting()).then_some(member));
        }

        invocation.ensure_room_remains(room, self.room_read_at).await?;
        let written =
            hand_over::write_entries(invocation, &self.job, waiting.iter().map(|(member, _)| member)).await;
        let troubled = invocation.members.troubled(&room.name, to_read).await?;
        let confirmations: Vec<_> = troubled
            .iter()
            .filter_map(|member| {
                Some(executor::confirm_success(
                    invocation,
                    room,
                    member,
                    post,
                    *delivered_at.get(&member.key)?,
                ))
            })
            .collect();
        try_join_all(confirmations).await?;
        written?;

        let request = |(member, why): (Recipient, StepReason)| {
            let read = troubled.iter().find(|read| read.key == member.key);
            StepRequest { health: read.map(|read| read.health.clone()).unwrap_or_default(), member, why }
        };
        hand_over::request_steps(
            invocation,
            room,
            waiting.into_iter().map(request).collect(),
            self.job_id.as_str(),
        )
        .await?;
        Ok(first_error?)
    }

    /// A twin of this job may have written a record first. Then that one says what the rest is.
    async fn record(&mut self) -> Result<(), JobError> {
        let invocation = self.invocation;
        while self.records_more && self.job.members.iter().any(|member| self.known.contains_key(&member.key))
        {
            let record =
                JobRecord::new(&self.job, invocation.now(), |member| self.known.get(member).cloned());
            let record = invocation.put_record(self.room, &self.job, record, Origin::Job).await?;
            invocation.jobs.send(record.retries(&self.job)).await?;

            match record.rest(&self.job) {
                Some(rest) => self.job = rest,
                None => self.records_more = false,
            }
        }
        Ok(())
    }
}

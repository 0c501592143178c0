//! One invocation: a batch of messages, each of which succeeds or fails alone.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use futures::future::{join, join_all};
use lambda_runtime::LambdaEvent;
use postroom_core::delivery::job::Job;
use postroom_core::delivery::message::{Message, ProbeJob};
use postroom_outbound::webhook::WEBHOOK_TIMEOUT;
use postroom_runtime::logs::Causes;
use postroom_runtime::metrics::Metric;
use postroom_store::{SHORTEST_DELAY, StoreError};

use crate::instance::Deliver;
use crate::invocation::{Invocation, JobError};
use crate::{job, probe};

/// No call starts with less time left than this: the longest call's, and enough to check our
/// key, change the counter, write the record and queue the retries.
pub const RESERVE: Duration = WEBHOOK_TIMEOUT.saturating_add(Duration::from_secs(15));

struct Received {
    id: String,
    message: Message,
}

impl Deliver {
    /// Reports the messages that must come again. After several tries SQS dead-letters them.
    pub async fn invoke(&self, event: LambdaEvent<SqsEvent>) -> SqsBatchResponse {
        let now = self.platform.now();
        let deadline = postroom_runtime::lambda::deadline(event.context.deadline, now);
        // Under a time-out shorter than the template's, some calls must still be made.
        let invocation = Invocation::new(self, deadline, deadline - RESERVE.min(deadline.since(now) / 4 * 3));

        let (mut due, mut failed) = (Vec::new(), BTreeSet::new());
        for record in event.payload.records {
            let id = record.message_id.unwrap_or_default();
            let has_failed = match Message::decode(&record.body.unwrap_or_default()) {
                Ok(message) if message.wait(now) < SHORTEST_DELAY => {
                    due.push(Received { id, message });
                    continue;
                }
                Ok(early) => {
                    let queued = invocation.queues.send(vec![early]).await;
                    queued.inspect_err(|error| tracing::error!(message_id = id, error = %Causes(error), "an early message was not queued again")).is_err()
                }
                Err(error) => {
                    tracing::error!(message_id = id, %error, "message cannot be decoded");
                    true
                }
            };
            failed.extend(has_failed.then_some(id));
        }
        self.platform.metrics.add(Metric::InternalErrors, failed.len());

        if let Some(wait) =
            due.iter().map(|received| received.message.wait(now)).max().filter(|wait| !wait.is_zero())
        {
            self.platform.clock.sleep(wait).await;
        }
        let (jobs, probes) = join(self.run_jobs(&invocation, &due), self.run_probes(&invocation, &due)).await;
        failed.extend(jobs.into_iter().chain(probes).map(str::to_owned));

        let mut response = SqsBatchResponse::default();
        response.set_failures(failed);
        response
    }

    // Each of these two returns the ids of the messages that must come again.

    async fn run_jobs<'a>(&self, invocation: &Invocation<'_>, batch: &'a [Received]) -> Vec<&'a str> {
        let (mut origins, mut jobs) = (Vec::new(), Vec::<&Job>::new());
        for received in batch {
            for job in received.message.jobs() {
                // Its twin in this batch either does the work or comes again.
                if !jobs.contains(&job) {
                    origins.push(received);
                    jobs.push(job);
                }
            }
        }
        let items = invocation.table.job_items(&jobs).await.map_err(JobError::from);
        let has_failed = async |job: &&Job| {
            let result = match &items {
                Ok(items) => &job::run(invocation, job, items).await.err(),
                Err(error) => return self.report_job(job, error),
            };
            result.as_ref().is_some_and(|error| self.report_job(job, error))
        };
        let results = join_all(jobs.iter().map(&has_failed)).await;
        let failed = origins
            .into_iter()
            .zip(jobs)
            .zip(results)
            .filter_map(|(job, has_failed)| has_failed.then_some(job));
        let (mut packed, alone): (Vec<_>, Vec<_>) =
            failed.partition(|(origin, _)| matches!(origin.message, Message::Pack(_)));
        // A pack that came again whole would get through only when all of its jobs did so at once.
        let unpacked: Vec<Job> = packed.iter().map(|&(_, job)| job.clone()).collect();
        match invocation.queues.send(unpacked).await {
            Ok(()) => packed.clear(),
            Err(error) => {
                tracing::error!(error = %Causes(&error), "a pack's failed jobs were not queued again")
            }
        }
        alone.into_iter().chain(packed).map(|(origin, _)| origin.id.as_str()).collect()
    }

    async fn run_probes<'a>(&self, invocation: &Invocation<'_>, batch: &'a [Received]) -> Vec<&'a str> {
        let run = async |Received { id, message }: &'a Received| {
            let Message::Probe(probe @ ProbeJob { room, member, .. }) = message else { return None };
            let error = Box::pin(probe::run(invocation, probe, id))
                .await
                .err()
                .filter(|error| self.is_failure(error))?;
            tracing::error!(%room, member = %member.key, error = %Causes(&error), "probe job failed");
            Some(id.as_str())
        };
        join_all(batch.iter().map(&run)).await.into_iter().flatten().collect()
    }

    /// Says whether the job has failed.
    fn report_job(&self, Job { id, post, .. }: &Job, error: &JobError) -> bool {
        let has_failed = self.is_failure(error);
        if has_failed {
            tracing::error!(room = %post.room, post = %post.id, job = %id, error = %Causes(error), "job failed");
        } else {
            tracing::info!(room = %post.room, post = %post.id, job = %id, "the job's room has been deleted");
        }
        has_failed
    }

    /// It also raises the alarm, if the error calls for that.
    fn is_failure(&self, error: &JobError) -> bool {
        // Strangers who join and leave can cause contention, and the job comes again anyway.
        if !matches!(error, JobError::RoomDeleted | JobError::Store(StoreError::Contended(_))) {
            self.platform.metrics.add(Metric::InternalErrors, 1);
        }
        !matches!(error, JobError::RoomDeleted)
    }
}

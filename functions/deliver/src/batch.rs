//! One invocation: a batch of messages, each of which succeeds or fails alone.

use std::error::Error;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use futures::future::join_all;
use lambda_runtime::LambdaEvent;
use postroom_core::delivery::job::Job;
use postroom_core::time::Timestamp;
use postroom_outbound::POST_TIMEOUT;
use postroom_runtime::logs::Causes;
use postroom_runtime::metrics::Metric;
use postroom_store::{Queue, SHORTEST_DELAY, Table};

use crate::Deliver;

/// No call starts with less time left than this: the call's own, and enough to check our
/// key, change the counter, write the record and queue the retries.
pub const RESERVE: Duration = POST_TIMEOUT.saturating_add(Duration::from_secs(15));

/// A fresh job starts calls for this long. Members who still wait for their host by then go
/// to the retry queue, so that one crowded host cannot occupy the instances of all rooms.
const FIRST_WINDOW: Duration = Duration::from_secs(5);

/// The function, bound to one invocation's deadline.
pub struct Invocation<'a> {
    pub deliver: &'a Deliver,
    pub table: Table,
    pub retries: Queue,
    last_call: Timestamp,
}

struct Message {
    id: String,
    job: Job,
}

impl Deliver {
    /// Reports the messages that must come again. After several tries SQS dead-letters them.
    pub async fn invoke(&self, event: LambdaEvent<SqsEvent>) -> SqsBatchResponse {
        let now = self.platform.now();
        let deadline = postroom_runtime::lambda::deadline(event.context.deadline, now);
        let invocation = Invocation {
            deliver: self,
            table: self.table.until(deadline),
            retries: self.retries.until(deadline),
            // Under a time-out shorter than the template's, some calls must still be made.
            last_call: deadline - RESERVE.min(deadline.since(now) / 4 * 3),
        };
        let (mut messages, mut failed) = (Vec::<Message>::new(), Vec::new());
        for record in event.payload.records {
            let id = record.message_id.unwrap_or_default();
            match Job::decode(&record.body.unwrap_or_default()) {
                // Its twin in this batch either does the work or comes again.
                Ok(job) if messages.iter().any(|message| message.job == job) => {}
                Ok(job) => messages.push(Message { id, job }),
                Err(error) => {
                    tracing::error!(message_id = id, %error, "message cannot be decoded");
                    failed.push(id);
                }
            }
        }
        failed.extend(invocation.run(messages).await);
        self.platform.metrics.add(Metric::InternalErrors, failed.len());
        let mut response = SqsBatchResponse::default();
        response.set_failures(failed);
        response
    }
}

impl Invocation<'_> {
    /// The latest time at which a job that begins to send now may start a call.
    pub fn last_call_for(&self, job: &Job) -> Timestamp {
        let is_fresh = job.attempt == 1 && job.postponed_since.is_none();
        if is_fresh { self.last_call.min(self.deliver.platform.now() + FIRST_WINDOW) } else { self.last_call }
    }

    /// The ids of the messages that failed.
    async fn run(&self, messages: Vec<Message>) -> Vec<String> {
        let now = self.deliver.platform.now();
        let (due, early): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(|message| message.job.wait(now) < SHORTEST_DELAY);

        let mut failed = Vec::new();
        for message in &early {
            let queued = self.retries.send_jobs(std::slice::from_ref(&message.job)).await;
            failed.extend(queued.err().map(|error| message.failed(&error)));
        }
        if let Some(wait) =
            due.iter().map(|message| message.job.wait(now)).max().filter(|wait| !wait.is_zero())
        {
            self.deliver.platform.clock.sleep(wait).await;
        }
        match self.table.job_items(&due.iter().map(|message| &message.job).collect::<Vec<_>>()).await {
            Ok(items) => {
                let results = join_all(due.iter().map(|message| self.handle(&message.job, &items))).await;
                failed.extend(
                    due.iter()
                        .zip(results)
                        .filter_map(|(message, result)| Some(message.failed(&result.err()?))),
                );
            }
            Err(error) => failed.extend(due.iter().map(|message| message.failed(&error))),
        }
        failed
    }
}

impl Message {
    fn failed(&self, error: &(dyn Error + 'static)) -> String {
        let Job { id, post, .. } = &self.job;
        tracing::error!(room = %post.room, post = %post.id, job = %id, error = %Causes(error), "job failed");
        self.id.clone()
    }
}

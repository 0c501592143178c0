//! One invocation: a batch of messages, each of which succeeds or fails alone.

use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use futures::future::join_all;
use lambda_runtime::LambdaEvent;
use postroom_core::delivery::job::Job;
use postroom_outbound::posta::POST_TIMEOUT;
use postroom_runtime::logs::Causes;
use postroom_runtime::metrics::Metric;
use postroom_store::{SHORTEST_DELAY, StoreError};

use crate::instance::Deliver;
use crate::job::{JobError, JobRunner};

/// No call starts with less time left than this: the call's own, and enough to check our
/// key, change the counter, write the record and queue the retries.
pub const RESERVE: Duration = POST_TIMEOUT.saturating_add(Duration::from_secs(15));

struct Message {
    id: String,
    job: Job,
}

impl Deliver {
    /// Reports the messages that must come again. After several tries SQS dead-letters them.
    pub async fn invoke(&self, event: LambdaEvent<SqsEvent>) -> SqsBatchResponse {
        let now = self.platform.now();
        let deadline = postroom_runtime::lambda::deadline(event.context.deadline, now);
        let runner = JobRunner {
            deliver: self,
            table: self.table.until(deadline),
            retries: self.retries.until(deadline),
            // Under a time-out shorter than the template's, some calls must still be made.
            start_calls_by: deadline - RESERVE.min(deadline.since(now) / 4 * 3),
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
        self.platform.metrics.add(Metric::InternalErrors, failed.len());
        failed.extend(self.run_jobs(&runner, messages).await);
        let mut response = SqsBatchResponse::default();
        response.set_failures(failed);
        response
    }

    /// Returns the ids of the messages that failed.
    async fn run_jobs(&self, runner: &JobRunner<'_>, messages: Vec<Message>) -> Vec<String> {
        let now = self.platform.now();
        let (due, early): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(|message| message.job.wait(now) < SHORTEST_DELAY);

        let mut failed = Vec::new();
        for message in &early {
            let queued = runner.retries.send_jobs(std::slice::from_ref(&message.job)).await;
            failed.extend(queued.err().map(|error| self.report_failure(message, &error.into())));
        }
        if let Some(wait) =
            due.iter().map(|message| message.job.wait(now)).max().filter(|wait| !wait.is_zero())
        {
            self.platform.clock.sleep(wait).await;
        }
        match runner.table.job_items(&due.iter().map(|message| &message.job).collect::<Vec<_>>()).await {
            Ok(items) => {
                let results = join_all(due.iter().map(|message| runner.run(&message.job, &items))).await;
                let errors =
                    due.iter().zip(results).filter_map(|(message, result)| Some((message, result.err()?)));
                failed.extend(errors.map(|(message, error)| self.report_failure(message, &error)));
            }
            Err(error) => {
                let error = error.into();
                failed.extend(due.iter().map(|message| self.report_failure(message, &error)));
            }
        }
        failed
    }

    /// Returns the message's id.
    fn report_failure(&self, message: &Message, error: &JobError) -> String {
        let Job { id, post, .. } = &message.job;
        tracing::error!(room = %post.room, post = %post.id, job = %id, error = %Causes(error), "job failed");
        // Strangers who join and leave can cause contention, and the job comes again anyway.
        if !matches!(error, JobError::Store(StoreError::Contended(_))) {
            self.platform.metrics.add(Metric::InternalErrors, 1);
        }
        message.id.clone()
    }
}

//! One invocation: a batch of messages, each of which succeeds or fails alone.

use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use futures::future::join_all;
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
        let (mut batch, mut failed) = (Vec::<Received>::new(), Vec::new());
        for record in event.payload.records {
            let id = record.message_id.unwrap_or_default();
            match Message::decode(&record.body.unwrap_or_default()) {
                // Its twin in this batch either does the work or comes again.
                Ok(Message::Job(job)) if batch.iter().any(|other| other.message.as_job() == Some(&job)) => {}
                Ok(message) => batch.push(Received { id, message }),
                Err(error) => {
                    tracing::error!(message_id = id, %error, "message cannot be decoded");
                    failed.push(id);
                }
            }
        }
        self.platform.metrics.add(Metric::InternalErrors, failed.len());
        failed.extend(self.run_batch(&invocation, batch).await);
        let mut response = SqsBatchResponse::default();
        response.set_failures(failed);
        response
    }

    /// Returns the ids of the messages that failed.
    async fn run_batch(&self, invocation: &Invocation<'_>, batch: Vec<Received>) -> Vec<String> {
        let now = self.platform.now();
        let (due, early): (Vec<_>, Vec<_>) =
            batch.into_iter().partition(|received| received.message.wait(now) < SHORTEST_DELAY);

        let mut failed = Vec::new();
        for received in &early {
            let queued = invocation.queues.send(vec![received.message.clone()]).await;
            failed.extend(queued.err().map(|error| self.report_failure(received, &error.into())));
        }
        if let Some(wait) =
            due.iter().map(|received| received.message.wait(now)).max().filter(|wait| !wait.is_zero())
        {
            self.platform.clock.sleep(wait).await;
        }
        let jobs: Vec<&Job> = due.iter().filter_map(|received| received.message.as_job()).collect();
        let items = invocation.table.job_items(&jobs).await.map_err(JobError::from);
        let run = async |received: &Received| {
            let result = match (&received.message, &items) {
                (Message::Probe(probe), _) => Box::pin(probe::run(invocation, probe, &received.id)).await,
                (Message::Job(job), Ok(items)) => job::run(invocation, job, items).await,
                (Message::Job(_), Err(error)) => return Some(self.report_failure(received, error)),
            };
            if let Err(JobError::RoomDeleted) = result {
                tracing::info!(room = %received.message.room(), "the job's room has been deleted");
                return None;
            }
            result.err().map(|error| self.report_failure(received, &error))
        };
        failed.extend(join_all(due.iter().map(&run)).await.into_iter().flatten());
        failed
    }

    /// Returns the message's id.
    fn report_failure(&self, received: &Received, error: &JobError) -> String {
        match &received.message {
            Message::Job(Job { id, post, .. }) => {
                tracing::error!(room = %post.room, post = %post.id, job = %id, error = %Causes(error), "job failed")
            }
            Message::Probe(ProbeJob { room, member, .. }) => {
                tracing::error!(%room, member = %member.key, error = %Causes(error), "probe job failed")
            }
        }
        // Strangers who join and leave can cause contention, and the job comes again anyway.
        if !matches!(error, JobError::Store(StoreError::Contended(_))) {
            self.platform.metrics.add(Metric::InternalErrors, 1);
        }
        received.id.clone()
    }
}

//! The stream function: turns each new text into jobs for the members of its room.
//!
//! One record does a bounded share of a room and leaves the rest to a continuation item that
//! comes back through the stream, so a large room does not block its shard.
//!
//! This crate is internal to postroom and its Rust interface is not stable.

use std::time::Duration;

use aws_lambda_events::dynamodb::{Event, EventRecord};
use aws_lambda_events::streams::{DynamoDbBatchItemFailure, DynamoDbEventResponse};
use futures::future::{join, try_join};
use lambda_runtime::LambdaEvent;
use postroom_core::delivery::job::{Job, Lane};
use postroom_core::limits::JOB_MEMBERS;
use postroom_core::member::Member;
use postroom_core::post::FanOut;
use postroom_core::time::Timestamp;
use postroom_runtime::logs::Causes;
use postroom_runtime::metrics::Metric;
use postroom_runtime::platform::Platform;
use postroom_runtime::settings::{SettingError, Settings};
use postroom_store::{Aws, DeadRecord, Image, JobQueues, Queue, QueueName, StoreError, Table};

/// Members that one record handles.
pub const MEMBERS_PER_RECORD: usize = 2_000;

/// No record is started with less time left than this.
pub const RESERVE: Duration = Duration::from_secs(10);

/// The mapping filters on inserts too. Hiding a text modifies it, and must not send it again.
pub fn inserted_image(record: EventRecord) -> Option<Image> {
    (record.event_name == "INSERT").then(|| record.change.new_image.into())
}

#[derive(Debug, Clone)]
pub struct Fanout {
    platform: Platform,
    table: Table,
    queues: JobQueues,
    dead_records: Queue,
    job_size: usize,
}

impl Fanout {
    pub fn new(settings: &Settings, aws: &Aws) -> Result<Self, SettingError> {
        let queues = JobQueues::from_settings(aws, settings)?;
        Ok(Self {
            platform: aws.platform().clone(),
            table: Table::from_settings(aws, settings)?,
            dead_records: queues.lane(Lane::First).sibling(settings, QueueName::DeadRecord)?,
            queues,
            job_size: JOB_MEMBERS,
        })
    }

    /// For the benchmark's baseline of one member per job.
    pub fn with_job_size(self, job_size: usize) -> Self {
        Self { job_size, ..self }
    }

    /// Opens the connections to DynamoDB and SQS.
    pub async fn warm_up(&self) {
        join(self.table.warm_up(), self.queues.lane(Lane::First).warm_up()).await;
    }

    /// Reports the first record that it did not finish. Lambda sends that one and all later ones again.
    pub async fn invoke(&self, event: LambdaEvent<Event>) -> DynamoDbEventResponse {
        let deadline = postroom_runtime::lambda::deadline(event.context.deadline, self.platform.now());
        let bounded = self.until(deadline);
        let mut response = DynamoDbEventResponse::default();
        for (index, record) in event.payload.records.into_iter().enumerate() {
            let mut unfinished = DynamoDbBatchItemFailure::default();
            unfinished.item_identifier.clone_from(&record.change.sequence_number);
            let out_of_time = index > 0 && self.platform.now() + RESERVE > deadline;
            if out_of_time
                || bounded
                    .handle(record)
                    .await
                    .inspect_err(|error| self.report(error, "fan-out failed"))
                    .is_err()
            {
                response.batch_item_failures.push(unfinished);
                break;
            }
        }
        response
    }

    async fn handle(&self, record: EventRecord) -> Result<(), StoreError> {
        let Some(image) = inserted_image(record) else { return Ok(()) };
        let key = image.key();
        match image.fan_out() {
            Ok(Some(fan_out)) => self.share(&fan_out).await,
            Ok(None) => Ok(()),
            Err(error) => {
                self.report(&error, "stream record set aside");
                self.dead_records.set_aside(&DeadRecord::new(key)).await
            }
        }
    }

    /// Queues jobs for one share of the room, then hands the rest on. Doing it twice is harmless.
    pub async fn share(&self, fan_out: &FanOut) -> Result<(), StoreError> {
        let FanOut { post, after, .. } = fan_out;
        let page = self.table.members_after(&post.room, after.clone(), MEMBERS_PER_RECORD).await?;
        let (slow, prompt): (Vec<&Member>, Vec<&Member>) =
            page.items.iter().filter(|member| fan_out.includes(member)).partition(|member| member.slow);
        let [first, retry] =
            [&prompt, &slow].map(|members| Job::in_chunks(post.id.as_str(), post, members, self.job_size));
        try_join(
            self.queues.lane(Lane::First).send_jobs(&first),
            self.queues.lane(Lane::Retry).send_jobs(&retry),
        )
        .await?;

        let continued = page.next.is_some();
        if continued {
            self.table.continue_fan_out(&FanOut { after: page.next, ..fan_out.clone() }).await?;
        }
        let (members, jobs) = (prompt.len() + slow.len(), first.len() + retry.len());
        tracing::info!(room = %post.room, post = %post.id, members, jobs, continued, "jobs queued");
        Ok(())
    }

    fn until(&self, deadline: Timestamp) -> Self {
        Self {
            platform: self.platform.clone(),
            table: self.table.until(deadline),
            queues: self.queues.until(deadline),
            dead_records: self.dead_records.until(deadline),
            job_size: self.job_size,
        }
    }

    fn report(&self, error: &StoreError, what: &str) {
        tracing::error!(error = %Causes(error), "{what}");
        self.platform.metrics.add(Metric::InternalErrors, 1);
    }
}

//! The stream function: turns each new text or event into jobs for the members of its room.
//!
//! One record handles one page of a room's members and leaves the rest to a continuation item that
//! comes back through the stream, so a large room does not block its shard.
//!
//! This crate is internal to postroom and its Rust interface is not stable.

mod config;
mod seen_types;

use std::sync::Arc;
use std::time::Duration;

use aws_lambda_events::dynamodb::{Event, EventRecord};
use aws_lambda_events::streams::{DynamoDbBatchItemFailure, DynamoDbEventResponse};
use futures::future::join;
use lambda_runtime::LambdaEvent;
use postroom_core::delivery::audience::FanOut;
use postroom_core::delivery::job::{Job, Recipient};
use postroom_core::delivery::message::Message;
use postroom_core::limits::JOB_MEMBERS;
use postroom_core::time::Timestamp;
use postroom_runtime::logs::Causes;
use postroom_runtime::metrics::Metric;
use postroom_runtime::platform::Platform;
use postroom_store::{Aws, DeadRecord, Image, Queue, StoreError, Table};

pub use crate::config::Config;
use crate::seen_types::SeenTypes;

/// Members that one record handles.
pub const MEMBERS_PER_RECORD: usize = 2_000;

/// No record is started with less time left than this.
pub const RESERVE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub struct Fanout {
    platform: Platform,
    table: Table,
    jobs: Queue,
    dead_records: Queue,
    job_size: usize,
    seen_types: Arc<SeenTypes>,
}

impl Fanout {
    pub fn new(config: &Config, aws: &Aws) -> Self {
        let jobs = Queue::new(aws, &config.job_queue);
        Self {
            platform: aws.platform().clone(),
            table: Table::new(aws, &config.table),
            dead_records: jobs.sibling(&config.dead_record_queue),
            jobs,
            job_size: JOB_MEMBERS,
            seen_types: Arc::default(),
        }
    }

    /// For the benchmark's baseline of one member per job.
    #[cfg(feature = "test-hooks")]
    pub fn with_job_size(self, job_size: usize) -> Self {
        Self { job_size, ..self }
    }

    /// Opens the connections to DynamoDB and SQS.
    pub async fn warm_up(&self) {
        join(self.table.warm_up(), self.jobs.warm_up()).await;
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
        let Some(image) = Image::inserted_by(record) else { return Ok(()) };
        if let Some(wake) = image.wake() {
            return self.jobs.send(&[wake.into()]).await;
        }
        let key = image.key();
        match image.fan_out() {
            Ok(Some(fan_out)) => self.queue_page(&fan_out).await,
            Ok(None) => Ok(()),
            Err(error) => {
                self.report(&error, "stream record set aside");
                self.dead_records.set_aside(&DeadRecord::new(key)).await
            }
        }
    }

    /// Queues jobs for one page of the room, then hands the rest on. Doing it twice is harmless.
    async fn queue_page(&self, fan_out: &FanOut) -> Result<(), StoreError> {
        let (audience, post) = (&fan_out.audience, &fan_out.audience.post);
        let (members, next) =
            self.table.members_after(&post.room, fan_out.after.clone(), MEMBERS_PER_RECORD).await?;
        // During an update deliver may be able to read a member that we cannot. If not, its record says so.
        let unreadable = members.unreadable.into_iter().filter(|member| audience.may_include(&member.key));
        let readable =
            members.readable.iter().filter(|member| audience.includes(member)).map(Recipient::from);
        let mut recipients: Vec<Recipient> = readable.chain(unreadable).collect();
        recipients.sort_by(|a, b| a.key.cmp(&b.key));
        let jobs = Job::in_chunks(post.id.as_str(), post, &recipients, self.job_size);
        let jobs: Vec<Message> = jobs.into_iter().map(Message::from).collect();
        self.jobs.send(&jobs).await?;

        let continued = next.is_some();
        if continued {
            self.table.continue_fan_out(&FanOut { after: next, ..fan_out.clone() }).await?;
        }
        let (members, jobs) = (recipients.len(), jobs.len());
        tracing::info!(room = %post.room, post = %post.id, members, jobs, continued, "jobs queued");
        self.seen_types.note(audience, &self.table).await;
        Ok(())
    }

    fn until(&self, deadline: Timestamp) -> Self {
        Self {
            platform: self.platform.clone(),
            table: self.table.until(deadline),
            jobs: self.jobs.until(deadline),
            dead_records: self.dead_records.until(deadline),
            job_size: self.job_size,
            seen_types: self.seen_types.clone(),
        }
    }

    fn report(&self, error: &StoreError, what: &str) {
        tracing::error!(error = %Causes(error), "{what}");
        self.platform.metrics.add(Metric::InternalErrors, 1);
    }
}

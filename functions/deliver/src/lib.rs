//! The queue function: sends each job's post to its members, keeps their counters, writes
//! the job's record and queues its retries.
//!
//! This crate is internal to postroom and its Rust interface is not stable.

mod attempt;
mod batch;
mod hanging;
mod job;
mod own_key;

use std::sync::Arc;

use postroom_core::delivery::schedule::RetrySchedule;
use postroom_core::secret::StackSecret;
use postroom_core::url::ParticipantUrl;
use postroom_outbound::{CallLimiter, Peers};
use postroom_runtime::BoxError;
use postroom_runtime::platform::Platform;
use postroom_runtime::settings::Settings;
use postroom_store::{Aws, Queue, QueueName, SecretSource, Table};

pub use crate::batch::RESERVE;
use crate::hanging::Hanging;
use crate::own_key::OwnKeys;

pub struct Deliver {
    base_url: ParticipantUrl,
    schedule: RetrySchedule,
    secret: StackSecret,
    platform: Platform,
    table: Table,
    retries: Queue,
    peers: Arc<dyn Peers>,
    limiter: CallLimiter,
    hanging: Hanging,
    own_keys: OwnKeys,
}

impl Deliver {
    /// Checks every setting, then reads the secret.
    pub async fn new(settings: &Settings, aws: &Aws, peers: Arc<dyn Peers>) -> Result<Self, BoxError> {
        Ok(Self {
            base_url: settings.base_url()?,
            schedule: settings.optional("POSTROOM_RETRY_SCHEDULE")?.unwrap_or_default(),
            table: Table::from_settings(aws, settings)?,
            retries: Queue::from_settings(aws, settings, QueueName::Retry)?,
            secret: SecretSource::from_settings(settings)?.load(aws).await?,
            platform: aws.platform().clone(),
            limiter: CallLimiter::default(),
            hanging: Hanging::default(),
            own_keys: OwnKeys::new(peers.clone(), aws.platform().clone()),
            peers,
        })
    }

    /// Opens the connection to DynamoDB. Most jobs never need the one to SQS.
    pub async fn warm_up(&self) {
        self.table.warm_up().await;
    }
}

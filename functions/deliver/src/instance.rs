//! What one instance of the function keeps from one invocation to the next.

use std::sync::Arc;

use postroom_core::delivery::schedule::RetrySchedule;
use postroom_outbound::HttpClient;
use postroom_runtime::BoxError;
use postroom_runtime::platform::Platform;
use postroom_store::{Aws, Queue, Table};

use crate::config::Config;
use crate::destination::Destinations;
use crate::pacer::Pacer;

/// Hundreds of members can get into trouble at once, and each then needs several store calls.
const TROUBLE_CONNECTIONS: usize = 24;

pub struct Deliver {
    pub(crate) schedule: RetrySchedule,
    pub(crate) platform: Platform,
    pub(crate) table: Table,
    pub(crate) trouble_table: Table,
    pub(crate) jobs: Queue,
    pub(crate) relief: Queue,
    pub(crate) client: Arc<dyn HttpClient>,
    pub(crate) destinations: Destinations,
    pub(crate) pacer: Pacer,
}

impl Deliver {
    /// Reads the secret.
    pub async fn new(config: Config, aws: &Aws, client: Arc<dyn HttpClient>) -> Result<Self, BoxError> {
        let Config { base_url, schedule, .. } = config;
        let platform = aws.platform().clone();
        let secret = config.secret.load(aws).await?;
        let table = Table::new(aws, &config.table);
        let jobs = Queue::new(aws, &config.job_queue);

        Ok(Self {
            destinations: Destinations::new(
                secret,
                base_url,
                schedule.clone(),
                client.clone(),
                platform.clone(),
            ),
            pacer: Pacer::new(platform.clock.clone()),
            trouble_table: table.with_own_connections(TROUBLE_CONNECTIONS),
            relief: jobs.sibling(&config.relief_queue),
            schedule,
            platform,
            table,
            jobs,
            client,
        })
    }

    /// Opens the connection to DynamoDB. Most jobs never need the one to SQS.
    pub async fn warm_up(&self) {
        self.table.warm_up().await;
    }
}

//! The one table. [`keys`] lays it out, [`read`] and [`write`] speak to DynamoDB, and each
//! other module holds the operations on one kind of item.

mod accept;
mod bans;
mod counter;
mod fan_out;
mod item;
mod keys;
mod members;
mod posts;
mod read;
mod records;
mod removals;
mod rooms;
mod write;

use std::sync::Arc;

use aws_sdk_dynamodb::Client;
use postroom_core::time::Timestamp;
use postroom_runtime::settings::{SettingError, Settings};

pub use self::accept::{Acceptance, RateScope};
pub use self::counter::CountResult;
pub use self::fan_out::Image;
pub use self::keys::ItemKey;
pub use self::read::{Page, Pages};
pub use self::records::JobItems;
pub use self::removals::Restoration;
use crate::aws::Aws;
use crate::retry::Retrier;

/// How often a read followed by a conditional write starts again before it gives up.
/// Every lost race means that another writer got through.
const MAX_RACES: usize = 8;

#[derive(Debug, Clone)]
pub struct Table {
    client: Client,
    name: String,
    retrier: Retrier,
    /// Every removal writes the member count, so those of one instance take turns instead of conflicting.
    removal_lock: Arc<futures::lock::Mutex<()>>,
}

impl Table {
    pub fn from_settings(aws: &Aws, settings: &Settings) -> Result<Self, SettingError> {
        Ok(Self {
            client: aws.dynamodb(),
            name: settings.required("POSTROOM_TABLE")?,
            retrier: aws.retrier.clone(),
            removal_lock: Arc::default(),
        })
    }

    /// The same table, with retries that end in time for `deadline`.
    pub fn until(&self, deadline: Timestamp) -> Self {
        Self { retrier: self.retrier.until(deadline), ..self.clone() }
    }

    /// For callers that have something to fall back on.
    pub fn without_retries(&self) -> Self {
        Self { retrier: self.retrier.without_retries(), ..self.clone() }
    }

    fn now(&self) -> Timestamp {
        self.retrier.platform.now()
    }
}

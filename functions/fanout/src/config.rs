//! Fanout's settings.

use postroom_runtime::settings::{SettingError, Settings};
use postroom_store::{AwsConfig, QueueName};

#[derive(Debug, Clone)]
pub struct Config {
    pub aws: AwsConfig,
    pub table: String,
    pub job_queue: String,
    pub dead_record_queue: String,
    /// Off if the function was updated without its template, since deliver may then be too old to read a pack.
    pub packs_jobs: bool,
}

impl Config {
    pub fn from_settings(settings: &Settings) -> Result<Self, SettingError> {
        Ok(Self {
            aws: AwsConfig::from_settings(settings)?,
            table: settings.required("POSTROOM_TABLE")?,
            job_queue: QueueName::Job.url(settings)?,
            dead_record_queue: QueueName::DeadRecord.url(settings)?,
            packs_jobs: settings.optional("POSTROOM_PACK_JOBS")?.unwrap_or(false),
        })
    }
}

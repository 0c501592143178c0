//! Ingest's settings.

use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_runtime::settings::{SettingError, Settings};
use postroom_store::AwsConfig;

#[derive(Debug, Clone)]
pub struct Config {
    pub aws: AwsConfig,
    pub table: String,
    pub base_url: ParticipantUrl,
    pub url_policy: UrlPolicy,
}

impl Config {
    pub fn from_settings(settings: &Settings) -> Result<Self, SettingError> {
        Ok(Self {
            aws: AwsConfig::from_settings(settings)?,
            table: settings.required("POSTROOM_TABLE")?,
            base_url: settings.base_url()?,
            url_policy: settings.url_policy()?,
        })
    }
}

//! The `api` function's settings.

use postroom_runtime::settings::{SettingError, Settings};
use postroom_store::AwsConfig;

#[derive(Debug, Clone)]
pub struct Config {
    pub aws: AwsConfig,
    pub ops: postroom_ops::Config,
}

impl Config {
    pub fn from_settings(settings: &Settings) -> Result<Self, SettingError> {
        Ok(Self {
            aws: AwsConfig::from_settings(settings)?,
            ops: postroom_ops::Config::from_settings(settings)?,
        })
    }
}

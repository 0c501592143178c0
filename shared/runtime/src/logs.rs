//! Logs. Events about a post carry its id as `post`, and none carries a message's text.

use std::error::Error;
use std::fmt;

use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;

use crate::settings::{SettingError, Settings};

/// Our own events at the chosen level. The SDK stays silent at every level, because its
/// debug output holds items and secrets.
pub fn filter(settings: &Settings) -> Result<Targets, SettingError> {
    let level = settings.optional("POSTROOM_LOG")?.unwrap_or(LevelFilter::INFO);
    let whatever_the_level =
        ["lambda_runtime", "postroom_api::audit"].map(|target| (target, LevelFilter::INFO));
    Ok(Targets::new().with_target("postroom", level).with_targets(whatever_the_level))
}

/// One JSON object a line, with Lambda's request id.
pub fn json<W>(filter: Targets, writer: W) -> impl Subscriber + Send + Sync
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let format =
        tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_target(false);
    tracing_subscriber::registry().with(filter).with(format.with_writer(writer))
}

/// Displays an error with all its causes.
pub struct Causes<'a>(pub &'a (dyn Error + 'static));

impl fmt::Display for Causes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        std::iter::successors(self.0.source(), |&error| error.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

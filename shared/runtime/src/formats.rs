//! How the CLI asks a deployed function which stored formats it reads.
//!
//! The template cannot tell, because `cargo lambda deploy` replaces one function's code by itself.

use postroom_core::format::Formats;
use serde::{Deserialize, Serialize};

/// The gateway never sends this as an event's `routeKey`, and a trigger never sends an empty batch.
pub const ROUTE_KEY: &str = "formats";

/// It is a harmless event for each of the functions, so one that is too old to know the question
/// answers it without an error: ingest with a 404, and the other two as a batch of no records.
pub const QUESTION: &str = r#"{"Records":[],"version":"2.0","routeKey":"formats","rawPath":"/","headers":{},"requestContext":{"http":{"method":"GET"}}}"#;

/// A function's result.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Reply<R> {
    Formats { formats: Formats },
    Handled(R),
}

impl<R> Reply<R> {
    pub fn formats() -> Self {
        Self::Formats { formats: Formats::current() }
    }
}

/// What the function that gave this answer to [`QUESTION`] reads.
pub fn in_answer(answer: &[u8]) -> Formats {
    match serde_json::from_slice::<Reply<serde::de::IgnoredAny>>(answer) {
        Ok(Reply::Formats { formats }) => formats,
        Ok(Reply::Handled(_)) | Err(_) => Formats::oldest(),
    }
}

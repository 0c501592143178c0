//! The Posta wire format, as far as a room needs it.

pub mod actor;
pub mod assumed;
pub mod envelope;
pub(crate) mod json;
pub mod keys;
pub mod outgoing;
pub mod payload;
pub mod refusal;

use std::time::Duration;

pub const MEDIA_TYPE: &str = "application/posta+json";
pub const SIGNATURE_HEADER: &str = "posta-signature";

/// How far an envelope's timestamp may be from the receiver's clock.
pub const MAX_CLOCK_SKEW: Duration = Duration::from_mins(5);

/// How long anyone may cache an actor document.
pub const MAX_DOCUMENT_AGE: Duration = Duration::from_mins(5);

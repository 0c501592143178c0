//! Names and values that are our reading of the specification, not its confirmed text.
//! `docs/protocol.md` lists them, with the assumptions that are not constants.

use base64::engine::GeneralPurpose;

pub const VERSION_FIELD: &str = "v";
pub const KEY_ID_FIELD: &str = "keyId";
pub const TIMESTAMP_FIELD: &str = "timestamp";

/// What we write keys and signatures in. The signature header holds the signature and nothing else.
pub const BASE64: GeneralPurpose = base64::engine::general_purpose::STANDARD;

pub const MAX_BODY_BYTES: usize = 65_536;

/// For `id` and `keyId`, as for `inReplyTo`.
pub const MAX_ID_BYTES: usize = 256;

pub const TOO_LARGE_STATUS: u16 = 413;
pub const UNSUPPORTED_VERSION_STATUS: u16 = 400;
pub const STALE_TIMESTAMP_STATUS: u16 = 401;
pub const ACTOR_DOC_UNAVAILABLE_STATUS: u16 = 502;
pub const RATE_LIMITED_STATUS: u16 = 429;
pub const INTERNAL_STATUS: u16 = 500;
pub const UNAVAILABLE_STATUS: u16 = 503;

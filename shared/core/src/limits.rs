//! Bounds that postroom chooses. Those that the protocol sets are in [`crate::posta`].

use std::time::Duration;

/// A member's URL is a DynamoDB sort key, which holds 1,024 bytes.
pub const MAX_URL_BYTES: usize = 512;

/// A text's envelope grows by a third when it is wrapped in base64, and the broadcast must
/// still fit the protocol's body limit with two URLs of the greatest length.
pub const MAX_TEXT_ENVELOPE_BYTES: usize = 48_000;

/// It outlasts a weekend.
const WEBHOOK_HOLD: Duration = Duration::from_hours(3 * 24);

/// For a room that keeps its posts this long, or else for ever.
pub fn default_webhook_hold(keep: Option<Duration>) -> Duration {
    keep.map_or(WEBHOOK_HOLD, |keep| keep.min(WEBHOOK_HOLD))
}

/// Members' parsers may recurse, and we hand them the author's bytes.
pub const MAX_JSON_DEPTH: usize = 32;

pub const MAX_ACTOR_DOCUMENT_BYTES: usize = 65_536;

/// An envelope without `keyId` is tried against every key, so this bounds its cost.
pub const MAX_ACTOR_KEYS: usize = 32;

/// A sender's longer name is cut; a room's longer name is refused.
pub const MAX_NAME_CHARS: usize = 100;

pub const MAX_ABOUT_CHARS: usize = 2_000;

/// Fifty neighbouring members are two read units and one job record.
pub const JOB_MEMBERS: usize = 50;

/// The calls that one instance of deliver has open. A full batch of jobs fits, and leaves most of
/// Lambda's 1,024 descriptors to the connections that are kept.
pub const MAX_CALLS: usize = 256;

/// How long removals and job records are kept, and the longest that a post waits for a member.
pub const HISTORY: Duration = Duration::from_hours(30 * 24);

pub const MAX_EVENT_BYTES: usize = 256 * 1024;

/// Deeper than an envelope may be, because an event is somebody's present payload.
pub const MAX_EVENT_DEPTH: usize = 64;

/// A post can lead to another, as a notice or through a member that publishes what it gets. No
/// such chain is longer than this, so none goes round for ever.
pub const MAX_HOPS: u8 = 8;

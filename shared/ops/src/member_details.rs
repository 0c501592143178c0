//! A member's state, as the CLI and the API show it.

use postroom_core::delivery::removal::{Removal, RemovalCause};
use postroom_core::health::Health;
use postroom_core::ids::PostId;
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub struct MemberDetails {
    pub id: String,
    /// `posta` or `webhook`.
    pub kind: &'static str,
    pub url: String,
    pub types: Vec<String>,
    pub header_count: usize,
    pub author: bool,
    pub joined_at: String,
    pub consecutive_perm_failures: u8,
    /// `active`, `failing`, `held` or `paused`; for a former member, `removed` or `left`.
    pub state: &'static str,
    /// When that state began, unless it is `active`.
    pub since: Option<String>,
    pub why: Option<String>,
    /// The posts in its backlog.
    pub waiting: usize,
}

impl MemberDetails {
    /// As if it were active.
    pub(crate) fn of(member: &Member) -> Self {
        let endpoint = member.endpoint.as_ref();
        Self {
            id: member.key.id(),
            kind: if member.key.is_webhook() { "webhook" } else { "posta" },
            url: member.address().expose_url().to_owned(),
            types: endpoint.map(|endpoint| endpoint.types.patterns().to_vec()).unwrap_or_default(),
            header_count: endpoint.map_or(0, |endpoint| endpoint.header_count()),
            author: member.author,
            joined_at: member.joined_at.to_string(),
            consecutive_perm_failures: member.consecutive_perm_failures,
            state: "active",
            since: None,
            why: None,
            waiting: 0,
        }
    }
}

impl From<&Removal> for MemberDetails {
    fn from(removal: &Removal) -> Self {
        let failures =
            if let RemovalCause::Failures { posts, .. } = &removal.cause { posts.len() as u8 } else { 0 };
        Self {
            consecutive_perm_failures: failures,
            state: "removed",
            since: Some(removal.removed_at.to_string()),
            why: Some(removal.cause.to_string()),
            ..Self::of(&removal.restored(String::new().into()))
        }
    }
}

/// Whether an operator should hear of it.
pub(crate) fn is_troubled(member: &Member) -> bool {
    member.consecutive_perm_failures > 0 || !member.health.is_clear()
}

/// The state's name, when it began, and why.
pub(crate) fn state_of(room: &Room, member: &Member) -> (&'static str, Option<Timestamp>, Option<String>) {
    let Health { failing, paused_since, hold, .. } = &member.health;
    let last_failure = failing.as_ref().map(|failing| failing.last.to_string());
    match (paused_since.or(room.paused_since), hold, failing) {
        (Some(since), ..) => {
            ("paused", Some(since), paused_since.is_none().then(|| "the room is paused".to_owned()))
        }
        (None, Some(_), Some(failing)) if failing.down.is_some() => {
            ("held", Some(failing.since), last_failure)
        }
        (None, Some(hold), _) => {
            let why = if member.health.is_slow() { "it is slow" } else { "it is catching up" };
            ("held", Some(hold.since), Some(why.to_owned()))
        }
        (None, None, Some(failing)) => ("failing", Some(failing.since), last_failure),
        _ if member.consecutive_perm_failures > 0 => {
            ("failing", member.counted_at, Some("a permanent failure".to_owned()))
        }
        _ => ("active", None, None),
    }
}

#[derive(Debug, Serialize)]
pub struct RemovalDetails {
    pub id: String,
    pub url: String,
    pub removed_at: String,
    pub automatic: bool,
    pub reason: String,
    pub posts: Vec<PostId>,
}

impl From<Removal> for RemovalDetails {
    fn from(removal: Removal) -> Self {
        let (id, url) = (removal.key.id(), removal.address().expose_url().to_owned());
        let automatic = removal.is_automatic();
        let reason = removal.cause.to_string();
        let posts = if let RemovalCause::Failures { posts, .. } = removal.cause { posts } else { Vec::new() };
        Self { id, url, removed_at: removal.removed_at.to_string(), automatic, reason, posts }
    }
}

//! Members.

use serde::{Deserialize, Serialize};

use crate::destination::{Destination, Rights};
use crate::format::{Kind, Versioned};
use crate::health::Health;
use crate::ids::{MembershipId, PostId};
use crate::labels::Labels;
use crate::member_key::MemberKey;
use crate::rate_limit::RateLimit;
use crate::time::Timestamp;
use crate::webhook::endpoint::Endpoint;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "StoredMember", into = "StoredMember")]
pub struct Member {
    /// Its destination's.
    pub key: MemberKey,
    pub destination: Destination,
    pub labels: Labels,
    pub rate_limit: Option<RateLimit>,
    pub joined_at: Timestamp,
    pub membership: MembershipId,
    pub consecutive_perm_failures: u8,
    /// Raised by every reset.
    pub streak: u64,
    /// The posts behind the count.
    pub counted: Vec<PostId>,
    /// When the count last rose.
    pub counted_at: Option<Timestamp>,
    pub health: Health,
    /// When its last pause ended.
    pub resumed_at: Option<Timestamp>,
}

impl Versioned for Member {
    const KIND: Kind = Kind::Member;
}

impl Member {
    pub fn new(destination: Destination, joined_at: Timestamp, membership: MembershipId) -> Self {
        Self {
            key: destination.key(),
            labels: Labels::default(),
            destination,
            rate_limit: None,
            joined_at,
            membership,
            consecutive_perm_failures: 0,
            streak: 0,
            counted: Vec::new(),
            counted_at: None,
            health: Health::default(),
            resumed_at: None,
        }
    }

    /// Whether its posts go through its backlog. Only there can one chain count its calls for a rate limit.
    pub fn is_served_from_backlog(&self) -> bool {
        self.rate_limit.is_some() || self.health.hold.as_ref().is_some_and(|hold| !hold.is_caught_up)
    }
}

/// A member's item. It leaves out all that it can, to keep members small.
#[derive(Serialize, Deserialize)]
struct StoredMember {
    sk: MemberKey,
    joined_at: Timestamp,
    membership: MembershipId,
    consecutive_perm_failures: u8,
    streak: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    counted: Vec<PostId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counted_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Health::is_clear")]
    health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    resumed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rate_limit: Option<RateLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    endpoint: Option<Endpoint>,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    labels: Labels,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    author: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    added: bool,
}

impl TryFrom<StoredMember> for Member {
    type Error = &'static str;

    fn try_from(stored: StoredMember) -> Result<Self, Self::Error> {
        let rights = Rights { author: stored.author, added: stored.added };
        let destination = Destination::from_stored(&stored.sk, stored.endpoint, rights);
        Ok(Self {
            key: stored.sk,
            destination: destination.ok_or("the webhook member has no endpoint")?,
            labels: stored.labels,
            rate_limit: stored.rate_limit,
            joined_at: stored.joined_at,
            membership: stored.membership,
            consecutive_perm_failures: stored.consecutive_perm_failures,
            streak: stored.streak,
            counted: stored.counted,
            counted_at: stored.counted_at,
            health: stored.health,
            resumed_at: stored.resumed_at,
        })
    }
}

impl From<Member> for StoredMember {
    fn from(member: Member) -> Self {
        let Rights { author, added } = member.destination.rights();
        Self {
            sk: member.key,
            joined_at: member.joined_at,
            membership: member.membership,
            consecutive_perm_failures: member.consecutive_perm_failures,
            streak: member.streak,
            counted: member.counted,
            counted_at: member.counted_at,
            health: member.health,
            resumed_at: member.resumed_at,
            labels: member.labels,
            rate_limit: member.rate_limit,
            endpoint: member.destination.endpoint().cloned(),
            author,
            added,
        }
    }
}

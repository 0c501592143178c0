//! The record of a membership that ended against the member's will.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::outcome::Reason;
use crate::destination::{Destination, Rights};
use crate::format::{Kind, Versioned};
use crate::ids::{MembershipId, PostId};
use crate::labels::Labels;
use crate::member::Member;
use crate::member_key::MemberKey;
use crate::rate_limit::RateLimit;
use crate::time::Timestamp;
use crate::webhook::endpoint::Endpoint;

/// On the answer to the post by which a removed member joins again: when and why it was removed.
pub const REMOVED_HEADER: &str = "postroom-removed";

/// Who was removed, when and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    #[serde(rename = "url")]
    pub key: MemberKey,
    pub joined_at: Timestamp,
    pub removed_at: Timestamp,
    pub cause: RemovalCause,
    /// Names the backlog that it had. Absent in version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub membership: Option<MembershipId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<Timestamp>,
    /// This and the rest are the member's, for when it is restored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<Endpoint>,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub author: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub added: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemovalCause {
    Failures {
        posts: Vec<PostId>,
        last: Reason,
    },
    Unreachable {
        since: Timestamp,
        last: Reason,
    },
    /// The only cause that cannot be undone.
    Operator,
}

/// The end of one membership. These stay on record when the member comes back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    pub joined_at: Timestamp,
    pub ended_at: Timestamp,
    /// Absent for a leave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<RemovalCause>,
}

impl Versioned for Removal {
    const KIND: Kind = Kind::Removal;
}

impl Versioned for Departure {
    const KIND: Kind = Kind::Departure;
}

impl Departure {
    /// Neither a leave nor an operator's doing.
    pub fn is_automatic(&self) -> bool {
        self.removal.as_ref().is_some_and(|cause| *cause != RemovalCause::Operator)
    }
}

impl Removal {
    pub fn new(member: &Member, removed_at: Timestamp, cause: RemovalCause) -> Self {
        let Rights { author, added } = member.destination.rights();
        Self {
            membership: Some(member.membership.clone()),
            failing_since: member.health.failing.as_ref().map(|failing| failing.since),
            rate_limit: member.rate_limit,
            labels: member.labels.clone(),
            endpoint: member.destination.endpoint().cloned(),
            author,
            added,
            ..Self::of_key(member.key.clone(), member.joined_at, removed_at, cause)
        }
    }

    /// For a member of which nothing more is known.
    pub fn of_key(key: MemberKey, joined_at: Timestamp, removed_at: Timestamp, cause: RemovalCause) -> Self {
        Self {
            key,
            joined_at,
            removed_at,
            cause,
            membership: None,
            failing_since: None,
            rate_limit: None,
            labels: Labels::default(),
            endpoint: None,
            author: false,
            added: false,
        }
    }

    /// `None` for a webhook member whose item could not be read.
    pub fn destination(&self) -> Option<Destination> {
        let rights = Rights { author: self.author, added: self.added };
        Destination::from_stored(&self.key, self.endpoint.clone(), rights)
    }

    /// The member as it is when it is restored: with its date of joining, and no failures.
    pub fn restored(&self, membership: MembershipId) -> Option<Member> {
        let member = Member::new(self.destination()?, self.joined_at, membership);
        Some(Member { rate_limit: self.rate_limit, labels: self.labels.clone(), ..member })
    }

    pub fn is_automatic(&self) -> bool {
        self.cause != RemovalCause::Operator
    }

    pub fn departure(&self) -> Departure {
        Departure { joined_at: self.joined_at, ended_at: self.removed_at, removal: Some(self.cause.clone()) }
    }
}

impl fmt::Display for RemovalCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failures { last, .. } => write!(f, "three posts failed; the last time it {last}"),
            Self::Unreachable { since, last } => {
                write!(f, "no call had succeeded since {since}; the last time: {last}")
            }
            Self::Operator => f.write_str("removed by an operator"),
        }
    }
}

/// Since when someone with these departures has been a member, or out only through a removal.
/// A leave gives up all that came before it.
pub fn owed_since(departures: &[Departure]) -> Option<Timestamp> {
    let last_leave =
        departures.iter().filter(|ended| ended.removal.is_none()).map(|ended| ended.ended_at).max();
    let removals =
        departures.iter().filter(|ended| ended.removal.is_some() && Some(ended.joined_at) >= last_leave);
    removals.map(|ended| ended.joined_at).min()
}

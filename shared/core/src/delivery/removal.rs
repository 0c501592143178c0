//! The record of a membership that ended against the member's will.

use serde::{Deserialize, Serialize};

use super::outcome::Reason;
use crate::format::{Kind, Versioned};
use crate::ids::PostId;
use crate::member::Member;
use crate::time::Timestamp;
use crate::url::ParticipantUrl;

/// Who was removed, when and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub url: ParticipantUrl,
    pub joined_at: Timestamp,
    pub removed_at: Timestamp,
    pub cause: RemovalCause,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemovalCause {
    /// The only cause that can be undone.
    Failures {
        posts: Vec<PostId>,
        last: Reason,
    },
    Operator,
}

impl Versioned for Removal {
    const KIND: Kind = Kind::Removal;
}

impl Removal {
    pub fn new(member: &Member, removed_at: Timestamp, cause: RemovalCause) -> Self {
        Self { url: member.url.clone(), joined_at: member.joined_at, removed_at, cause }
    }

    pub fn is_automatic(&self) -> bool {
        matches!(self.cause, RemovalCause::Failures { .. })
    }
}

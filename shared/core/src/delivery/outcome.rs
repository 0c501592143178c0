//! How attempts end. These are stored in job records.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::posta::refusal::Code;
use crate::time::Timestamp;

/// Why no answer came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    #[error("the name does not resolve")]
    Dns,
    #[error("the connection failed")]
    Connect,
    #[error("the TLS handshake failed")]
    Tls,
    #[error("no answer in time")]
    Timeout,
    #[error("the connection broke")]
    Network,
    #[error("the address is not public, so it was not called")]
    AddressRefused,
}

/// Why a member did not get a post from an attempt. It never holds a stranger's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Answered {
        status: u16,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        code: Option<Code>,
    },
    Unreachable(Fault),
    AnotherCallHung,
    OwnKeyUnavailable,
    NoLongerMember,
    Banned,
    PostExpired,
    OutOfTime,
    UnreadableMember,
}

impl Reason {
    /// The version of job records that introduced it.
    pub(super) fn first_version(self) -> u32 {
        match self {
            Self::UnreadableMember => 2,
            _ => 1,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Answered { status: status @ 300..400, .. } => {
                write!(f, "answered {status}; redirects are not followed")
            }
            Self::Answered { status, code: Some(code) } => write!(f, "answered {status} {code}"),
            Self::Answered { status, code: None } => write!(f, "answered {status}"),
            Self::Unreachable(fault) => fault.fmt(f),
            Self::AnotherCallHung => f.write_str("not called, because another call to it had hung"),
            Self::OwnKeyUnavailable => {
                f.write_str("answered 401 while the room's URL did not serve its signing key")
            }
            Self::NoLongerMember => f.write_str("no longer a member"),
            Self::Banned => f.write_str("banned"),
            Self::PostExpired => f.write_str("the post is no longer kept"),
            Self::OutOfTime => f.write_str("the job ran out of time before this member's turn"),
            Self::UnreadableMember => f.write_str("not called, because its item in the table cannot be read"),
        }
    }
}

/// How one attempt ended for one member, as its job's record has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Delivered,
    /// A permanent failure.
    Failed(Reason),
    Retrying {
        reason: Reason,
        at: Timestamp,
    },
    /// Queued again without spending an attempt.
    Postponed,
    /// A transient failure with no retry left.
    GaveUp(Reason),
    Dropped(Reason),
    /// Not called.
    Skipped(Reason),
}

impl Outcome {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Delivered => "delivered",
            Self::Failed(_) => "failed",
            Self::Retrying { .. } => "retrying",
            Self::Postponed => "postponed",
            Self::GaveUp(_) => "gave-up",
            Self::Dropped(_) => "dropped",
            Self::Skipped(_) => "skipped",
        }
    }

    pub fn reason(&self) -> Option<Reason> {
        match *self {
            Self::Delivered => None,
            Self::Postponed => Some(Reason::OutOfTime),
            Self::Failed(reason)
            | Self::Retrying { reason, .. }
            | Self::GaveUp(reason)
            | Self::Dropped(reason)
            | Self::Skipped(reason) => Some(reason),
        }
    }
}

//! Why a member did not get a post. These are stored.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::posta::refusal::Code;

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
    /// Only in records of version 1.
    AnotherCallHung,
    OwnKeyUnavailable,
    NoLongerMember,
    Banned,
    PostExpired,
    /// Only in records of versions 1 and 2.
    OutOfTime,
    UnreadableMember,
    /// A 401, when many members gave one for the same post.
    ManyUnverified,
    /// Another post's call failed after this post's hold had ended.
    StillDown,
    /// The member joined by itself, and the post is of a time when the room was private.
    Private,
    Disabled,
    /// The post has been sent again or delivered since this retry was queued.
    Superseded,
}

impl Reason {
    /// Whether the call failed through a fault of ours, or probably did.
    pub fn is_own_fault(self) -> bool {
        matches!(self, Self::OwnKeyUnavailable | Self::ManyUnverified)
    }

    /// What the member answered, if it did.
    pub fn status(self) -> Option<u16> {
        if let Self::Answered { status, .. } = self { Some(status) } else { None }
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
            Self::ManyUnverified => f.write_str("answered 401 together with many other members"),
            Self::StillDown => f.write_str("still down when the post's hold ended"),
            Self::NoLongerMember => f.write_str("no longer a member"),
            Self::Private => f.write_str("the room was private, and the member had not been added"),
            Self::Disabled => f.write_str("not called, because it was disabled"),
            Self::Superseded => f.write_str("not called, because a later sending took this retry's place"),
            Self::Banned => f.write_str("banned"),
            Self::PostExpired => f.write_str("the post is no longer kept"),
            Self::OutOfTime => f.write_str("the job ran out of time before this member's turn"),
            Self::UnreadableMember => f.write_str("not called, because its item in the table cannot be read"),
        }
    }
}

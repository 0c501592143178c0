//! Who may take part in a room.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A token may always publish.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Anyone may join and post.
    #[default]
    Open,
    /// Anyone may join, and only authors may post texts.
    Announce,
    /// Only members that were added take part, and there is no page.
    Private,
}

impl Access {
    pub fn is_open(&self) -> bool {
        *self == Self::Open
    }
}

#[derive(Debug, thiserror::Error)]
#[error("access is open, announce or private")]
pub struct InvalidAccess;

impl FromStr for Access {
    type Err = InvalidAccess;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let is_it = |access: &Self| typed.trim().eq_ignore_ascii_case(&access.to_string());
        [Self::Open, Self::Announce, Self::Private].into_iter().find(is_it).ok_or(InvalidAccess)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

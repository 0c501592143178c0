//! The one set of states that the command, the API, the portal and the index use for a member.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Active,
    Failing,
    Behind,
    Held,
    Paused,
    Disabled,
    Removed,
    /// A Posta member that has left. Only its history says so.
    Left,
}

#[derive(Debug, thiserror::Error)]
#[error("a state is active, failing, behind, held, paused, disabled or removed")]
pub struct InvalidState;

impl State {
    /// The index lists the members in each of these.
    pub const NOT_ACTIVE: [Self; 6] =
        [Self::Failing, Self::Behind, Self::Held, Self::Paused, Self::Disabled, Self::Removed];
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for State {
    type Err = InvalidState;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let mut states = [Self::Active].into_iter().chain(Self::NOT_ACTIVE);
        states.find(|state| typed.trim().eq_ignore_ascii_case(&state.to_string())).ok_or(InvalidState)
    }
}

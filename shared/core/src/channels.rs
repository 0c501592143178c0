//! Channels: an event may name some, and a member that names any gets only the events that share one.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_CHANNELS: usize = 10;
const MAX_NAME_BYTES: usize = 128;

/// In order, and each once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Channels(Vec<String>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidChannels {
    #[error("channel {0} is not 1 to {MAX_NAME_BYTES} letters, digits, '-', '_', '.' or ':'")]
    Name(usize),
    #[error("there are at most {MAX_CHANNELS} channels")]
    TooMany,
}

impl Channels {
    pub fn new(names: &[impl AsRef<str>]) -> Result<Self, InvalidChannels> {
        let is_name = |name: &String| {
            (1..=MAX_NAME_BYTES).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || ['-', '_', '.', ':'].contains(&c))
        };
        let mut names: Vec<String> = names.iter().map(|name| name.as_ref().trim().to_owned()).collect();
        if let Some(index) = names.iter().position(|name| !is_name(name)) {
            return Err(InvalidChannels::Name(index + 1));
        }

        names.sort();
        names.dedup();
        (names.len() <= MAX_CHANNELS).then_some(Self(names)).ok_or(InvalidChannels::TooMany)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// For a member's channels, and those of an event.
    pub fn admit(&self, of_event: &Self) -> bool {
        self.is_empty() || self.0.iter().any(|name| of_event.0.contains(name))
    }
}

/// From a list with commas or spaces between its entries.
impl FromStr for Channels {
    type Err = InvalidChannels;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        Self::new(&Vec::from_iter(list.replace(',', " ").split_whitespace()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_names_channels_gets_only_events_that_share_one() {
        let admitted = |member: &str| {
            let member: Channels = member.parse().unwrap();
            ["", "eu", "EU", "us, asia"].map(|event| member.admit(&event.parse().unwrap()))
        };
        assert_eq!(admitted(""), [true; 4]);
        assert_eq!(admitted("eu,us"), [false, true, false, true]);
    }
}

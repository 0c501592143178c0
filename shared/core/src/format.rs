//! The versions of what is stored and queued. `docs/storage.md` lists them.
//!
//! Each kind of item and message is written in its newest version, and read in every one up to that.

use std::fmt;

use serde::Serialize;

/// A stack that states a lower number cannot read all that this code writes. When a kind changes,
/// this goes up, and the kind takes the new number.
pub const FORMAT_VERSION: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Room,
    MemberCount,
    Member,
    Removal,
    Ban,
    Post,
    Guard,
    Record,
    Waiting,
    Departure,
    Continuation,
    RateCounter,
    RefusedLeave,
    KeyFault,
    Job,
    DeadRecord,
    Token,
    Work,
    SeenType,
    Request,
    Link,
    Erasure,
    Tracked,
    ChannelEntry,
    HourlyCounts,
    ExternalId,
    EventType,
    PortalSettings,
    LastUse,
    WorkReport,
    Migration,
}

/// An item or a message.
pub trait Versioned {
    const KIND: Kind;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the {kind} has format version {version}, which this release cannot read")]
pub struct UnknownVersion {
    pub kind: Kind,
    pub version: u32,
}

impl Kind {
    pub fn newest(self) -> u32 {
        match self {
            Self::Room | Self::Member | Self::Removal | Self::Record | Self::Job => 3,
            Self::Post | Self::Guard | Self::Continuation | Self::Token | Self::Link | Self::Work => 3,
            _ => 1,
        }
    }

    /// This release reads every version up to its newest.
    pub fn check(self, version: u32) -> Result<(), UnknownVersion> {
        let known = (1..=self.newest()).contains(&version);
        known.then_some(()).ok_or(UnknownVersion { kind: self, version })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_up_to_the_newest_is_read_and_no_other() {
        let newest = Kind::Record.newest();
        assert!((1..=newest).all(|version| Kind::Record.check(version).is_ok()));
        assert!(Kind::Record.check(0).is_err() && Kind::Record.check(newest + 1).is_err());
        assert!(Kind::Ban.check(2).is_err(), "one kind's new version is not another's");
    }
}

//! Members.

use serde::{Deserialize, Serialize};

use crate::format::{Kind, Versioned};
use crate::health::Health;
use crate::ids::{MembershipId, PostId};
use crate::time::Timestamp;
use crate::url::ParticipantUrl;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Stored as the item's sort key, to keep members small.
    #[serde(rename = "sk")]
    pub url: ParticipantUrl,
    pub joined_at: Timestamp,
    pub membership: MembershipId,
    pub consecutive_perm_failures: u8,
    /// Raised by every reset.
    pub streak: u64,
    /// The posts behind the count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counted: Vec<PostId>,
    /// When the count last rose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Health::is_clear")]
    pub health: Health,
}

impl Versioned for Member {
    const KIND: Kind = Kind::Member;

    /// The first release would call a paused member.
    fn version(&self) -> u32 {
        if self.health.paused_since.is_some() { 2 } else { 1 }
    }
}

impl Member {
    pub fn new(url: ParticipantUrl, joined_at: Timestamp, membership: MembershipId) -> Self {
        Self {
            url,
            joined_at,
            membership,
            consecutive_perm_failures: 0,
            streak: 0,
            counted: Vec::new(),
            counted_at: None,
            health: Health::default(),
        }
    }
}

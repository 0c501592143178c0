//! Members.

use serde::{Deserialize, Serialize};

use crate::format::{Kind, Versioned};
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
    /// Its last attempt was slow, so it is kept out of the jobs of those that are not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub slow: bool,
}

impl Versioned for Member {
    const KIND: Kind = Kind::Member;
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
            slow: false,
        }
    }
}

//! Portal links, and the key in one. The key is signed and not stored, and names its link.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::constant_time::verify_slices_are_equal;

use serde::{Deserialize, Serialize};

use crate::format::{Kind, Versioned};
use crate::ids::{RoomName, TokenId, digest};
use crate::posta::keys::CryptoError;
use crate::room::Room;
use crate::secret::StackSecret;
use crate::time::Timestamp;

/// Under the base URL, and followed by the room's name.
pub const PORTAL_PATH: &str = "/api/v1/portal/";

/// Each endpoint is one more call for every event, at the sender's cost.
pub const DEFAULT_LINK_ENDPOINTS: u32 = 20;
pub const MAX_LINK_ENDPOINTS: u32 = 1_000;

/// What is stored of a link, until it expires or is ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    #[serde(rename = "sk")]
    pub id: TokenId,
    pub room: RoomName,
    /// These two are the room's, from when the link was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<u64>,
    /// The token that asked for it, and with which it ends. An operator has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<TokenId>,
    /// A visitor can add an endpoint while the room has fewer than this.
    pub max_endpoints: u32,
    /// A visitor changes nothing, and sees no secret.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    pub created_at: Timestamp,
    pub valid_until: Timestamp,
}

impl Versioned for Link {
    const KIND: Kind = Kind::Link;
}

impl Link {
    /// It is not if the room's links have all been ended since.
    pub fn is_for(&self, room: &Room) -> bool {
        self.room == room.name && self.room_id == room.id && self.generation == room.link_generation
    }
}

/// Redacted in `Debug` output.
#[derive(Clone)]
pub struct PortalKey {
    /// A key that version 2 made names a token instead.
    pub link: TokenId,
    pub expires_at: Timestamp,
    signature: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MalformedKey;

impl PortalKey {
    /// The room's date of creation keeps the key from opening a later room of that name.
    pub fn new(
        secret: &StackSecret,
        room: &Room,
        link: TokenId,
        expires_at: Timestamp,
    ) -> Result<Self, CryptoError> {
        let [created, expires] = [room.created_at, expires_at].map(|time| time.millis().to_string());
        let signature = secret.sign_portal_key(&[room.name.as_str(), &created, link.as_str(), &expires])?;
        Ok(Self { link, expires_at, signature })
    }

    /// It says nothing of the link, which may have been ended.
    pub fn opens(&self, room: &Room, secret: &StackSecret, now: Timestamp) -> bool {
        let genuine = Self::new(secret, room, self.link.clone(), self.expires_at);
        now < self.expires_at && genuine.is_ok_and(|genuine| is_same(&genuine.signature, &self.signature))
    }

    pub fn expose(&self) -> String {
        format!("{}-{}-{}", self.link, self.expires_at.millis(), self.signature)
    }

    /// What each of the portal's forms carries. Another site cannot know it, and it does not give the key away.
    pub fn form_check(&self) -> String {
        digest(["portal form", &self.signature])
    }

    /// Names the visit in the pages' paths, so that each link has a cookie of its own. It is no secret.
    pub fn visit_id(&self) -> String {
        format!("{:.12}", digest(["portal visit", &self.signature]))
    }

    pub fn accepts_form(&self, check: &str) -> bool {
        is_same(&self.form_check(), check)
    }
}

fn is_same(ours: &str, theirs: &str) -> bool {
    verify_slices_are_equal(ours.as_bytes(), theirs.as_bytes()).is_ok()
}

impl FromStr for PortalKey {
    type Err = MalformedKey;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let [link, expires, signature] = text.trim().split('-').collect::<Vec<_>>()[..] else {
            return Err(MalformedKey);
        };
        let expires_at = expires.parse().map(Timestamp::from_millis).map_err(|_| MalformedKey)?;
        Ok(Self {
            link: link.parse().map_err(|_| MalformedKey)?,
            expires_at,
            signature: signature.to_owned(),
        })
    }
}

impl fmt::Debug for PortalKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PortalKey").field("link", &self.link).finish_non_exhaustive()
    }
}

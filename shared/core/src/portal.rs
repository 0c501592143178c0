//! The key in a portal link. It is signed and not stored, and names the token on whose word it was made.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::constant_time::verify_slices_are_equal;

use crate::ids::{TokenId, digest};
use crate::posta::keys::CryptoError;
use crate::room::Room;
use crate::secret::StackSecret;
use crate::time::Timestamp;

/// Under the base URL, and followed by the room's name.
pub const PORTAL_PATH: &str = "/api/v1/portal/";

/// Redacted in `Debug` output.
#[derive(Clone)]
pub struct PortalKey {
    pub token: TokenId,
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
        token: TokenId,
        expires_at: Timestamp,
    ) -> Result<Self, CryptoError> {
        let [created, expires] = [room.created_at, expires_at].map(|time| time.millis().to_string());
        let signature = secret.sign_portal_key(&[room.name.as_str(), &created, token.as_str(), &expires])?;
        Ok(Self { token, expires_at, signature })
    }

    /// It says nothing of the token, which may have been revoked.
    pub fn opens(&self, room: &Room, secret: &StackSecret, now: Timestamp) -> bool {
        let genuine = Self::new(secret, room, self.token.clone(), self.expires_at);
        now < self.expires_at && genuine.is_ok_and(|genuine| is_same(&genuine.signature, &self.signature))
    }

    pub fn expose(&self) -> String {
        format!("{}-{}-{}", self.token, self.expires_at.millis(), self.signature)
    }

    /// What each of the portal's forms carries. Another site cannot know it, and it does not give the key away.
    pub fn form_check(&self) -> String {
        digest(["portal form", &self.signature])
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
        let [token, expires, signature] = text.trim().split('-').collect::<Vec<_>>()[..] else {
            return Err(MalformedKey);
        };
        let expires_at = expires.parse().map(Timestamp::from_millis).map_err(|_| MalformedKey)?;
        Ok(Self {
            token: token.parse().map_err(|_| MalformedKey)?,
            expires_at,
            signature: signature.to_owned(),
        })
    }
}

impl fmt::Debug for PortalKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PortalKey").field("token", &self.token).finish_non_exhaustive()
    }
}

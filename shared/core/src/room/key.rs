//! The public half of a room's signing key.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::{KeyId, RoomName};
use crate::posta::keys::{CryptoError, PublicKey};
use crate::secret::StackSecret;
use crate::time::Timestamp;

/// A new key is published this long before it signs: twice the time for which a peer may
/// cache the document that lacks it.
pub const KEY_LEAD: Duration = crate::posta::MAX_DOCUMENT_AGE.saturating_mul(2);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoomKey {
    pub id: KeyId,
    pub public_key: PublicKey,
    pub signs_from: Timestamp,
}

impl RoomKey {
    /// The random part of the id keeps a retired key from ever being derived again.
    pub fn new(
        secret: &StackSecret,
        room: &RoomName,
        signs_from: Timestamp,
        random: u32,
    ) -> Result<Self, CryptoError> {
        let id = KeyId::from(format!("{:.10}-{random:08x}", signs_from.to_string()));
        let public_key = secret.room_key(room, &id)?.public_key();
        Ok(Self { id, public_key, signs_from })
    }
}

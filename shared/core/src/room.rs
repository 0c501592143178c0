//! A room's settings and its published keys.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ban::Domain;
use crate::ids::{KeyId, RoomName};
use crate::posta::actor::{ActorDocument, ListedKey};
use crate::posta::keys::{CryptoError, PublicKey};
use crate::secret::StackSecret;
use crate::time::{DAY, Timestamp};
use crate::url::ParticipantUrl;

/// A new key is published this long before it signs: twice the time for which a peer may
/// cache the document that lacks it.
pub const KEY_LEAD: Duration = crate::posta::MAX_DOCUMENT_AGE.saturating_mul(2);

/// Jobs refer to their post, so it has to outlive their retries.
pub const MIN_KEEP: Duration = DAY;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    pub name: RoomName,
    /// The name that people see.
    pub title: String,
    pub about: String,
    pub created_at: Timestamp,
    /// How long posts are kept; for ever if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_seconds: Option<u64>,
    pub limits: RoomLimits,
    /// Oldest first.
    pub keys: Vec<RoomKey>,
    /// Banned domains whose members may not all have been removed yet. Listing them here
    /// spares every job a read of the room's bans.
    pub sweeping: Vec<Domain>,
    /// Raised by every change, so that two operators cannot undo each other's.
    pub revision: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoomLimits {
    pub max_members: u32,
    /// Posts a minute from one URL.
    pub sender_rate: u32,
    /// Posts a minute from one host.
    pub host_rate: u32,
}

impl Default for RoomLimits {
    fn default() -> Self {
        Self { max_members: 100_000, sender_rate: 60, host_rate: 600 }
    }
}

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

impl Room {
    pub fn new(name: RoomName, key: RoomKey, now: Timestamp) -> Self {
        Self {
            title: name.to_string(),
            name,
            about: String::new(),
            created_at: now,
            keep_seconds: None,
            limits: RoomLimits::default(),
            keys: vec![key],
            sweeping: Vec::new(),
            revision: 0,
        }
    }

    /// The newest key whose time has come, or else the oldest.
    pub fn signing_key(&self, now: Timestamp) -> Option<&RoomKey> {
        self.keys.iter().rfind(|key| key.signs_from <= now).or(self.keys.first())
    }

    pub fn keep(&self) -> Option<Duration> {
        self.keep_seconds.map(Duration::from_secs)
    }

    /// When a post received at this time is to be deleted.
    pub fn expiry(&self, received_at: Timestamp) -> Option<Timestamp> {
        self.keep().map(|keep| received_at + keep)
    }

    pub fn is_sweeping(&self, url: &ParticipantUrl) -> bool {
        self.sweeping.iter().any(|domain| domain.covers(url))
    }

    pub fn actor_document(&self, base: &ParticipantUrl) -> ActorDocument {
        ActorDocument {
            url: self.name.url_under(base),
            name: Some(self.title.clone()),
            about: Some(self.about.clone()).filter(|about| !about.is_empty()),
            kind: Some("room".to_owned()),
            keys: self.keys.iter().map(|key| ListedKey::new(key.id.as_str(), key.public_key)).collect(),
        }
    }
}

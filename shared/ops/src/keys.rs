//! A room's signing keys.

use postroom_core::ids::{KeyId, RoomName};
use postroom_core::limits::MAX_ACTOR_KEYS;
use postroom_core::posta::keys::PublicKey;
use postroom_core::room::{KEY_LEAD, Room, RoomKey};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ops::Ops;

#[derive(Debug, Serialize)]
pub struct KeyDetails {
    pub id: KeyId,
    /// `signing`, `pending` or `superseded`.
    pub state: &'static str,
    pub signs_from: String,
    pub public_key: PublicKey,
}

impl Ops {
    pub fn list_keys(&self, room: &Room) -> Vec<KeyDetails> {
        let now = self.now();
        let details = |key: &RoomKey| KeyDetails {
            id: key.id.clone(),
            state: match key.signs_from {
                _ if room.signing_key(now) == Some(key) => "signing",
                from if from > now => "pending",
                _ => "superseded",
            },
            signs_from: key.signs_from.to_string(),
            public_key: key.public_key,
        };
        room.keys.iter().map(details).collect()
    }

    /// Publishes a new key, which signs once members have had time to see it.
    pub async fn rotate_key(&self, room: &RoomName) -> Result<Vec<KeyDetails>> {
        let (secret, random) = (self.secret().await?, self.platform().random.u32());
        let publish = |room: &mut Room| {
            if room.keys.len() >= MAX_ACTOR_KEYS {
                return Err(Error::TooManyKeys);
            }
            room.keys.push(RoomKey::new(&secret, &room.name, self.now() + KEY_LEAD, random)?);
            Ok(())
        };
        Ok(self.list_keys(&self.change_room(room, publish).await?))
    }

    /// Stops publishing a key that does not sign.
    pub async fn retire_key(&self, room: &RoomName, key: &KeyId) -> Result<Vec<KeyDetails>> {
        let retire = |room: &mut Room| {
            if room.keys.iter().all(|listed| listed.id != *key) {
                return Err(Error::NoSuchKey { room: room.name.clone(), key: key.clone() });
            }
            if room.signing_key(self.now()).is_some_and(|signing| signing.id == *key) {
                return Err(Error::KeyInUse(key.clone()));
            }
            room.keys.retain(|listed| listed.id != *key);
            Ok(())
        };
        Ok(self.list_keys(&self.change_room(room, retire).await?))
    }
}

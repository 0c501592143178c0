//! `postroom keys`

use anyhow::{Result, ensure};
use clap::Subcommand;
use postroom_core::ids::KeyId;
use postroom_core::limits::MAX_ACTOR_KEYS;
use postroom_core::posta::keys::PublicKey;
use postroom_core::room::{KEY_LEAD, Room, RoomKey};
use postroom_core::time::Timestamp;
use serde::Serialize;

use crate::args::RoomArg;
use crate::operator::Operator;
use crate::output::Row;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Publish a new key, which starts to sign ten minutes later
    Rotate { room: RoomArg },
    /// List a room's published keys
    List { room: RoomArg },
    /// Stop publishing a key that does not sign
    Retire { room: RoomArg, key: String },
}

#[derive(Serialize)]
struct KeyRow {
    id: KeyId,
    state: &'static str,
    signs_from: String,
    public_key: PublicKey,
}

impl Row for KeyRow {
    const HEADINGS: &'static [&'static str] = &["KEY", "STATE", "SIGNS FROM", "PUBLIC KEY"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), self.state.to_owned(), self.signs_from.clone(), self.public_key.to_string()]
    }
}

impl Command {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let room = match self {
            Self::List { room } => operator.room(&room).await?,
            Self::Rotate { room } => {
                let (secret, random) = (operator.secret().await?, operator.aws.platform().random.u32());
                let publish = |room: &mut Room| {
                    ensure!(
                        room.keys.len() < MAX_ACTOR_KEYS,
                        "the room has {MAX_ACTOR_KEYS} keys; retire some first"
                    );
                    room.keys.push(RoomKey::new(&secret, &room.name, operator.now() + KEY_LEAD, random)?);
                    Ok(())
                };
                operator.change_room(&room, publish).await?
            }
            Self::Retire { room, key } => {
                operator.out.confirm(&format!("Retire the key {key} for good?"))?;
                operator.change_room(&room, |room| retire(room, key.trim(), operator.now())).await?
            }
        };
        operator.out.list(&rows(&room, operator.now()), "The room has no keys.")
    }
}

fn retire(room: &mut Room, id: &str, now: Timestamp) -> Result<()> {
    let name = &room.name;
    ensure!(
        room.keys.iter().any(|key| key.id.as_str() == id),
        "{name} has no key {id}; `postroom keys list {name}` shows its keys"
    );
    ensure!(
        room.signing_key(now).is_none_or(|signing| signing.id.as_str() != id),
        "the key {id} signs the room's posts; rotate, and retire it once the new key has taken over"
    );
    room.keys.retain(|key| key.id.as_str() != id);
    Ok(())
}

fn rows(room: &Room, now: Timestamp) -> Vec<KeyRow> {
    let row = |key: &RoomKey| KeyRow {
        id: key.id.clone(),
        state: match key.signs_from {
            _ if room.signing_key(now) == Some(key) => "signing",
            from if from > now => "pending",
            _ => "superseded",
        },
        signs_from: key.signs_from.to_string(),
        public_key: key.public_key,
    };
    room.keys.iter().map(row).collect()
}

//! `postroom keys`

use anyhow::Result;
use clap::Subcommand;
use postroom_ops::keys::KeyDetails;

use crate::args::RoomArg;
use crate::operator::{Intent, Operator};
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

impl Row for KeyDetails {
    const HEADINGS: &'static [&'static str] = &["KEY", "STATE", "SIGNS FROM", "PUBLIC KEY"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), self.state.to_owned(), self.signs_from.clone(), self.public_key.to_string()]
    }
}

impl Command {
    pub fn intent(&self) -> Intent {
        if matches!(self, Self::List { .. }) { Intent::Read } else { Intent::Write }
    }

    pub async fn run(self, operator: &Operator) -> Result<()> {
        let (Self::List { room } | Self::Rotate { room } | Self::Retire { room, .. }) = &self;
        let room = operator.room(room).await?;
        let keys = match self {
            Self::List { .. } => operator.ops.list_keys(&room),
            Self::Rotate { .. } => operator.ops.rotate_key(&room.name).await?,
            Self::Retire { key, .. } => {
                operator.out.confirm(&format!("Retire the key {key} for good?"))?;
                operator.ops.retire_key(&room.name, &key.trim().to_ascii_lowercase().into()).await?
            }
        };
        operator.out.list(&keys, "The room has no keys.")
    }
}

//! Which table a data folder's rooms are in.
//!
//! A table belongs with the secret that its keys come from, also on an engine that others share, so
//! it is named after that secret. A damaged secret would then quietly lead to a new, empty table.

use anyhow::{Result, bail};
use postroom_core::ids::digest;

use crate::data_dir::{DataDir, REMEDY};
use crate::engines::DynamoDbEngine;
use crate::function::Function;
use crate::stream_position::StreamPosition;

const PREFIX: &str = "postroom-";

/// Fails if the folder has been used with another secret, or if its table has vanished.
pub fn of_folder(dir: &DataDir, secret: &str, engine: &DynamoDbEngine) -> Result<String> {
    let name = format!("{PREFIX}{:.8}", digest([secret.trim()]));
    let last_used =
        StreamPosition::load(dir, Function::Fanout)?.and_then(|position| position.table().map(str::to_owned));
    let mut earlier = match engine.tables_found()? {
        Some(tables) if tables.is_empty() && last_used.is_some() => {
            bail!("{} is damaged: it no longer holds the folder's table; {REMEDY}", dir.database().display())
        }
        Some(tables) => tables,
        None if engine.is_embedded() => Vec::new(),
        None => Vec::from_iter(last_used),
    };
    earlier.retain(|table| is_named_after_a_secret(table));
    if !earlier.is_empty() && !earlier.contains(&name) {
        bail!(
            "{} is damaged: it is not the secret that this folder's rooms were made with; {REMEDY}",
            dir.secret().display()
        );
    }
    Ok(name)
}

fn is_named_after_a_secret(table: &str) -> bool {
    table
        .strip_prefix(PREFIX)
        .is_some_and(|rest| rest.len() == 8 && rest.bytes().all(|b| b.is_ascii_hexdigit()))
}

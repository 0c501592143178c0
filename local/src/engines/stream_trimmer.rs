//! Deletes the embedded engine's stream records once they have been handled.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rusqlite::Connection;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::stream_position::StreamPosition;

/// The engine stores a sequence number without this, and adds it in its answers.
const SEQUENCE_OFFSET: u128 = 10_u128.pow(20);

/// SQLite uses freed pages again. The file is rewritten only to give back a great many.
const SHRINK_ABOVE_PAGES: u64 = 1_000;

/// A table, and the last record that has been handled in each of its shards.
type Handled = (String, BTreeMap<String, String>);

pub struct StreamTrimmer(watch::Sender<Handled>);

impl StreamTrimmer {
    /// It works on the engine's own thread, so it never meets one of the engine's transactions.
    pub fn start(sqlite: Connection, engine: &Handle) -> Self {
        let (sender, mut handled) = watch::channel(Handled::default());
        engine.spawn(async move {
            while handled.changed().await.is_ok() {
                let latest = handled.borrow_and_update().clone();
                if let Err(error) = trim(&sqlite, &latest) {
                    tracing::warn!(error = format!("{error:#}"), "handled stream records were not deleted");
                }
            }
        });
        Self(sender)
    }

    pub fn trim_to(&self, position: &StreamPosition) {
        self.0.send_if_modified(|handled| {
            let has_moved = handled.1 != position.shards;
            if has_moved {
                *handled = (position.table().unwrap_or_default().to_owned(), position.shards.clone());
            }
            has_moved
        });
    }
}

/// The last handled record stays, because the engine numbers the next one after it.
fn trim(sqlite: &Connection, (table, shards): &Handled) -> Result<()> {
    // A deletion that a power cut undoes is simply made again.
    sqlite.pragma_update(None, "synchronous", "NORMAL")?;
    for (shard, sequence_number) in shards {
        let stored = sequence_number
            .parse::<u128>()?
            .checked_sub(SEQUENCE_OFFSET)
            .context("an unexpected sequence number")?;
        sqlite.execute(
            "DELETE FROM _stream_records
             WHERE table_name = ?1 AND shard_id = ?2 AND CAST(sequence_number AS INTEGER) < ?3",
            (table, shard, i64::try_from(stored)?),
        )?;
    }
    let pages = |pragma| sqlite.pragma_query_value(None, pragma, |row| row.get::<_, u64>(0));
    if pages("freelist_count")? > SHRINK_ABOVE_PAGES.max(pages("page_count")? / 2) {
        sqlite.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")?;
    }
    Ok(())
}

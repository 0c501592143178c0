//! The DynamoDB engine.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, anyhow};
use dynoxide::Database;

use tokio_util::sync::{CancellationToken, DropGuard};

use super::dynamodb_front::DynamoDbFront;
use super::log_sync::LogSync;
use super::stream_trimmer::StreamTrimmer;
use crate::data_dir::{DataDir, REMEDY};
use crate::http_server::Listener;
use crate::stream_position::StreamPosition;

static DATABASES: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug, Clone)]
pub enum DynamoDb {
    InMemory,
    /// In the data folder.
    OnDisk,
    /// Someone else's engine.
    At(String),
}

pub struct DynamoDbEngine {
    pub endpoint: String,
    embedded: Option<Embedded>,
}

struct Embedded {
    database: Database,
    /// Whether its file was there before this run.
    was_on_disk: bool,
    /// Only for a file, which would otherwise grow for ever.
    trimmer: Option<StreamTrimmer>,
    _stop: DropGuard,
}

impl DynamoDbEngine {
    pub fn start(kind: DynamoDb, dir: &DataDir) -> Result<Self> {
        let (path, is_on_disk) = match kind {
            DynamoDb::At(endpoint) => return Ok(Self { endpoint, embedded: None }),
            // Named, so that a second connection can reach it.
            DynamoDb::InMemory => {
                (format!("file:/{}?vfs=memdb", DATABASES.fetch_add(1, Ordering::Relaxed)), false)
            }
            DynamoDb::OnDisk => (dir.database().display().to_string(), true),
        };
        let was_on_disk = is_on_disk && dir.database().exists();
        let (database, sqlite) = open(&path).map_err(|error| {
            // For a damaged file, the engine's own message would be about encryption.
            tracing::debug!(%error, "the engine refused the file");
            anyhow!("{path} cannot be opened as postroom's table; {REMEDY}")
        })?;
        // The engine blocks while SQLite works, so it gets a thread of its own.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let trimmer = is_on_disk.then(|| StreamTrimmer::start(sqlite, runtime.handle()));
        let log = is_on_disk.then(|| take_over_syncing(&database, &path)).transpose()?;
        let front = Arc::new(DynamoDbFront::new(database.clone(), log));
        let answer = move |request| {
            let front = front.clone();
            async move { front.answer(request).await }
        };
        let (endpoint, server) = {
            let _on_its_thread = runtime.enter();
            let listener = Listener::bind(0)?;
            let endpoint = format!("http://127.0.0.1:{}", listener.port);
            (endpoint, listener.serve(None, answer))
        };
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        std::thread::Builder::new().name("dynamodb".to_owned()).spawn(move || {
            runtime.block_on(stopped.cancelled());
            drop(server);
        })?;
        Ok(Self {
            endpoint,
            embedded: Some(Embedded { database, was_on_disk, trimmer, _stop: stop.drop_guard() }),
        })
    }

    pub fn is_embedded(&self) -> bool {
        self.embedded.is_some()
    }

    /// The tables in the data folder's file, if there was such a file.
    pub fn tables_found(&self) -> Result<Option<Vec<String>>> {
        let list = |embedded: &Embedded| Ok(embedded.database.list_tables(Default::default())?.table_names);
        self.embedded.as_ref().filter(|embedded| embedded.was_on_disk).map(list).transpose()
    }

    /// The embedded engine deletes expired items only when it is asked to.
    pub fn delete_expired(&self) -> Result<()> {
        if let Some(embedded) = &self.embedded {
            embedded.database.sweep_ttl()?;
        }
        Ok(())
    }

    /// Nor does it delete stream records, as DynamoDB does after a day.
    pub fn trim_stream(&self, handled: &StreamPosition) {
        if let Some(trimmer) = self.embedded.as_ref().and_then(|embedded| embedded.trimmer.as_ref()) {
            trimmer.trim_to(handled);
        }
    }
}

/// The engine scans its whole stream for every write and every read of it, which makes a
/// big room quadratic. Two indexes mend that.
fn open(path: &str) -> Result<(Database, rusqlite::Connection)> {
    let (database, sqlite) = (Database::new(path)?, rusqlite::Connection::open(path)?);
    sqlite.execute_batch(
        "CREATE INDEX IF NOT EXISTS stream_end ON _stream_records (table_name, CAST(sequence_number AS INTEGER));
         CREATE INDEX IF NOT EXISTS stream_order ON _stream_records (table_name, shard_id, CAST(sequence_number AS INTEGER));",
    )?;
    Ok((database, sqlite))
}

fn take_over_syncing(database: &Database, path: &str) -> Result<LogSync> {
    let log = File::open(format!("{path}-wal")).with_context(|| format!("cannot open the log of {path}"))?;
    // This is the engine's only way to `synchronous = NORMAL`, under which SQLite syncs at checkpoints alone.
    database.disable_bulk_loading()?;
    Ok(LogSync::new(log))
}

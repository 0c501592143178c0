//! Makes the engine's writes durable, many at a time.
//!
//! SQLite would sync its write-ahead log in each commit, while the engine's one thread waits. Here a
//! commit only writes the log, and its answer waits for a sync that all commits so far share.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Mutex;

pub struct LogSync {
    log: Arc<File>,
    commits: AtomicU64,
    /// How many of them are on the disk.
    synced: Mutex<u64>,
}

impl LogSync {
    pub fn new(log: File) -> Self {
        Self { log: log.into(), commits: AtomicU64::new(0), synced: Mutex::new(0) }
    }

    pub fn note_commit(&self) {
        self.commits.fetch_add(1, Ordering::SeqCst);
    }

    /// Returns once every commit so far is on the disk.
    pub async fn wait(&self) -> io::Result<()> {
        let needed = self.commits.load(Ordering::SeqCst);
        let mut synced = self.synced.lock().await;
        if *synced >= needed {
            return Ok(());
        }

        let covered = self.commits.load(Ordering::SeqCst);
        let log = self.log.clone();
        tokio::task::spawn_blocking(move || log.sync_data()).await??;
        *synced = covered;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;

    use super::*;

    /// A pipe cannot be synced, so an error shows that it was tried.
    #[tokio::test]
    async fn a_commit_is_not_reported_until_the_log_has_been_synced() {
        let (_reader, writer) = io::pipe().unwrap();
        let sync = LogSync::new(OwnedFd::from(writer).into());
        assert!(sync.wait().await.is_ok());

        sync.note_commit();
        assert!(sync.wait().await.is_err());
        assert!(sync.wait().await.is_err());
    }
}

//! Keeps the in-memory queues' messages on disk, one file each, from before a send is
//! answered until the message is deleted. A killed stack then loses none.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use postroom_core::ids::digest;
use serde::{Deserialize, Serialize};

use crate::data_dir::{json_files, read_versioned, write_versioned};

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub queue: String,
    pub body: String,
}

#[derive(Debug)]
pub struct Journal {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// A job that is not yet due is sent again before its first copy is deleted.
    copies: HashMap<PathBuf, usize>,
    by_receipt: HashMap<String, PathBuf>,
}

impl Journal {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, state: Mutex::default() }
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let read = |path: &PathBuf| {
            read_versioned(path, VERSION).with_context(|| {
                format!("{} cannot be used; delete it to go on without that job", path.display())
            })
        };
        json_files(&self.folder)?.iter().filter_map(|path| read(path).transpose()).collect()
    }

    pub fn sent(&self, queue: &str, body: &str) -> Result<()> {
        let (path, mut state) = (self.path_of(body), self.state.lock());
        write_versioned(&path, VERSION, &Entry { queue: queue.to_owned(), body: body.to_owned() })?;
        *state.copies.entry(path).or_default() += 1;
        Ok(())
    }

    pub fn received(&self, receipt: &str, body: &str) {
        self.state.lock().by_receipt.insert(receipt.to_owned(), self.path_of(body));
    }

    pub fn deleted(&self, receipt: &str) -> Result<()> {
        let mut state = self.state.lock();
        let Some(path) = state.by_receipt.remove(receipt) else { return Ok(()) };
        match state.copies.remove(&path) {
            Some(1) => {
                std::fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?
            }
            Some(copies) => drop(state.copies.insert(path, copies - 1)),
            None => {}
        }
        Ok(())
    }

    fn path_of(&self, body: &str) -> PathBuf {
        self.folder.join(format!("{}.json", digest([body])))
    }
}

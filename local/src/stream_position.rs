//! How far the table's stream has been handled, as kept in the data folder.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::data_dir::{DataDir, read_versioned, write_versioned};

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct StreamPosition {
    /// The stream's ARN.
    pub stream: String,
    /// The last sequence number that has been handled in each shard.
    pub shards: BTreeMap<String, String>,
}

impl StreamPosition {
    pub fn load(dir: &DataDir) -> Result<Option<Self>> {
        let path = dir.stream_position();
        read_versioned(&path, VERSION).with_context(|| {
            format!(
                "{} cannot be used; delete it, and the stream is read again from its start",
                path.display()
            )
        })
    }

    pub fn save(&self, dir: &DataDir) -> Result<()> {
        write_versioned(&dir.stream_position(), VERSION, self)
    }

    pub fn table(&self) -> Option<&str> {
        self.stream.split('/').nth(1)
    }
}

//! How far the table's stream has been handled, as kept in the data folder.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::data_dir::{DataDir, read_versioned, write_versioned};
use crate::function::Function;

const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StreamPosition {
    /// The stream's ARN.
    pub stream: String,
    /// The last sequence number that has been handled in each shard.
    pub shards: BTreeMap<String, String>,
}

impl StreamPosition {
    pub fn load(dir: &DataDir, reader: Function) -> Result<Option<Self>> {
        let path = dir.stream_position(reader);
        read_versioned(&path, VERSION).with_context(|| {
            format!(
                "{} cannot be used; delete it, and the stream is read again from its start",
                path.display()
            )
        })
    }

    pub fn save(&self, dir: &DataDir, reader: Function) -> Result<()> {
        write_versioned(&dir.stream_position(reader), VERSION, self)
    }

    /// How far both have come.
    pub fn common_with(&self, other: &Self) -> Self {
        let earlier = |(shard, ours): (&String, &String)| {
            let first =
                [ours, other.shards.get(shard)?].into_iter().min_by_key(|number| (number.len(), *number))?;
            Some((shard.clone(), first.clone()))
        };
        Self { stream: self.stream.clone(), shards: self.shards.iter().filter_map(earlier).collect() }
    }

    pub fn table(&self) -> Option<&str> {
        self.stream.split('/').nth(1)
    }
}

//! What jobs read before they start, and the records that they leave.

use std::collections::{BTreeMap, BTreeSet};

use postroom_core::delivery::job::Job;
use postroom_core::delivery::record::JobRecord;
use postroom_core::format::Versioned;
use postroom_core::ids::{PostId, RoomName};
use postroom_core::limits::HISTORY;
use postroom_core::post::{Post, PostKind};
use postroom_core::room::Room;
use serde::de::DeserializeOwned;

use super::item::{self, Item};
use super::keys::ItemKey;
use super::read::{Query, SortKeys};
use super::write::{ABSENT, Condition};
use super::{Table, keys};
use crate::error::StoreError;

/// The rooms, posts and records of a batch of jobs. Each is decoded when it is asked for,
/// so that an unreadable one fails only the jobs that need it.
#[derive(Debug)]
pub struct JobItems(BTreeMap<ItemKey, Item>);

impl JobItems {
    pub fn room(&self, job: &Job) -> Result<Option<Room>, StoreError> {
        self.decode(&keys::room(&job.post.room))
    }

    pub fn post(&self, job: &Job) -> Result<Option<Post>, StoreError> {
        self.decode(&keys::post(&job.post, PostKind::Text))
    }

    pub fn record(&self, job: &Job) -> Result<Option<JobRecord>, StoreError> {
        self.decode(&keys::record(&job.post, &job.id))
    }

    fn decode<T: DeserializeOwned + Versioned>(&self, key: &ItemKey) -> Result<Option<T>, StoreError> {
        self.0.get(key).cloned().map(item::decode).transpose()
    }
}

impl Table {
    /// One request for a whole batch, whose jobs mostly share their room and their post.
    pub async fn job_items(&self, jobs: &[&Job]) -> Result<JobItems, StoreError> {
        let keys_of = |job: &Job| {
            [
                keys::room(&job.post.room),
                keys::post(&job.post, PostKind::Text),
                keys::record(&job.post, &job.id),
            ]
        };
        let wanted = Vec::from_iter(jobs.iter().copied().flat_map(keys_of).collect::<BTreeSet<_>>());
        let items = self.get_items(&wanted).await?;
        Ok(JobItems(items.into_iter().map(|item| (item::key_of(&item), item)).collect()))
    }

    /// Stores `record` unless the job has one, and returns the one that stands.
    pub async fn put_record_once(&self, job: &Job, record: JobRecord) -> Result<JobRecord, StoreError> {
        let key = keys::record(&job.post, &job.id);
        let item = self.encode(key.clone(), &record, Some(record.finished_at + HISTORY))?;
        if self.put(item, Condition::new(ABSENT)).await? {
            return Ok(record);
        }
        Ok(self.get(key).await?.unwrap_or(record))
    }

    /// Oldest first.
    pub async fn records(&self, room: &RoomName, post: &PostId) -> Result<Vec<JobRecord>, StoreError> {
        let sort_keys = SortKeys::StartingWith(keys::RECORD_PREFIX.to_owned());
        let query = Query { sort_keys, ..Query::of(keys::about_post(room, post)) };
        let mut records: Vec<JobRecord> = self.all(query).await?;
        records.sort_by_key(|record| (record.finished_at, record.attempt));
        Ok(records)
    }
}

//! What jobs read before they start, and the records that they leave.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use postroom_core::delivery::job::Job;
use postroom_core::delivery::outcome::Outcome;
use postroom_core::delivery::record::JobRecord;
use postroom_core::format::Versioned;
use postroom_core::ids::{PostId, RoomName};
use postroom_core::limits::{HISTORY, JOB_MEMBERS};
use postroom_core::post::{Post, PostKind, PostRef};
use postroom_core::room::Room;
use postroom_core::url::ParticipantUrl;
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
        self.decode(&keys::record(job))
    }

    fn decode<T: DeserializeOwned + Versioned>(&self, key: &ItemKey) -> Result<Option<T>, StoreError> {
        self.0.get(key).cloned().map(item::decode).transpose()
    }
}

impl Table {
    /// One request for a whole batch, whose jobs mostly share their room and their post.
    pub async fn job_items(&self, jobs: &[&Job]) -> Result<JobItems, StoreError> {
        let keys_of = |job: &Job| {
            [keys::room(&job.post.room), keys::post(&job.post, PostKind::Text), keys::record(job)]
        };
        let wanted = Vec::from_iter(jobs.iter().copied().flat_map(keys_of).collect::<BTreeSet<_>>());
        let items = self.get_items(&wanted).await?;
        Ok(JobItems(items.into_iter().map(|item| (item::key_of(&item), item)).collect()))
    }

    /// The texts among `posts` that are still kept, in the same order.
    pub async fn texts(&self, posts: &[&PostRef]) -> Result<Vec<Option<Post>>, StoreError> {
        let keys: Vec<ItemKey> = posts.iter().map(|post| keys::post(post, PostKind::Text)).collect();
        let items = JobItems(
            self.get_items(&keys).await?.into_iter().map(|item| (item::key_of(&item), item)).collect(),
        );
        keys.iter().map(|key| items.decode(key)).collect()
    }

    /// Stores `record` unless the job has one, and returns the one that stands.
    pub async fn put_record_once(&self, job: &Job, record: JobRecord) -> Result<JobRecord, StoreError> {
        let key = keys::record(job);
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
        records.sort_by_key(in_order);
        Ok(records)
    }

    /// The records of `post` that name `url`, oldest first. The cost does not grow with the room.
    pub async fn records_naming(
        &self,
        post: &PostRef,
        url: &ParticipantUrl,
    ) -> Result<Vec<JobRecord>, StoreError> {
        let between = |first: &str, last: &str| Query {
            sort_keys: SortKeys::Between(
                format!("{}{first}", keys::RECORD_PREFIX),
                format!("{}{last}", keys::RECORD_PREFIX),
            ),
            ..Query::of(keys::about_post(&post.room, &post.id))
        };
        // The first release's keys hold only the job's id, in hexadecimal.
        let mut records: Vec<JobRecord> = self.all(between("0", "g")).await?;
        let mut pages = self.pages::<JobRecord>(Query { limit: Some(4), ..between(url.as_str(), "i") });
        let mut later_members = BTreeSet::new();
        // No job reaches across more members than it can hold. Twice that allows for members that came and went.
        while later_members.len() <= 2 * JOB_MEMBERS
            && let Some(page) = pages.try_next().await?
        {
            let named = page.iter().flat_map(JobRecord::outcomes).map(|(named, _)| named);
            later_members.extend(named.filter(|named| *named > url).cloned());
            records.extend(page);
        }
        records.retain(|record| record.outcomes().any(|(named, _)| named == url));
        records.sort_by_key(in_order);
        Ok(records)
    }
}

/// Within one millisecond, the record that held a post comes before that of its call.
fn in_order(record: &JobRecord) -> impl Ord + use<> {
    (
        record.finished_at,
        record.attempt,
        !record.undelivered.values().any(|outcome| *outcome == Outcome::Held),
    )
}

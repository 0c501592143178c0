//! Notes the types of a room's events in the table, with a read for each at most every ten minutes.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use futures::future::join_all;
use lru::LruCache;
use parking_lot::Mutex;
use postroom_core::delivery::audience::Audience;
use postroom_core::event_type::EventType;
use postroom_core::ids::RoomName;
use postroom_core::time::{MINUTE, Timestamp};
use postroom_runtime::logs::Causes;
use postroom_store::Table;

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(20_000).expect("not zero");

/// When this instance last saw to each.
#[derive(Debug)]
pub struct SeenTypes(Mutex<LruCache<(RoomName, EventType), Timestamp>>);

impl Default for SeenTypes {
    fn default() -> Self {
        Self(LruCache::sparse(REMEMBERED).into())
    }
}

impl SeenTypes {
    /// No post depends on it, so it gets one try. The next event of the type brings another.
    pub async fn note(&self, audiences: Vec<&Audience>, table: &Table) {
        let mut due = BTreeMap::new();
        for Audience { post, event_type, .. } in audiences {
            let Some(key) = event_type.clone().map(|event_type| (post.room.clone(), event_type)) else {
                continue;
            };
            if self.0.lock().get(&key).is_none_or(|&at| post.received_at.since(at) >= 10 * MINUTE) {
                due.insert(key, post.received_at);
            }
        }
        let table = &table.without_retries();
        let note = |(key, at): ((RoomName, EventType), Timestamp)| async move {
            match table.note_type(&key.0, &key.1).await {
                Ok(()) => drop(self.0.lock().put(key, at)),
                Err(error) => {
                    tracing::warn!(room = %key.0, error = %Causes(&error), "the event's type was not noted")
                }
            }
        };
        join_all(due.into_iter().map(note)).await;
    }
}

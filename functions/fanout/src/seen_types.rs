//! Notes the types of a room's events in the table, with a read for each at most every ten minutes.

use std::num::NonZeroUsize;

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
    pub async fn note(&self, audience: &Audience, table: &Table) {
        let Audience { post, event_type: Some(event_type), .. } = audience else { return };
        let key = (post.room.clone(), event_type.clone());
        if self.0.lock().get(&key).is_some_and(|&at| post.received_at.since(at) < 10 * MINUTE) {
            return;
        }
        match table.without_retries().note_type(&post.room, event_type).await {
            Ok(()) => drop(self.0.lock().put(key, post.received_at)),
            Err(error) => {
                tracing::warn!(room = %post.room, error = %Causes(&error), "the event's type was not noted")
            }
        }
    }
}

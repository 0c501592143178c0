//! Rooms, served from memory. Every member fetches the actor document on receiving a post,
//! and none of those fetches should cost a read.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use postroom_core::ids::{RoomName, digest};
use postroom_core::room::{ROOM_FRESH_FOR, Room, RoomRef};
use postroom_core::task::ROOM_CHANGE_DELAY;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::clock::Clock;
use postroom_runtime::logs::Causes;
use postroom_store::{StoreError, Table, TextCursor};

use crate::texts::{TEXTS_PER_PAGE, Texts};

/// While the store fails, a room this old is still served: a member that cannot get our key
/// answers 401. With the members' own caches, this stays within a new key's lead.
const USABLE_FOR: Duration = Duration::from_mins(5);

const CACHED_ROOMS: NonZeroUsize = NonZeroUsize::new(1_024).expect("not zero");

const CACHED_NAMES: NonZeroUsize = NonZeroUsize::new(16_384).expect("not zero");

/// Holds only rooms that exist, so strangers cannot make it grow.
pub struct RoomCache {
    base_url: ParticipantUrl,
    clock: Arc<dyn Clock>,
    rooms: Mutex<LruCache<RoomName, Arc<ServedRoom>>>,
    /// The rooms that these were last seen to name exactly.
    names: Mutex<LruCache<RoomRef, RoomName>>,
}

pub struct ServedRoom {
    pub document: String,
    pub etag: String,
    pub room: Room,
    pub url: ParticipantUrl,
    /// When the read began.
    pub read_at: Timestamp,
    checked_at: Mutex<Timestamp>,
    costly_texts: Mutex<Option<Arc<Texts>>>,
}

impl RoomCache {
    pub fn new(base_url: ParticipantUrl, clock: Arc<dyn Clock>) -> Self {
        Self {
            base_url,
            clock,
            rooms: LruCache::sparse(CACHED_ROOMS).into(),
            names: LruCache::sparse(CACHED_NAMES).into(),
        }
    }

    pub async fn get(&self, name: &RoomName, table: &Table) -> Result<Option<Arc<ServedRoom>>, StoreError> {
        let now = self.clock.now();
        let cached =
            self.rooms.lock().get(name).filter(|served| now.since(served.read_at) < USABLE_FOR).cloned();
        let room = match cached {
            None => table.room(name).await?,
            Some(served) if now.since(*served.checked_at.lock()) < ROOM_FRESH_FOR => return Ok(Some(served)),
            Some(served) => match table.without_retries().room(name).await {
                Ok(room) => room,
                Err(error) => {
                    tracing::warn!(room = %name, error = %Causes(&error), "serving the room as it was last read");
                    *served.checked_at.lock() = self.clock.now();
                    return Ok(Some(served));
                }
            },
        };
        if room.is_none() {
            self.rooms.lock().pop(name);
        }
        Ok(room.map(|room| self.keep(room, now)))
    }

    /// A copy that is fresh enough to store a post by, since a change of the room waits longer than this for such posts.
    pub async fn get_for_storing(
        &self,
        name: &RoomName,
        table: &Table,
    ) -> Result<Option<Arc<ServedRoom>>, StoreError> {
        let now = self.clock.now();
        let cached = self
            .rooms
            .lock()
            .get(name)
            .filter(|served| now.since(served.read_at) < ROOM_CHANGE_DELAY / 2)
            .cloned();
        match cached {
            Some(served) => Ok(Some(served)),
            None => Ok(table.room(name).await?.map(|room| self.keep(room, now))),
        }
    }

    /// The same by a name or an external id.
    pub async fn find_for_storing(
        &self,
        typed: &RoomRef,
        table: &Table,
    ) -> Result<Option<Arc<ServedRoom>>, StoreError> {
        let likely = self.names.lock().get(typed).cloned().or_else(|| typed.as_exact_name());
        if let Some(name) = likely
            && let Some(served) = self.get_for_storing(&name, table).await?
            && typed.names_exactly(&served.room)
        {
            return Ok(Some(served));
        }

        let now = self.clock.now();
        let Some(room) = table.find_room(typed).await?.filter(|room| room.deleted_at.is_none()) else {
            return Ok(None);
        };
        if typed.names_exactly(&room) {
            self.names.lock().put(typed.clone(), room.name.clone());
        }
        Ok(Some(self.keep(room, now)))
    }

    pub fn forget_texts(&self, name: &RoomName) {
        if let Some(served) = self.rooms.lock().peek(name) {
            *served.costly_texts.lock() = None;
        }
    }

    pub fn keep(&self, room: Room, read_at: Timestamp) -> Arc<ServedRoom> {
        let document = room.actor_document(&self.base_url).to_json();
        let served = Arc::new(ServedRoom {
            etag: format!("\"{}\"", digest([&document])),
            document,
            url: room.name.url_under(&self.base_url),
            read_at,
            checked_at: self.clock.now().into(),
            costly_texts: Mutex::default(),
            room,
        });
        let mut rooms = self.rooms.lock();
        while rooms.peek_lru().is_some_and(|(_, other)| served.read_at.since(other.read_at) >= USABLE_FOR) {
            rooms.pop_lru();
        }
        rooms.put(served.room.name.clone(), served.clone());
        served
    }
}

impl ServedRoom {
    /// The latest ones are kept for as long as this copy of the room is, if they were costly to read.
    pub async fn texts(
        &self,
        before: Option<TextCursor>,
        limit: usize,
        table: &Table,
    ) -> Result<Arc<Texts>, StoreError> {
        let is_latest = before.is_none() && limit == TEXTS_PER_PAGE;
        if let Some(texts) = self.costly_texts.lock().clone().filter(|_| is_latest) {
            return Ok(texts);
        }
        let texts = Arc::new(Texts::read(&self.room, before, limit, table).await?);
        if is_latest && texts.was_costly {
            *self.costly_texts.lock() = Some(texts.clone());
        }
        Ok(texts)
    }
}

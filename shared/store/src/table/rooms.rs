//! Rooms, and what is known of the health of their keys.

use postroom_core::ids::RoomName;
use postroom_core::room::Room;
use postroom_core::time::{DAY, Timestamp};
use serde::{Deserialize, Serialize};

use super::item::{self, number};
use super::members::MemberCount;
use super::read::Query;
use super::write::{ABSENT, Action, Condition};
use super::{MAX_RACES, Table, keys};
use crate::error::StoreError;

#[derive(Serialize, Deserialize)]
struct KeyFault {
    seen_at: Timestamp,
}

impl Table {
    pub async fn room(&self, name: &RoomName) -> Result<Option<Room>, StoreError> {
        self.get(keys::room(name)).await
    }

    pub async fn rooms(&self) -> Result<Vec<Room>, StoreError> {
        self.all(Query::of(keys::ROOMS)).await
    }

    /// One small read, without retries, to open the connection during a function's init, when
    /// Lambda gives it a whole CPU. A failure is left for the first invocation to meet.
    pub async fn warm_up(&self) -> Vec<Room> {
        let query = Query { limit: Some(16), ..Query::of(keys::ROOMS) };
        self.without_retries().page(&query, None).await.map(|page| page.items).unwrap_or_default()
    }

    /// Whether the name was free.
    pub async fn create_room(&self, room: &Room) -> Result<bool, StoreError> {
        self.commit(vec![
            Action::Put(item::encode(keys::room(&room.name), room, None)?, Condition::new(ABSENT)),
            Action::Put(
                item::encode(keys::member_count(&room.name), &MemberCount { members: 0 }, None)?,
                Condition::none(),
            ),
        ])
        .await
    }

    /// Applies `change` to the room as it is now, and returns the result; `None` if there is no such room.
    pub async fn change_room<E: From<StoreError>>(
        &self,
        name: &RoomName,
        change: impl Fn(&mut Room) -> Result<(), E>,
    ) -> Result<Option<Room>, E> {
        self.change_room_with(name, &[], change).await
    }

    pub(super) async fn change_room_with<E: From<StoreError>>(
        &self,
        name: &RoomName,
        also: &[Action],
        change: impl Fn(&mut Room) -> Result<(), E>,
    ) -> Result<Option<Room>, E> {
        for _ in 0..MAX_RACES {
            let Some(mut room) = self.room(name).await? else { return Ok(None) };
            let unchanged = Condition::new("#revision = :read").bind(":read", number(room.revision));
            change(&mut room)?;
            room.revision += 1;
            let put = Action::Put(item::encode(keys::room(name), &room, None)?, unchanged);
            if self.commit([&[put], also].concat()).await? {
                return Ok(Some(room));
            }
        }
        Err(StoreError::Contended("changing the room").into())
    }

    /// Tells every instance that the room's URL did not serve its signing key just now.
    pub async fn record_key_fault(&self, room: &RoomName) -> Result<(), StoreError> {
        let now = self.now();
        let item = item::encode(keys::key_fault(room), &KeyFault { seen_at: now }, Some(now + DAY))?;
        self.put(item, Condition::none()).await.map(drop)
    }

    pub async fn last_key_fault(&self, room: &RoomName) -> Result<Option<Timestamp>, StoreError> {
        Ok(self.get::<KeyFault>(keys::key_fault(room)).await?.map(|fault| fault.seen_at))
    }
}

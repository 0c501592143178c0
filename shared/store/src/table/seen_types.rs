//! The types of a room's events, so that the portal can offer them without reading the events.

use std::time::Duration;

use postroom_core::event_type::EventType;
use postroom_core::format::{Kind, Versioned};
use postroom_core::ids::RoomName;
use postroom_core::time::DAY;
use serde::{Deserialize, Serialize};

use super::item::{self, Item};
use super::keys::ItemKey;
use super::read::{Page, Query, SortKeys};
use super::write::Condition;
use super::{Table, keys};
use crate::error::StoreError;

const KEPT_FOR: Duration = DAY.saturating_mul(90);

/// A write costs five reads, so an item is written again only when it has less time left than this.
const RENEWED_AT: Duration = DAY.saturating_mul(60);

#[derive(Serialize, Deserialize)]
struct SeenType {
    #[serde(rename = "sk")]
    event_type: EventType,
}

impl Versioned for SeenType {
    const KIND: Kind = Kind::SeenType;
}

impl Table {
    pub async fn note_type(&self, room: &RoomName, event_type: &EventType) -> Result<(), StoreError> {
        let key = ItemKey { pk: keys::seen_types(room), sk: event_type.to_string() };
        let is_fresh = self
            .query_one(key.clone())
            .await?
            .is_some_and(|item| item::is_live(&item, self.now() + RENEWED_AT));
        if is_fresh
            || self.query_one(keys::room(room)).await?.is_none_or(|room| room.contains_key("deleted_at"))
        {
            return Ok(());
        }
        let item =
            self.encode(key, &SeenType { event_type: event_type.clone() }, Some(self.now() + KEPT_FOR))?;
        self.put(item, Condition::none()).await.map(drop)
    }

    /// In the order of the alphabet.
    pub async fn seen_types(&self, room: &RoomName, limit: usize) -> Result<Page<EventType>, StoreError> {
        let query = Query { limit: Some(limit), ..Query::of(keys::seen_types(room)) };
        Ok(self.page::<SeenType>(&query, None).await?.map(|seen| seen.event_type))
    }

    /// Fanout's role allows queries, and no other reads.
    async fn query_one(&self, ItemKey { pk, sk }: ItemKey) -> Result<Option<Item>, StoreError> {
        let query = Query { sort_keys: SortKeys::Between(sk.clone(), sk), ..Query::of(pk) };
        Ok(self.page_of_items(&query, None).await?.items.pop())
    }
}

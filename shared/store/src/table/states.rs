//! The members and rooms of the whole stack that are not simply active, from the index.
//!
//! A member's health and its count are written apart, and neither write knows the other. So each leaves its own
//! partition of the index in the item, as `health_list` or `count_list`, and takes the other's when it is cleared.

use std::collections::BTreeMap;

use postroom_core::delivery::removal::Removal;
use postroom_core::ids::RoomName;
use postroom_core::member::Member;
use postroom_core::member_key::MemberKey;
use postroom_core::member_state::State;
use postroom_core::room::Room;
use serde::de::DeserializeOwned;

use super::index::{self, IndexQuery};
use super::item::{self, Item, string};
use super::keys::ItemKey;
use super::read::Page;
use super::write::Condition;
use super::{Table, keys};
use crate::error::StoreError;

pub(super) const SET_HEALTH: &str = "#health_list = :list, #ipk = :list, #isk = :isk";
pub(super) const SET_COUNT: &str =
    "#count_list = :list, #ipk = if_not_exists(#health_list, :list), #isk = :isk";

/// These two go with removing their own attribute.
pub(super) const CLEAR_HEALTH: &str = "#ipk = if_not_exists(#count_list, :list), #isk = :isk";
pub(super) const CLEAR_COUNT: &str = "#ipk = if_not_exists(#health_list, :list), #isk = :isk";

/// Gives any of those four its values.
pub(super) fn bind(condition: Condition, room: &RoomName, member: &MemberKey, state: State) -> Condition {
    condition
        .bind(":list", string(index::members_in(state)))
        .bind(":isk", string(index::member_sort_key(room, member)))
}

/// For a new member's item.
pub(super) fn enter_member(item: &mut Item, room: &RoomName, member: &Member) {
    if !member.health.is_clear() {
        let list = index::members_in(member.health.state());
        item.insert("health_list".to_owned(), string(&list));
        index::enter(item, list, index::member_sort_key(room, &member.key));
    }
}

pub(super) fn place_room(item: &mut Item, room: &Room) {
    item.remove(index::PARTITION);
    item.remove(index::SORT);
    if room.paused_since.is_some() || !room.unfinished_tasks().is_empty() {
        index::enter(item, index::UNSETTLED_ROOMS.to_owned(), room.name.to_string());
    }
}

impl Table {
    /// In order of room. Whoever shows them must read them, and go by what their items say.
    pub async fn listed_as(
        &self,
        state: State,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<(RoomName, MemberKey)>, StoreError> {
        let Page { items, next } =
            self.index_page(&IndexQuery::after(index::members_in(state), after, limit)).await?;
        let read = |sort_key: &String| {
            let (room, member) = sort_key.split_once(' ')?;
            Some((room.parse().ok()?, member.to_owned().into()))
        };
        Ok(Page { items: items.iter().filter_map(read).collect(), next })
    }

    /// The first `limit` rooms that are paused or have a task unfinished.
    pub async fn unsettled_rooms(&self, limit: usize) -> Result<Vec<RoomName>, StoreError> {
        let page =
            self.index_page(&IndexQuery::after(index::UNSETTLED_ROOMS.to_owned(), None, limit)).await?;
        Ok(page.items.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// With those whose deletion is unfinished.
    pub async fn rooms_named(
        &self,
        names: impl IntoIterator<Item = &RoomName>,
    ) -> Result<BTreeMap<RoomName, Room>, StoreError> {
        let wanted = names.into_iter().map(|name| (keys::room(name), name.clone()));
        self.get_by(wanted.collect()).await
    }

    pub async fn members_of_rooms(
        &self,
        wanted: impl IntoIterator<Item = &(RoomName, MemberKey)>,
    ) -> Result<BTreeMap<(RoomName, MemberKey), Member>, StoreError> {
        let wanted = wanted.into_iter().map(|named| (keys::member(&named.0, &named.1), named.clone()));
        self.get_by(wanted.collect()).await
    }

    pub async fn removals_of_rooms(
        &self,
        wanted: impl IntoIterator<Item = &(RoomName, MemberKey)>,
    ) -> Result<BTreeMap<(RoomName, MemberKey), Removal>, StoreError> {
        let wanted = wanted.into_iter().map(|named| (keys::removal(&named.0, &named.1), named.clone()));
        self.get_by(wanted.collect()).await
    }

    /// Those that exist and can be read, each under the name that `wanted` has for it.
    async fn get_by<K: Ord, T: DeserializeOwned + postroom_core::format::Versioned>(
        &self,
        mut wanted: BTreeMap<ItemKey, K>,
    ) -> Result<BTreeMap<K, T>, StoreError> {
        let mut found = BTreeMap::new();
        for stored in self.get_items(&Vec::from_iter(wanted.keys().cloned())).await? {
            found.extend(wanted.remove(&item::key_of(&stored)).zip(self.decode_or_report(stored)?));
        }
        Ok(found)
    }
}

//! Adding what versions 1 and 2 stored to the index. Each of these writes can be repeated.

use futures::future::try_join_all;
use postroom_core::delivery::record::JobRecord;
use postroom_core::delivery::removal::Removal;
use postroom_core::format::{Kind, Versioned};
use postroom_core::ids::RoomName;
use postroom_core::member::Member;
use postroom_core::member_state::State;
use postroom_core::post::{PostKind, PostRef};
use postroom_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::health::same_health;
use super::index::{self, IndexQuery};
use super::item::{self, Item, number, string};
use super::keys::ItemKey;
use super::read::{Page, Query, SortKeys};
use super::write::{Condition, EXISTS};
use super::{Table, keys, states};
use crate::error::StoreError;

const MEMBERS_PER_STEP: usize = 500;
const POSTS_PER_STEP: usize = 50;

/// Deliver has counted every delivery in a record of this version or a later one.
const FIRST_COUNTED_VERSION: u64 = 3;

/// How it stands with the whole stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Migration {
    Begun { at: Timestamp },
    Done,
}

impl Versioned for Migration {
    const KIND: Kind = Kind::Migration;
}

/// A record, for the migration.
#[derive(Debug)]
pub struct Indexed {
    pub record: JobRecord,
    pub is_counted: bool,
}

impl Table {
    pub async fn migration(&self) -> Result<Option<Migration>, StoreError> {
        self.get(keys::migration()).await
    }

    /// Nothing takes the place of `Done`, which is stored only once the index answers.
    pub async fn set_migration(&self, state: Migration) -> Result<(), StoreError> {
        if state == Migration::Done {
            self.index_page(&IndexQuery::after(index::UNSETTLED_ROOMS.to_owned(), None, 1)).await?;
        }
        let is_not_done =
            Condition::new("attribute_not_exists(pk) OR #state <> :done").bind(":done", string("done"));
        self.put(self.encode(keys::migration(), &state, None)?, is_not_done).await.map(drop)
    }

    // Each of these three does one page, and returns the cursor of the next.

    pub async fn index_members(
        &self,
        room: &RoomName,
        after: Option<String>,
    ) -> Result<Option<String>, StoreError> {
        let query =
            Query { limit: Some(MEMBERS_PER_STEP), only_troubled: true, ..Query::of(keys::members(room)) };
        let page = self.page_of_items(&query, after).await?;
        try_join_all(page.items.into_iter().map(|stored| self.index_member(room, stored))).await?;
        Ok(page.next)
    }

    pub async fn index_removals(
        &self,
        room: &RoomName,
        after: Option<String>,
    ) -> Result<Option<String>, StoreError> {
        let page = self.removals_after(room, after, MEMBERS_PER_STEP).await?;
        let enter = |removal: &Removal| {
            let unchanged =
                Condition::new("#removed_at = :read").bind(":read", number(removal.removed_at.millis()));
            let sort_key = index::member_sort_key(room, &removal.key);
            self.enter_index(
                keys::removal(room, &removal.key),
                index::members_in(State::Removed),
                sort_key,
                unchanged,
            )
        };
        try_join_all(page.items.iter().filter(|removal| removal.is_automatic()).map(enter)).await?;
        Ok(page.next)
    }

    /// Also returns the page's posts that are sent on.
    pub async fn index_posts(
        &self,
        room: &RoomName,
        after: Option<String>,
    ) -> Result<Page<PostRef>, StoreError> {
        let query = Query { limit: Some(POSTS_PER_STEP), ..Query::of(keys::posts(room)) };
        let Page { items, next } = self.page_of_items(&query, after).await?;

        let mut posts = Vec::new();
        let mut writes = Vec::new();
        for stored in &items {
            let key = item::key_of(stored);
            let Some(post) = keys::post_at(room, &key.sk).filter(|post| post.kind != PostKind::Other) else {
                continue;
            };
            if let Some(event_type) =
                item::text(stored, "event_type").filter(|_| !stored.contains_key(index::SORT))
            {
                let sort_key = index::post_sort_key(event_type, &post);
                writes.push(self.enter_index(key, index::by_type(room), sort_key, Condition::new(EXISTS)));
            }
            posts.push(post);
        }
        try_join_all(writes).await?;
        Ok(Page { items: posts, next })
    }

    /// Oldest first.
    pub async fn records_to_index(&self, post: &PostRef) -> Result<Vec<Indexed>, StoreError> {
        let sort_keys = SortKeys::StartingWith(keys::RECORD_PREFIX.to_owned());
        let query = Query { sort_keys, ..Query::of(keys::about_post(&post.room, &post.id)) };
        let mut records = Vec::new();
        let mut after = None;
        loop {
            let page = self.page_of_items(&query, after).await?;
            for stored in page.items {
                let is_counted = item::numeric(&stored, "v") >= Some(FIRST_COUNTED_VERSION);
                records.extend(self.decode_or_report(stored)?.map(|record| Indexed { record, is_counted }));
            }
            after = page.next;
            if after.is_none() {
                records.sort_by_key(|indexed| super::records::chronological_key(&indexed.record));
                return Ok(records);
            }
        }
    }

    /// If a condition fails, a later write has seen to it.
    async fn index_member(&self, room: &RoomName, stored: Item) -> Result<(), StoreError> {
        let unchanged = same_health(&stored);
        let Some(member) = self.decode_or_report::<Member>(stored)? else { return Ok(()) };
        let key = keys::member(room, &member.key);
        if !member.health.is_clear() {
            let condition = states::bind(unchanged, room, &member.key, member.health.state());
            self.update(key.clone(), &format!("SET {}", states::SET_HEALTH), condition).await?;
        }
        if member.consecutive_perm_failures > 0 {
            let has_count = Condition::new("#consecutive_perm_failures > :zero").bind(":zero", number(0));
            let condition = states::bind(has_count, room, &member.key, State::Failing);
            self.update(key, &format!("SET {}", states::SET_COUNT), condition).await?;
        }
        Ok(())
    }

    async fn enter_index(
        &self,
        key: ItemKey,
        partition: String,
        sort_key: String,
        condition: Condition,
    ) -> Result<bool, StoreError> {
        let condition = condition.bind(":ipk", string(partition)).bind(":isk", string(sort_key));
        self.update(key, "SET #ipk = :ipk, #isk = :isk", condition).await
    }
}

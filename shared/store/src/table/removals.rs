//! Removals: ending a membership against the member's will, the record of it, and undoing it.

use postroom_core::delivery::removal::{Departure, Removal, RemovalCause};
use postroom_core::ids::RoomName;
use postroom_core::limits::HISTORY;
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;

use super::item::{self, number};
use super::members::change_member_count;
use super::read::{Page, Query};
use super::write::{Action, Condition, EXISTS};
use super::{Table, bans, keys};
use crate::error::StoreError;

/// In order of precedence, where several apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restoration {
    Banned,
    /// It left, or was removed by an operator, or its removal is no longer on record.
    NotRestorable,
    AlreadyMember,
    RoomFull,
    Restored,
}

impl Table {
    /// An operator's removal. Says whether `url` was a member. It also takes a member whose item cannot be read.
    pub async fn remove_member(&self, room: &RoomName, url: &ParticipantUrl) -> Result<bool, StoreError> {
        let Some(member) = self.get_item(keys::member(room, url)).await? else { return Ok(false) };
        let removed_at = self.now();
        let joined_at = item::numeric(&member, "joined_at").map_or(removed_at, Timestamp::from_millis);
        let cause = RemovalCause::Operator;
        let removal =
            Removal { url: url.clone(), joined_at, removed_at, cause, membership: None, failing_since: None };
        self.commit(self.removal_actions(room, &removal, Condition::new(EXISTS))?).await
    }

    /// Says whether it was removed. It is not if a success has come since `member` was read.
    pub async fn remove_unreachable(&self, room: &RoomName, member: &Member) -> Result<bool, StoreError> {
        let Some(failing) = &member.health.failing else { return Ok(false) };
        let _lock = self.removal_lock.lock().await;
        let removal = Removal::new(
            member,
            self.now(),
            RemovalCause::Unreachable { since: failing.since, last: failing.last },
        );
        let still_failing = Condition::new("#membership = :membership AND #health.#failing.#since = :since")
            .bind(":membership", item::string(&member.membership))
            .bind(":since", number(failing.since.millis()));
        self.commit(self.removal_actions(room, &removal, still_failing)?).await
    }

    /// Oldest first.
    pub async fn departures(
        &self,
        room: &RoomName,
        url: &ParticipantUrl,
    ) -> Result<Vec<Departure>, StoreError> {
        self.all(Query::of(keys::departures(room, url))).await
    }

    pub(super) fn put_departure(
        &self,
        room: &RoomName,
        url: &ParticipantUrl,
        ended: &Departure,
    ) -> Result<Action, StoreError> {
        let item =
            self.encode(keys::departure(room, url, ended.ended_at), ended, Some(ended.ended_at + HISTORY))?;
        Ok(Action::Put(item, Condition::none()))
    }

    pub async fn removal(
        &self,
        room: &RoomName,
        url: &ParticipantUrl,
    ) -> Result<Option<Removal>, StoreError> {
        self.get(keys::removal(room, url)).await
    }

    pub async fn removals(&self, room: &RoomName) -> Result<Vec<Removal>, StoreError> {
        self.all(Query::of(keys::removals(room))).await
    }

    /// The URLs of up to `limit` removals, in order.
    pub async fn removed_after(
        &self,
        room: &RoomName,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<ParticipantUrl>, StoreError> {
        let query = Query { limit: Some(limit), ..Query::of(keys::removals(room)) };
        let Page { items, next } = self.page_of_items(&query, after).await?;
        Ok(Page {
            items: items.iter().map(|item| ParticipantUrl::from_stored(item::key_of(item).sk)).collect(),
            next,
        })
    }

    /// Whether `url` has a removal on record.
    pub(super) async fn has_removal(
        &self,
        room: &RoomName,
        url: &ParticipantUrl,
    ) -> Result<bool, StoreError> {
        Ok(self.get_item(keys::removal(room, url)).await?.is_some())
    }

    /// Turns a removal back into a member, which keeps its date of joining and starts at zero.
    pub async fn undo_removal(&self, room: &Room, removal: &Removal) -> Result<Restoration, StoreError> {
        let (url, key) = (&removal.url, keys::removal(&room.name, &removal.url));
        let unchanged =
            Condition::new("#removed_at = :read").bind(":read", number(removal.removed_at.millis()));
        let [put, count] = self.join_actions(room, url, removal.joined_at)?;
        let mut actions = vec![
            (Restoration::NotRestorable, Action::Delete(key, unchanged)),
            (Restoration::AlreadyMember, put),
            (Restoration::RoomFull, count),
        ];
        actions.extend(bans::checks_not_banned(&room.name, url).map(|check| (Restoration::Banned, check)));
        Ok(self.transact(actions).await?.unwrap_or(Restoration::Restored))
    }

    /// Deletes a member under `condition`, and records who, when and why.
    pub(super) fn removal_actions(
        &self,
        room: &RoomName,
        removal: &Removal,
        condition: Condition,
    ) -> Result<Vec<Action>, StoreError> {
        let record =
            self.encode(keys::removal(room, &removal.url), removal, Some(removal.removed_at + HISTORY))?;
        Ok(vec![
            Action::Delete(keys::member(room, &removal.url), condition),
            Action::Put(record, Condition::none()),
            self.put_departure(room, &removal.url, &removal.departure())?,
            change_member_count(room, -1, Condition::none()),
        ])
    }
}

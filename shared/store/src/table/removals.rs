//! Removals: ending a membership against the member's will, the record of it, and undoing it.

use aws_sdk_dynamodb::types::AttributeValue;
use postroom_core::delivery::removal::{Departure, Removal, RemovalCause};
use postroom_core::ids::RoomName;
use postroom_core::limits::HISTORY;
use postroom_core::member::Member;
use postroom_core::member_key::MemberKey;
use postroom_core::member_state::State;
use postroom_core::notice::{Notice, NoticeTarget};
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::work::LongWork;

use super::item::{self, Item, number};
use super::members::{Admission, change_member_count};
use super::read::{Page, Query};
use super::write::{Action, Condition, EXISTS};
use super::{Table, endpoints, index, keys};
use crate::error::StoreError;

/// In order of precedence, where several apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restoration {
    Banned,
    /// It had joined by itself, and the room is private now.
    Stranger,
    /// It left, or was removed by an operator, or its removal is no longer on record.
    NotRestorable,
    AlreadyMember,
    RoomFull,
    Restored,
}

impl Table {
    /// An operator's removal. Says whether `key` was a member. It also takes a member whose item cannot be read.
    pub async fn remove_member(
        &self,
        room: &RoomName,
        key: &MemberKey,
        notices: Option<NoticeTarget<'_>>,
    ) -> Result<bool, StoreError> {
        let attempt = || async {
            let Some(stored) = self.get_item(keys::member(room, key)).await? else { return Ok(Some(false)) };
            let joined_at = item::numeric(&stored, "joined_at").map_or(self.now(), Timestamp::from_millis);
            let removal = match item::decode(stored) {
                Ok(member) => Removal::new(&member, self.now(), RemovalCause::Operator),
                Err(_) => Removal::of_key(key.clone(), joined_at, self.now(), RemovalCause::Operator),
            };
            Ok(self.commit_removal(room, &removal, Condition::new(EXISTS), notices).await?.then_some(true))
        };
        self.retrier.until_won("removing a member", attempt).await
    }

    /// Says whether it was removed. It is not if an operator has let it in since `member` was read.
    pub async fn remove_stranger(&self, room: &RoomName, member: &Member) -> Result<bool, StoreError> {
        let removal = Removal::new(member, self.now(), RemovalCause::Operator);
        let is_still_one = Condition::new("#membership = :membership AND NOT #added = :yes")
            .bind(":membership", item::string(&member.membership))
            .bind(":yes", AttributeValue::Bool(true));
        self.commit_removal(room, &removal, is_still_one, None).await
    }

    /// Says whether it was removed. It is not if a success has come since `member` was read.
    pub async fn remove_unreachable(
        &self,
        room: &RoomName,
        member: &Member,
        notices: Option<NoticeTarget<'_>>,
    ) -> Result<bool, StoreError> {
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
        self.commit_removal(room, &removal, still_failing, notices).await
    }

    /// Oldest first.
    pub async fn departures(&self, room: &RoomName, key: &MemberKey) -> Result<Vec<Departure>, StoreError> {
        self.all(Query::of(keys::departures(room, key))).await
    }

    pub(super) fn put_departure(
        &self,
        room: &RoomName,
        key: &MemberKey,
        ended: &Departure,
    ) -> Result<Action, StoreError> {
        let item =
            self.encode(keys::departure(room, key, ended.ended_at), ended, Some(ended.ended_at + HISTORY))?;
        Ok(Action::Put(item, Condition::none()))
    }

    pub async fn removal(&self, room: &RoomName, key: &MemberKey) -> Result<Option<Removal>, StoreError> {
        self.get(keys::removal(room, key)).await
    }

    pub async fn removals(&self, room: &RoomName) -> Result<Vec<Removal>, StoreError> {
        self.all(Query::of(keys::removals(room))).await
    }

    pub async fn removals_after(
        &self,
        room: &RoomName,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<Removal>, StoreError> {
        self.page(&Query { limit: Some(limit), ..Query::of(keys::removals(room)) }, after).await
    }

    /// Those of them who have a removal on record.
    pub async fn removals_named(
        &self,
        room: &RoomName,
        members: &[&MemberKey],
    ) -> Result<Vec<Removal>, StoreError> {
        let wanted: Vec<_> = members.iter().map(|member| keys::removal(room, member)).collect();
        self.decode_all(self.get_items(&wanted).await?)
    }

    /// Makes an automatic removal an operator's, which cannot be undone. It stays on record, so the member's URL still finds it.
    pub async fn make_removal_final(&self, room: &RoomName, removal: Removal) -> Result<(), StoreError> {
        let removal = Removal { removed_at: self.now(), cause: RemovalCause::Operator, ..removal };
        self.put_removal(room, &removal, Condition::new(EXISTS)).await.map(drop)
    }

    /// Says whether the condition held.
    async fn put_removal(
        &self,
        room: &RoomName,
        removal: &Removal,
        condition: Condition,
    ) -> Result<bool, StoreError> {
        self.put(self.removal_item(room, removal)?, condition).await
    }

    pub(super) fn removal_item(&self, room: &RoomName, removal: &Removal) -> Result<Item, StoreError> {
        let mut item =
            self.encode(keys::removal(room, &removal.key), removal, Some(removal.removed_at + HISTORY))?;
        if removal.is_automatic() {
            index::enter(
                &mut item,
                index::members_in(State::Removed),
                index::member_sort_key(room, &removal.key),
            );
        }
        Ok(item)
    }

    /// The members of up to `limit` removals, in order.
    pub async fn removal_keys_after(
        &self,
        room: &RoomName,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<MemberKey>, StoreError> {
        let query = Query { limit: Some(limit), ..Query::of(keys::removals(room)) };
        let Page { items, next } = self.page_of_items(&query, after).await?;
        Ok(Page { items: items.iter().map(|item| item::key_of(item).sk.into()).collect(), next })
    }

    /// Whether `key` has a removal on record.
    pub(super) async fn has_removal(&self, room: &RoomName, key: &MemberKey) -> Result<bool, StoreError> {
        Ok(self.get_item(keys::removal(room, key)).await?.is_some())
    }

    /// Turns a removal back into a member. `work` is stored if, and only if, that is done.
    pub async fn undo_removal(
        &self,
        room: &Room,
        removal: &Removal,
        work: Option<&LongWork>,
    ) -> Result<Restoration, StoreError> {
        let Some(member) = removal.restored(self.new_membership()) else {
            return Ok(Restoration::NotRestorable);
        };
        if room.shuts_out(&member) {
            return Ok(Restoration::Stranger);
        }
        let unchanged =
            Condition::new("#removed_at = :read").bind(":read", number(removal.removed_at.millis()));
        let delete = Action::Delete(
            keys::removal(&room.name, &removal.key),
            endpoints::as_read(unchanged, removal.endpoint.as_ref()),
        );
        let admission = self.admission_actions(room, &member)?;
        let mut actions: Vec<_> =
            admission.into_iter().map(|(meaning, action)| (meaning.into(), action)).collect();
        actions.push((Restoration::NotRestorable, delete));
        if let Some(work) = work {
            actions
                .extend(self.work_actions(work)?.into_iter().map(|action| (Restoration::Restored, action)));
        }
        Ok(self.transact(actions).await?.unwrap_or(Restoration::Restored))
    }

    /// Deletes a member under `condition`, records who, when and why, and sends the notice of it.
    /// Says whether the condition held.
    pub(super) async fn commit_removal(
        &self,
        room: &RoomName,
        removal: &Removal,
        condition: Condition,
        notices: Option<NoticeTarget<'_>>,
    ) -> Result<bool, StoreError> {
        let record = self.removal_item(room, removal)?;
        let mut actions = vec![
            Action::Delete(
                keys::member(room, &removal.key),
                endpoints::as_read(condition, removal.endpoint.as_ref()),
            ),
            Action::Put(record, Condition::none()),
            self.put_departure(room, &removal.key, &removal.departure())?,
            change_member_count(room, -1, Condition::none()),
        ];
        actions.extend(self.put_notice(room, Some(Notice::of_removal(removal)), notices).await?);
        self.commit(actions).await
    }
}

impl From<Admission> for Restoration {
    fn from(admission: Admission) -> Self {
        match admission {
            Admission::Banned => Self::Banned,
            Admission::AlreadyMember => Self::AlreadyMember,
            Admission::RoomFull => Self::RoomFull,
            Admission::Admitted => Self::Restored,
        }
    }
}

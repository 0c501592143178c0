//! Removals: ending a membership against the member's will, the record of it, and undoing it.

use postroom_core::delivery::removal::{Removal, RemovalCause};
use postroom_core::ids::RoomName;
use postroom_core::limits::HISTORY;
use postroom_core::room::Room;
use postroom_core::url::ParticipantUrl;

use super::item::{self, number};
use super::members::change_member_count;
use super::read::Query;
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
    /// An operator's removal. Says whether `url` was a member.
    pub async fn remove_member(&self, room: &RoomName, url: &ParticipantUrl) -> Result<bool, StoreError> {
        let Some(member) = self.member(room, url).await? else { return Ok(false) };
        let removal = Removal::new(&member, self.now(), RemovalCause::Operator);
        self.commit(removal_actions(room, &removal, Condition::new(EXISTS))?).await
    }

    pub async fn removals(&self, room: &RoomName) -> Result<Vec<Removal>, StoreError> {
        self.all(Query::of(keys::removals(room))).await
    }

    /// Undoes an automatic removal. The member keeps its date of joining and starts at zero.
    pub async fn restore(&self, room: &Room, url: &ParticipantUrl) -> Result<Restoration, StoreError> {
        let key = keys::removal(&room.name, url);
        let Some(removal) = self.get::<Removal>(key.clone()).await?.filter(Removal::is_automatic) else {
            return Ok(Restoration::NotRestorable);
        };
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
}

/// Deletes a member under `condition`, and records who, when and why.
pub(super) fn removal_actions(
    room: &RoomName,
    removal: &Removal,
    condition: Condition,
) -> Result<Vec<Action>, StoreError> {
    let record =
        item::encode(keys::removal(room, &removal.url), removal, Some(removal.removed_at + HISTORY))?;
    Ok(vec![
        Action::Delete(keys::member(room, &removal.url), condition),
        Action::Put(record, Condition::none()),
        change_member_count(room, -1, Condition::none()),
    ])
}

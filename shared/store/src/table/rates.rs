//! Counters of what one sender, and one host, has sent in a minute of the clock.

use std::time::Duration;

use postroom_core::format::{Kind, Versioned};
use postroom_core::ids::RoomName;
use postroom_core::posta::MAX_CLOCK_SKEW;
use postroom_core::room::Room;
use postroom_core::time::{MINUTE, Timestamp};
use postroom_core::url::ParticipantUrl;
use serde::Deserialize;

use super::item::number;
use super::keys::ItemKey;
use super::write::{Action, Condition};
use super::{Table, keys};
use crate::error::StoreError;

/// How long these items outlive their use.
const KEPT_FOR: Duration = Duration::from_mins(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RateScope {
    Sender,
    Host,
}

/// One counter and its limit.
pub(super) struct Rate {
    pub scope: RateScope,
    key: ItemKey,
    limit: u32,
    ends_at: Timestamp,
}

#[derive(Deserialize)]
struct Counter {
    posts: u32,
}

impl Versioned for Counter {
    const KIND: Kind = Kind::RateCounter;
}

/// The latest time, by the sender's own clock, of a leave that was refused for being over the rate.
#[derive(Deserialize)]
struct RefusedLeave {
    second: u64,
}

impl Versioned for RefusedLeave {
    const KIND: Kind = Kind::RefusedLeave;
}

impl Rate {
    pub fn of_posts(room: &Room, sender: &ParticipantUrl, now: Timestamp) -> [Self; 2] {
        Self::both(keys::post_rate, room, sender, now)
    }

    /// Leaves from those who are not members have the same limits as posts, and counters of their own.
    pub fn of_leaves(room: &Room, sender: &ParticipantUrl, now: Timestamp) -> [Self; 2] {
        Self::both(keys::leave_rate, room, sender, now)
    }

    fn both(
        key: fn(&RoomName, &str, u64) -> ItemKey,
        room: &Room,
        sender: &ParticipantUrl,
        now: Timestamp,
    ) -> [Self; 2] {
        let rate = |scope, subject, limit| Self {
            scope,
            key: key(&room.name, subject, now.minute()),
            limit,
            ends_at: minute_end(now),
        };
        [
            rate(RateScope::Sender, sender.as_str(), room.limits.sender_rate),
            rate(RateScope::Host, sender.host(), room.limits.host_rate),
        ]
    }

    /// Counts one more, and fails if the minute is full.
    pub fn count_action(self) -> Action {
        let condition = Condition::new("attribute_not_exists(pk) OR #posts < :limit")
            .bind(":limit", number(self.limit))
            .bind(":one", number(1))
            .bind(":expiry", number((self.ends_at + KEPT_FOR).seconds()));
        Action::Update(
            self.key,
            "SET #v = if_not_exists(#v, :one), #expires_at = :expiry ADD #posts :one".to_owned(),
            condition,
        )
    }
}

pub(super) fn minute_end(time: Timestamp) -> Timestamp {
    Timestamp::from_millis(time.minute() * 60_000) + MINUTE
}

impl Table {
    /// The first of `rates` whose minute is full. A write that fails is billed as one, and this is a read.
    pub(super) async fn first_full(&self, rates: &[Rate]) -> Result<Option<RateScope>, StoreError> {
        for rate in rates {
            if self.get::<Counter>(rate.key.clone()).await?.is_some_and(|counter| counter.posts >= rate.limit)
            {
                return Ok(Some(rate.scope));
            }
        }
        Ok(None)
    }

    /// The second in which the sender wrote its latest refused leave.
    pub(super) async fn refused_leave(
        &self,
        room: &RoomName,
        sender: &ParticipantUrl,
    ) -> Result<Option<u64>, StoreError> {
        Ok(self.get::<RefusedLeave>(keys::refused_leave(room, sender)).await?.map(|refused| refused.second))
    }

    /// At most one write for each second, however many leaves are refused.
    pub(super) async fn record_refused_leave(
        &self,
        room: &RoomName,
        sender: &ParticipantUrl,
        written_at: Timestamp,
    ) -> Result<(), StoreError> {
        if self.refused_leave(room, sender).await? >= Some(written_at.seconds()) {
            return Ok(());
        }
        let is_later = Condition::new("attribute_not_exists(pk) OR #second < :second")
            .bind(":second", number(written_at.seconds()))
            .bind(":one", number(1))
            .bind(":expiry", number((written_at + MAX_CLOCK_SKEW + KEPT_FOR).seconds()));
        let update = "SET #v = if_not_exists(#v, :one), #second = :second, #expires_at = :expiry";
        self.update(keys::refused_leave(room, sender), update, is_later).await.map(drop)
    }
}

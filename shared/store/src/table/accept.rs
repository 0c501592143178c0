//! Storing a verified envelope. The post, its duplicate guard, the rate counters and the
//! sender's membership are one transaction, which a ban cancels.

use std::time::Duration;

use postroom_core::FORMAT_VERSION;
use postroom_core::post::Post;
use postroom_core::posta::envelope::VerifiedEnvelope;
use postroom_core::room::Room;
use postroom_core::time::{MINUTE, Timestamp};

use super::item::{self, number};
use super::write::{ABSENT, Action, Condition, EXISTS};
use super::{MAX_RACES, Table, bans, keys, members, posts};
use crate::error::StoreError;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RateScope {
    Sender,
    Host,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acceptance {
    Stored { joined: bool },
    Left { was_member: bool },
    Banned,
    Duplicate,
    RateLimited { scope: RateScope, retry_after: Duration },
    RoomFull,
}

/// What a failed condition means, in the order in which the protocol checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FailedCheck {
    Banned,
    Duplicate,
    Rate(RateScope),
    /// The sender joined or went since it was read.
    Raced,
    RoomFull,
}

impl Table {
    pub async fn accept(&self, room: &Room, verified: &VerifiedEnvelope) -> Result<Acceptance, StoreError> {
        let sender = verified.sender();
        for _ in 0..MAX_RACES {
            let is_member = self.member(&room.name, sender).await?.is_some();
            let now = self.now();
            let post = Post::of(&room.name, verified, now);
            let guard = posts::guard_item(
                room,
                &verified.post_id(&room.name),
                post.as_ref().map(|post| post.kind),
                now,
            )?;

            let mut actions = vec![(FailedCheck::Duplicate, Action::Put(guard, Condition::new(ABSENT)))];
            actions.extend(
                bans::checks_not_banned(&room.name, sender).map(|check| (FailedCheck::Banned, check)),
            );
            let accepted = match &post {
                Some(post) => {
                    actions.extend(self.post_actions(room, post, is_member)?);
                    Acceptance::Stored { joined: !is_member }
                }
                None => {
                    let leave_actions = members::leave_actions(&room.name, sender, is_member);
                    actions.extend(leave_actions.into_iter().map(|action| (FailedCheck::Raced, action)));
                    Acceptance::Left { was_member: is_member }
                }
            };
            return Ok(match self.transact(actions).await? {
                None => accepted,
                Some(FailedCheck::Raced) => continue,
                Some(FailedCheck::Banned) => Acceptance::Banned,
                Some(FailedCheck::Duplicate) => Acceptance::Duplicate,
                Some(FailedCheck::Rate(scope)) => {
                    Acceptance::RateLimited { scope, retry_after: minute_end(now).since(now) }
                }
                Some(FailedCheck::RoomFull) => Acceptance::RoomFull,
            });
        }
        Err(StoreError::Contended("storing the envelope"))
    }

    fn post_actions(
        &self,
        room: &Room,
        post: &Post,
        is_member: bool,
    ) -> Result<Vec<(FailedCheck, Action)>, StoreError> {
        let item =
            item::encode(keys::post(&post.reference(), post.kind), post, room.expiry(post.received_at))?;
        let mut actions = vec![
            (FailedCheck::Duplicate, Action::Put(item, Condition::none())),
            count_toward_rate(room, post, RateScope::Sender),
            count_toward_rate(room, post, RateScope::Host),
        ];
        if is_member {
            actions.push((
                FailedCheck::Raced,
                Action::Check(keys::member(&room.name, &post.sender), Condition::new(EXISTS)),
            ));
        } else {
            let [put, count] = self.join_actions(room, &post.sender, post.received_at)?;
            actions.extend([(FailedCheck::Raced, put), (FailedCheck::RoomFull, count)]);
        }
        Ok(actions)
    }
}

/// Counts the post in its clock minute, and fails if that minute is full.
fn count_toward_rate(room: &Room, post: &Post, scope: RateScope) -> (FailedCheck, Action) {
    let (subject, limit) = match scope {
        RateScope::Sender => (post.sender.as_str(), room.limits.sender_rate),
        RateScope::Host => (post.sender.host(), room.limits.host_rate),
    };
    let condition = Condition::new("attribute_not_exists(pk) OR #posts < :limit")
        .bind(":limit", number(limit))
        .bind(":one", number(1))
        .bind(":v", number(FORMAT_VERSION))
        .bind(":expiry", number((minute_end(post.received_at) + 10 * MINUTE).seconds()));
    let key = keys::rate(&room.name, subject, post.received_at.minute());
    (
        FailedCheck::Rate(scope),
        Action::Update(key, "SET #v = :v, #expires_at = :expiry ADD #posts :one", condition),
    )
}

fn minute_end(time: Timestamp) -> Timestamp {
    Timestamp::from_millis(time.minute() * 60_000) + MINUTE
}

//! Storing a verified envelope. The post, its duplicate guard, the rate counters and the
//! sender's membership are one transaction, which a ban cancels.

use std::time::Duration;

use postroom_core::delivery::job::Recipient;
use postroom_core::delivery::removal::Departure;
use postroom_core::member::Member;
use postroom_core::member_key::MemberKey;
use postroom_core::post::{Post, PostRef};
use postroom_core::posta::envelope::VerifiedEnvelope;
use postroom_core::posta::payload::Payload;
use postroom_core::room::{Access, Room};
use postroom_core::time::Timestamp;

use super::posts::Guard;
use super::rates::{Rate, RateScope, minute_end};
use super::write::{ABSENT, Action, Condition, EXISTS};
use super::{Table, item, keys, members};
use crate::error::StoreError;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Acceptance {
    Stored {
        post: PostRef,
        joined: bool,
        /// The sender, if it is a member that is down.
        down: Option<Recipient>,
    },
    Left {
        was_member: bool,
    },
    Banned,
    Duplicate,
    /// A leave from before its sender joined.
    OutdatedLeave,
    RateLimited {
        scope: RateScope,
        retry_after: Duration,
    },
    RoomFull,
    /// The room is private.
    NotAMember,
    /// Only authors post texts to this room.
    NotAnAuthor,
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

/// What one try at storing an envelope comes to. `None` is a lost race.
type Tried = Result<Option<Acceptance>, StoreError>;

impl Table {
    pub async fn accept(&self, room: &Room, verified: &VerifiedEnvelope) -> Result<Acceptance, StoreError> {
        let table = self.refusing_when_throttled();
        let attempt = || async {
            match verified.payload() {
                Payload::Leave => self.store_leave(room, verified).await,
                _ => table.store_post(room, verified).await,
            }
        };
        self.retrier.until_won("storing the envelope", attempt).await
    }

    async fn store_post(&self, room: &Room, verified: &VerifiedEnvelope) -> Tried {
        let (sender, key) = (verified.sender(), MemberKey::from(verified.sender()));
        let member = self.get_item(keys::member(&room.name, &key)).await?;
        let is_member = member.is_some();
        let member = match member.map(item::decode::<Member>) {
            Some(Err(error @ StoreError::TooNew(_))) => return Err(error),
            decoded => decoded.and_then(Result::ok),
        };
        let is_text = matches!(verified.payload(), Payload::Text(_));
        match room.access {
            Access::Private if !is_member || member.as_ref().is_some_and(|member| room.shuts_out(member)) => {
                return Ok(Some(Acceptance::NotAMember));
            }
            Access::Announce
                if is_text && member.as_ref().is_none_or(|member| !member.destination.rights().author) =>
            {
                return Ok(Some(Acceptance::NotAnAuthor));
            }
            _ => {}
        }
        let down = member.filter(|member| member.health.down().is_some()).as_ref().map(Recipient::from);
        let now = self.now();
        let post = Post::of(&room.name, verified, now);
        let item = self.post_item(&post, room.expiry(now))?;
        let mut actions = vec![(FailedCheck::Duplicate, Action::Put(item, Condition::none()))];
        actions.extend(Rate::of_posts(room, sender, now).map(count));
        if is_member {
            actions.push((
                FailedCheck::Raced,
                Action::Check(keys::member(&room.name, &key), Condition::new(EXISTS)),
            ));
        } else {
            let [put, count] =
                self.join_actions(room, &Member::new(sender.into(), now, self.new_membership()))?;
            actions.extend([(FailedCheck::Raced, put), (FailedCheck::RoomFull, count)]);
        }
        let stored = Acceptance::Stored { post: post.reference(), joined: !is_member, down };
        self.commit_envelope(room, verified, now, actions, stored).await
    }

    /// No rate holds a member's leave back.
    async fn store_leave(&self, room: &Room, verified: &VerifiedEnvelope) -> Tried {
        let (sender, key) = (verified.sender(), &MemberKey::from(verified.sender()));
        // Read in this order, one of the two is found even if an operator restores the sender meanwhile.
        let has_removal = self.has_removal(&room.name, key).await?;
        let Some(member) = self.get_item(keys::member(&room.name, key)).await? else {
            return self.store_strangers_leave(room, verified, has_removal).await;
        };
        // A refused leave has no guard, so its time is all that can tell a replay of it.
        if self.refused_leave(&room.name, sender).await? > Some(verified.timestamp().seconds()) {
            return Ok(Some(Acceptance::OutdatedLeave));
        }
        let ended_at = self.now();
        let joined_at = item::numeric(&member, "joined_at").map_or(ended_at, Timestamp::from_millis);
        let mut actions = members::leave_actions(&room.name, key, true);
        actions.push(self.put_departure(
            &room.name,
            key,
            &Departure { joined_at, ended_at, removal: None },
        )?);
        let actions = actions.into_iter().map(|action| (FailedCheck::Raced, action)).collect();
        match self
            .commit_envelope(room, verified, self.now(), actions, Acceptance::Left { was_member: true })
            .await?
        {
            None => self.store_strangers_leave(room, verified, has_removal).await,
            done => Ok(done),
        }
    }

    /// It needs a guard too, or a replay of it could end a later membership.
    async fn store_strangers_leave(
        &self,
        room: &Room,
        verified: &VerifiedEnvelope,
        has_removal: bool,
    ) -> Tried {
        let (now, sender) = (self.now(), verified.sender());
        let rates = Rate::of_leaves(room, sender, now);
        let tried = match self.first_full(&rates).await? {
            Some(_) if self.has_guard(&room.name, &verified.post_id(&room.name)).await? => {
                Some(Acceptance::Duplicate)
            }
            Some(scope) => Some(rate_limited(scope, now)),
            None => {
                let mut actions = Vec::from(rates.map(count));
                // The sender was no member a moment ago, and the leave counts from then. So it need
                // not race with the sender's own joining, but it must with an operator's restoring.
                let leave = match has_removal {
                    true => members::leave_actions(&room.name, &sender.into(), false),
                    false => vec![members::cancel_removal(&room.name, &sender.into())],
                };
                actions.extend(leave.into_iter().map(|action| (FailedCheck::Raced, action)));
                self.commit_envelope(room, verified, now, actions, Acceptance::Left { was_member: false })
                    .await?
            }
        };
        if let Some(Acceptance::RateLimited { scope: RateScope::Sender, .. }) = tried {
            self.record_refused_leave(&room.name, sender, verified.timestamp()).await?;
        }
        Ok(tried)
    }

    /// Adds the envelope's guard and the checks for bans to `actions`.
    async fn commit_envelope(
        &self,
        room: &Room,
        verified: &VerifiedEnvelope,
        now: Timestamp,
        mut actions: Vec<(FailedCheck, Action)>,
        accepted: Acceptance,
    ) -> Tried {
        let kind = if let Acceptance::Stored { post, .. } = &accepted { Some(post.kind) } else { None };
        let guard = self.guard_item(
            room,
            &verified.post_id(&room.name),
            Guard { received_at: now, kind, fingerprint: None, post: None },
        )?;
        actions.push((FailedCheck::Duplicate, Action::Put(guard, Condition::new(ABSENT))));
        actions.extend(
            members::checks_not_banned(&room.name, verified.sender())
                .map(|check| (FailedCheck::Banned, check)),
        );
        Ok(match self.transact(actions).await? {
            None => Some(accepted),
            Some(FailedCheck::Raced) => None,
            Some(FailedCheck::Banned) => Some(Acceptance::Banned),
            Some(FailedCheck::Duplicate) => Some(Acceptance::Duplicate),
            Some(FailedCheck::Rate(scope)) => Some(rate_limited(scope, now)),
            Some(FailedCheck::RoomFull) => Some(Acceptance::RoomFull),
        })
    }
}

fn count(rate: Rate) -> (FailedCheck, Action) {
    (FailedCheck::Rate(rate.scope), rate.count_action())
}

fn rate_limited(scope: RateScope, now: Timestamp) -> Acceptance {
    Acceptance::RateLimited { scope, retry_after: minute_end(now).since(now) }
}

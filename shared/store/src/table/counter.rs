//! A member's failure counter. Every change is one conditional write, so repeats, concurrent
//! workers and late outcomes cannot move it twice or move the wrong membership's.

use aws_sdk_dynamodb::types::AttributeValue;
use postroom_core::delivery::counter::{FailureStep, Grace};
use postroom_core::delivery::outcome::Reason;
use postroom_core::delivery::removal::{Removal, RemovalCause};
use postroom_core::ids::{PostId, RoomName};
use postroom_core::member::Member;
use postroom_core::member_key::MemberKey;
use postroom_core::member_state::State;
use postroom_core::notice::NoticeTarget;
use postroom_core::post::PostRef;

use super::item::{number, string};
use super::write::Condition;
use super::{Table, keys, states};
use crate::error::StoreError;
use crate::retry::MAX_RACES;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CountResult {
    /// The count now stored.
    To(u8),
    /// It is the third, and nothing was written.
    WouldRemove,
    Removed,
    /// It was counted before, or came too soon, or a reset or a leave has overtaken it.
    Ignored,
}

#[derive(Debug, Clone, Copy)]
pub struct PermanentFailure<'a> {
    pub post: &'a PostRef,
    /// As it was read before the attempt.
    pub member: &'a Member,
    pub reason: Reason,
    pub grace: Option<Grace>,
    pub notices: Option<NoticeTarget<'a>>,
    pub may_remove: bool,
}

impl Table {
    pub async fn count_failure(&self, failure: PermanentFailure<'_>) -> Result<CountResult, StoreError> {
        let PermanentFailure { post, member: attempted, reason, grace, notices, may_remove } = failure;
        let mut member = attempted.clone();
        for _ in 0..MAX_RACES {
            let posts: Vec<PostId> = member.counted.iter().chain([&post.id]).cloned().collect();
            let counted = match FailureStep::of(&member, attempted, &post.id, grace, self.now()) {
                FailureStep::Ignore => Some(CountResult::Ignored),
                FailureStep::Count => self.raise(&post.room, &member, &posts).await?,
                FailureStep::Remove if !may_remove => Some(CountResult::WouldRemove),
                FailureStep::Remove => {
                    let _lock = self.removal_lock.lock().await;
                    let removal =
                        Removal::new(&member, self.now(), RemovalCause::Failures { posts, last: reason });
                    let is_removed =
                        self.commit_removal(&post.room, &removal, unchanged(&member), notices).await?;
                    is_removed.then_some(CountResult::Removed)
                }
            };
            if let Some(counted) = counted {
                return Ok(counted);
            }
            match self.member(&post.room, &member.key).await? {
                Some(current) => member = current,
                None => return Ok(CountResult::Ignored),
            }
        }
        Err(StoreError::Contended("counting a failure"))
    }

    async fn raise(
        &self,
        room: &RoomName,
        member: &Member,
        posts: &[PostId],
    ) -> Result<Option<CountResult>, StoreError> {
        let count = member.consecutive_perm_failures + 1;
        let condition = states::bind(unchanged(member), room, &member.key, State::Failing)
            .bind(":now", number(self.now().millis()))
            .bind(":raised", number(count))
            .bind(":posts", AttributeValue::L(posts.iter().map(string).collect()));
        let update = &format!(
            "SET #consecutive_perm_failures = :raised, #counted = :posts, #counted_at = :now, {}",
            states::SET_COUNT
        );
        Ok(self
            .update(keys::member(room, &member.key), update, condition)
            .await?
            .then_some(CountResult::To(count)))
    }

    /// Clears whatever count this membership has now. Says whether there was one.
    pub async fn reset_failures(&self, room: &RoomName, member: &Member) -> Result<bool, StoreError> {
        let condition = Condition::new("#membership = :membership AND #consecutive_perm_failures > :zero")
            .bind(":membership", string(&member.membership));
        let (reset, condition) = reset(condition, room, &member.key);
        self.update(keys::member(room, &member.key), &format!("SET {reset}"), condition).await
    }
}

/// The end of an update that clears the count, and the condition with that update's values.
pub(super) fn reset(condition: Condition, room: &RoomName, member: &MemberKey) -> (String, Condition) {
    let update = format!(
        "#consecutive_perm_failures = :zero, #streak = #streak + :one, {} REMOVE #counted, #counted_at, #count_list",
        states::CLEAR_COUNT
    );
    let condition = condition.bind(":zero", number(0)).bind(":one", number(1));
    (update, states::bind(condition, room, member, State::Active))
}

/// Within one streak the count only grows, so these three also pin the posts counted.
fn unchanged(member: &Member) -> Condition {
    Condition::new("#membership = :membership AND #streak = :streak AND #consecutive_perm_failures = :count")
        .bind(":membership", string(&member.membership))
        .bind(":streak", number(member.streak))
        .bind(":count", number(member.consecutive_perm_failures))
}

//! A member's health. Every change is a read and one conditional write.

use aws_sdk_dynamodb::types::AttributeValue;
use postroom_core::delivery::job::Recipient;
use postroom_core::format::Kind;
use postroom_core::health::Health;
use postroom_core::ids::RoomName;
use postroom_core::member::Member;
use postroom_core::notice::{Notice, NoticeTarget};
use postroom_core::time::Timestamp;

use super::item::{self, Item, number, string};
use super::write::{Action, Condition};
use super::{Table, keys, merge, states};
use crate::error::StoreError;

/// The stamp changes with every write of the health, and goes when the health does.
pub(super) fn same_health(stored: &Item) -> Condition {
    Condition::new("#membership = :membership")
        .bind(":membership", string(item::text(stored, "membership").unwrap_or_default()))
        .unchanged(stored.get("health_stamp"), "#health_stamp = :read", "attribute_not_exists(#health_stamp)")
}

impl Table {
    /// Applies `change`, with the time, to the membership's health as it is now. Returns the member
    /// afterwards and what `change` said, or `None` if the membership has ended.
    ///
    /// `change` may be applied to its own result, since a write that seemed to fail may have applied.
    pub async fn change_health<T>(
        &self,
        room: &RoomName,
        member: &Recipient,
        change: impl Fn(&mut Health, Timestamp) -> T,
    ) -> Result<Option<(Member, T)>, StoreError> {
        self.change_health_with_notice(room, member, None, change).await
    }

    /// For a change by which the member may go down or come back. The notice is part of the write.
    pub async fn change_health_with_notice<T>(
        &self,
        room: &RoomName,
        member: &Recipient,
        notices: Option<NoticeTarget<'_>>,
        change: impl Fn(&mut Health, Timestamp) -> T,
    ) -> Result<Option<(Member, T)>, StoreError> {
        let attempt = || async {
            let key = keys::member(room, &member.key);
            let stored = self.get_item(key.clone()).await?;
            let Some(stored) =
                stored.filter(|item| item::text(item, "membership") == Some(member.membership.as_str()))
            else {
                return Ok(Some(None));
            };
            let before: Member = item::decode(stored.clone())?;
            let mut after = before.clone();
            let result = change(&mut after.health, self.now());
            if after == before {
                return Ok(Some(Some((after, result))));
            }
            let is_resumed = before.health.paused_since.is_some() && after.health.paused_since.is_none();
            if is_resumed {
                after.resumed_at = Some(self.now());
            }

            let unchanged = same_health(&stored).bind(":v", number(Kind::Member.newest()));
            let mut condition = states::bind(unchanged, room, &member.key, after.health.state());
            let mut set = "SET #v = :v".to_owned();
            // The time of resuming lies outside the health, which goes once the member has caught up.
            if let Some(at) = after.resumed_at.filter(|_| is_resumed) {
                set.push_str(", #resumed_at = :resumed");
                condition = condition.bind(":resumed", number(at.millis()));
            }

            let mut merged =
                merge::keep_unknown(&stored, &item::attributes(&before)?, item::attributes(&after)?);
            let (update, condition) = match merged.remove("health") {
                Some(health @ AttributeValue::M(_)) => {
                    let stamp = string(self.retrier.platform.random.u64());
                    let update =
                        format!("{set}, #health = :health, #health_stamp = :stamp, {}", states::SET_HEALTH);
                    (update, condition.bind(":health", health).bind(":stamp", stamp))
                }
                _ => (
                    format!("{set}, {} REMOVE #health, #health_stamp, #health_list", states::CLEAR_HEALTH),
                    condition,
                ),
            };
            let is_written = match self.put_notice(room, Notice::of_change(&before, &after), notices).await? {
                Some(notice) => self.commit(vec![Action::Update(key, update, condition), notice]).await?,
                None => self.update(key, &update, condition).await?,
            };
            Ok(is_written.then_some(Some((after, result))))
        };
        // Boxed, so that the callers' common case, which changes nothing, carries none of this state.
        Box::pin(self.retrier.until_won("changing a member's health", attempt)).await
    }
}

//! How one post stands with one member.
//!
//! A post that is delivered at its first attempt leaves only a job record. Any other is *tracked*: it has
//! an item that says whether it waits, has failed or has been delivered since. The index lists those items.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::job::Job;
use super::outcome::{Outcome, Reason};
use crate::format::{Kind, Versioned};
use crate::member_key::MemberKey;
use crate::post::PostRef;
use crate::time::Timestamp;

/// Within one round, a state gives way only to a later one of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryState {
    Waiting,
    Failed,
    /// The post is no longer for the member, so sending it again would not help.
    Cancelled,
    Delivered,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracked {
    pub post: PostRef,
    pub member: MemberKey,
    /// When the post came, or was last sent again or delivered. A later round replaces an earlier one.
    pub round: Timestamp,
    pub state: DeliveryState,
}

impl Versioned for Tracked {
    const KIND: Kind = Kind::Tracked;
}

impl DeliveryState {
    /// `None` for an outcome that says nothing of the post.
    pub fn after(outcome: Outcome) -> Option<Self> {
        Some(match outcome {
            Outcome::Delivered => Self::Delivered,
            Outcome::Retrying { .. } | Outcome::Throttled { .. } | Outcome::Held | Outcome::Postponed => {
                Self::Waiting
            }
            Outcome::Skipped(Reason::Superseded) => return None,
            Outcome::Skipped(Reason::Banned | Reason::Private) => Self::Cancelled,
            Outcome::Failed(_) | Outcome::GaveUp(_) | Outcome::Dropped(_) | Outcome::Skipped(_) => {
                Self::Failed
            }
        })
    }
}

impl fmt::Display for DeliveryState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Tracked {
    /// After an attempt of `job` that ended `at`. A delivery also settles a round that began while it waited.
    pub fn after_attempt(job: &Job, member: &MemberKey, state: DeliveryState, at: Timestamp) -> Self {
        let round = job.waiting_since();
        let round = if state == DeliveryState::Delivered { round.max(at) } else { round };
        Self { post: job.post.clone(), member: member.clone(), round, state }
    }

    /// The round for sending a post again. It is later than any before it, whatever the asker's clock says.
    pub fn next_round(post: &PostRef, before: Option<&Self>, asked_at: Timestamp) -> Timestamp {
        let last = before.map_or(post.received_at, |before| before.round);
        asked_at.max(last + Duration::from_millis(1))
    }

    /// An item gives way only to one with a higher number, so late and repeated writes change nothing.
    pub fn rank(&self) -> u64 {
        self.round.millis().saturating_mul(4).saturating_add(self.state as u64)
    }

    /// Whether a later round has the post in hand, or has delivered it, so that this retry need not be made.
    pub fn supersedes(&self, retry: &Job) -> bool {
        self.round > retry.waiting_since()
            && matches!(self.state, DeliveryState::Waiting | DeliveryState::Delivered)
    }
}

#[cfg(test)]
mod tests {
    use super::DeliveryState::{Delivered, Failed, Waiting};
    use super::*;
    use crate::ids::{PostId, WebhookId};
    use crate::post::PostKind;

    #[test]
    fn a_resend_replaces_a_delivery_and_a_late_failure_of_an_earlier_round_replaces_nothing() {
        let at = Timestamp::from_millis;
        let room = "acme".parse().unwrap();
        let post = PostRef { room, id: PostId::at(at(10), 0), received_at: at(10), kind: PostKind::Event };
        let member = MemberKey::Webhook(WebhookId::new(1));
        let first = Job::new("", &post, 2, Vec::new());
        let after = |job: &Job, state, time| Tracked::after_attempt(job, &member, state, at(time));

        let delivered = after(&first, Delivered, 50);
        let round = Tracked::next_round(&post, Some(&delivered), at(20));
        let again = Job { replayed_at: Some(round), ..first.clone() };
        let resent = after(&again, Waiting, 60);
        let ranks = [after(&first, Waiting, 99), after(&first, Failed, 99), delivered, resent.clone()];
        assert!(ranks.is_sorted_by(|a, b| a.rank() < b.rank()));

        assert!(resent.supersedes(&first) && !resent.supersedes(&again));
        assert!(!after(&again, Failed, 70).supersedes(&first));
    }
}

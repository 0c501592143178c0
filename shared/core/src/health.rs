//! What is known of a member that is failing, behind or paused. A healthy member has none of it.
//!
//! A member has a *hold* while its posts wait in a backlog instead of being sent as they come.
//! One chain of jobs then makes all of the calls to it; [`crate::delivery::chain`] has that chain's rules.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::PostId;
use crate::member_state::State;
use crate::reason::{Fault, Reason};
use crate::time::Timestamp;

/// A member is down when this many posts have failed with no success between them, or one fewer if it hangs.
const POSTS_TO_BE_DOWN: usize = 3;

/// Calls that were open together each ask for a wait that ends a little later, which is not worth a write each.
const SAME_WAIT: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing: Option<Failing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_since: Option<Timestamp>,
    /// No post is for it, and none waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disabled_since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
}

/// Calls have failed, and none has succeeded since.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failing {
    pub since: Timestamp,
    pub last: Reason,
    /// The posts that count towards being down.
    pub posts: Vec<PostId>,
    /// When all this was first read back. A success clears it only if it is there to be seen, so
    /// only from this time on is it certain that there has been none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certain_since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub down: Option<Down>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Down {
    /// How many have failed.
    pub probes: u32,
    #[serde(rename = "last_call")]
    pub last_called_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub since: Timestamp,
    /// The one step of the chain that is alive. There is none while the backlog is empty or paused.
    #[serde(rename = "probe", default, skip_serializing_if = "Option::is_none")]
    pub step: Option<NextStep>,
    /// When a POST from the member last brought a step forward.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub woken_at: Option<Timestamp>,
    /// From `Retry-After`, or from the member's rate limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    /// The member's window, as the last step left it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<usize>,
    /// Since then, each step has been refused with 429 or has had no turn on the member's host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stalled_since: Option<Timestamp>,
    /// How old the oldest post was when the last step ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_seconds: Option<u64>,
    /// The chain has started every post, so new ones need not wait. Without this a steady stream would keep it going for ever.
    #[serde(rename = "caught_up", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_caught_up: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NextStep {
    pub token: String,
    pub at: Timestamp,
    /// The job that had to queue it. If that one comes again, it may not have.
    pub queued_by: String,
    /// Who is running it, and when they last said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<(String, Timestamp)>,
}

#[derive(Debug, Clone)]
pub struct FailedCall {
    pub reason: Reason,
    /// Its post, if it counts towards being down.
    pub post: Option<PostId>,
}

impl FailedCall {
    pub fn has_hung(&self) -> bool {
        self.reason == Reason::Unreachable(Fault::Timeout)
    }
}

impl Health {
    pub fn is_clear(&self) -> bool {
        *self == Self::default()
    }

    /// As far as the health alone tells.
    pub fn state(&self) -> State {
        match &self.hold {
            _ if self.disabled_since.is_some() => State::Disabled,
            _ if self.paused_since.is_some() => State::Paused,
            Some(hold) if self.down().is_some() || hold.stalled_since.is_some() => State::Held,
            Some(hold) if hold.step.is_some() || self.failing.is_none() => State::Behind,
            _ if self.failing.is_some() => State::Failing,
            _ => State::Active,
        }
    }

    /// Whether it may have a backlog.
    pub fn is_held(&self) -> bool {
        self.hold.is_some()
    }

    pub fn down(&self) -> Option<&Down> {
        self.failing.as_ref()?.down.as_ref()
    }

    pub fn next_step(&self) -> Option<&NextStep> {
        self.hold.as_ref()?.step.as_ref()
    }

    pub fn stalled_since(&self) -> Option<Timestamp> {
        self.hold.as_ref()?.stalled_since
    }

    pub fn not_before(&self) -> Timestamp {
        self.hold.as_ref().and_then(|hold| hold.not_before).unwrap_or(Timestamp::EPOCH)
    }

    /// From now on, its posts join its backlog.
    pub fn start_hold(&mut self, now: Timestamp) -> &mut Hold {
        let hold = self.ensure_hold(now);
        hold.is_caught_up = false;
        hold
    }

    pub(crate) fn ensure_hold(&mut self, now: Timestamp) -> &mut Hold {
        self.hold.get_or_insert(Hold {
            since: now,
            step: None,
            woken_at: None,
            not_before: None,
            window: None,
            stalled_since: None,
            lag_seconds: None,
            is_caught_up: false,
        })
    }

    /// The member has asked for no calls until then.
    pub fn hold_until(&mut self, until: Timestamp, now: Timestamp) {
        let hold = self.start_hold(now);
        if hold.not_before.is_none_or(|known| known + SAME_WAIT < until) {
            hold.not_before = Some(until);
        }
    }

    /// Whether a success would change it.
    pub fn awaits_success(&self) -> bool {
        self.failing.is_some() || self.stalled_since().is_some()
    }

    /// Trouble that began after `at` stays.
    pub fn note_success(&mut self, at: Timestamp) {
        self.failing.take_if(|failing| failing.since <= at);
        if let Some(hold) = &mut self.hold {
            hold.stalled_since.take_if(|since| *since <= at);
        }
    }

    /// `now` must be later than the read that gave `self`.
    pub fn note_failure(&mut self, call: &FailedCall, now: Timestamp) {
        self.note_read(now);
        let new =
            || Failing { since: now, last: call.reason, posts: Vec::new(), certain_since: None, down: None };
        let failing = self.failing.get_or_insert_with(new);
        failing.last = call.reason;
        if failing.down.is_none()
            && let Some(post) = call.post.as_ref().filter(|post| !failing.posts.contains(post))
        {
            failing.posts.push(post.clone());
            if failing.posts.len() + usize::from(call.has_hung()) >= POSTS_TO_BE_DOWN {
                failing.down = Some(Down { probes: 0, last_called_at: now });
                self.start_hold(now);
            }
        }
    }

    pub(crate) fn note_read(&mut self, now: Timestamp) {
        if let Some(failing) = &mut self.failing {
            failing.certain_since.get_or_insert(now);
        }
    }

    /// It ends whatever would keep the next step from emptying the backlog.
    pub fn disable(&mut self, now: Timestamp) {
        self.disabled_since.get_or_insert(now);
        self.paused_since = None;
        self.failing = None;
        if let Some(hold) = &mut self.hold {
            hold.stalled_since = None;
        }
    }

    pub fn pause(&mut self, now: Timestamp) {
        self.paused_since.get_or_insert(now);
        self.start_hold(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::MINUTE;

    const NOW: Timestamp = Timestamp::EPOCH;

    fn fail(health: &mut Health, post: u8, fault: Fault, now: Timestamp) {
        let post = Some(format!("{post:032x}").parse().unwrap());
        health.note_failure(&FailedCall { reason: Reason::Unreachable(fault), post }, now);
    }

    #[test]
    fn three_posts_in_a_row_make_a_member_down_or_two_that_hang_but_never_one() {
        for (posts, fault, is_down) in [
            (&[1, 2, 3][..], Fault::Connect, true),
            (&[1, 2, 1, 2], Fault::Connect, false),
            (&[1, 2], Fault::Timeout, true),
            (&[1, 1, 1], Fault::Timeout, false),
        ] {
            let mut health = Health::default();
            posts.iter().for_each(|&post| fail(&mut health, post, fault, NOW));
            assert_eq!((health.down().is_some(), health.is_held()), (is_down, is_down), "{posts:?}");
        }
    }

    #[test]
    fn a_success_clears_only_the_trouble_that_began_before_it() {
        let mut health = Health::default();
        fail(&mut health, 1, Fault::Connect, NOW + MINUTE);
        health.note_success(NOW);
        assert!(health.awaits_success());
        health.note_success(NOW + MINUTE);
        assert!(health.is_clear());
    }
}

//! What is known of a member that is failing, slow or paused. A healthy member has none of it.
//!
//! A member is *held* while its posts wait in a backlog instead of being sent as they come.
//! One chain of *probe* jobs then makes all of the calls to it; [`crate::delivery::probing`] has that chain's rules.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::PostId;
use crate::reason::Reason;
use crate::time::{MINUTE, Timestamp};

/// An invocation lasts as long as its slowest call, and there are few instances.
pub const SLOW_CALL: Duration = Duration::from_millis(2_500);

/// One slow call keeps a member apart for this long, or one that is often slow would keep coming back.
const SLOW_FOR: Duration = Duration::from_mins(5);

/// A member is down when this many posts have failed with no success between them, or one fewer if it hangs.
const POSTS_TO_BE_DOWN: usize = 3;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing: Option<Failing>,
    /// The first prompt call from this time on ends it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slow_until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_since: Option<Timestamp>,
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

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Down {
    /// How many have failed.
    pub probes: u32,
    #[serde(rename = "last_call")]
    pub last_called_at: Timestamp,
    /// What the member asked for with `Retry-After`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    /// How far the probes that go through the backlog in turn have come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub since: Timestamp,
    /// The one probe job that is alive. There is none while the backlog is empty or paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
    /// When a POST from the member last brought a probe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub woken_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub token: String,
    pub at: Timestamp,
    /// The job or message that had to queue it. If that one comes again, it may not have.
    pub queued_by: String,
    /// The message that is running it, and since when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<(String, Timestamp)>,
}

#[derive(Debug, Clone)]
pub struct FailedCall {
    pub reason: Reason,
    /// Its post, if it counts towards being down.
    pub post: Option<PostId>,
    pub was_slow: bool,
    pub not_before: Option<Timestamp>,
}

impl Health {
    pub fn is_clear(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_held(&self) -> bool {
        self.hold.is_some()
    }

    pub fn is_slow(&self) -> bool {
        self.slow_until.is_some()
    }

    pub fn down(&self) -> Option<&Down> {
        self.failing.as_ref()?.down.as_ref()
    }

    pub fn probe(&self) -> Option<&Probe> {
        self.hold.as_ref()?.probe.as_ref()
    }

    pub fn start_hold(&mut self, now: Timestamp) -> &mut Hold {
        self.hold.get_or_insert(Hold { since: now, probe: None, woken_at: None })
    }

    /// Notes how long a call took, whatever its answer was.
    pub fn note_pace(&mut self, was_slow: bool, now: Timestamp) {
        if !was_slow {
            self.slow_until.take_if(|until| *until <= now);
        } else if self.slow_until.is_none_or(|until| until + MINUTE < now + SLOW_FOR) {
            // At most once a minute, since each change is a write.
            self.slow_until = Some(now + SLOW_FOR);
            self.start_hold(now);
        }
    }

    /// Its turn never came, because calls to its host were slow. One prompt call of its own ends that.
    pub fn note_slow_host(&mut self, now: Timestamp) {
        self.slow_until.get_or_insert(now);
        self.start_hold(now);
    }

    pub fn note_success(&mut self) {
        self.failing = None;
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
            if failing.posts.len() + usize::from(call.was_slow) >= POSTS_TO_BE_DOWN {
                failing.down =
                    Some(Down { probes: 0, last_called_at: now, not_before: call.not_before, cursor: None });
                self.start_hold(now);
            }
        }
    }

    pub(crate) fn note_read(&mut self, now: Timestamp) {
        if let Some(failing) = &mut self.failing {
            failing.certain_since.get_or_insert(now);
        }
    }

    /// Whether it is certain that no call has succeeded since `time`.
    pub fn has_had_no_success_since(&self, time: Timestamp) -> bool {
        self.failing.as_ref().and_then(|failing| failing.certain_since).is_some_and(|certain| certain <= time)
    }

    pub fn pause(&mut self, now: Timestamp) {
        self.paused_since.get_or_insert(now);
        self.start_hold(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::EPOCH;

    fn fail(health: &mut Health, post: u8, was_slow: bool) {
        let post = Some(format!("{post:032x}").parse().unwrap());
        health.note_failure(&FailedCall { reason: Reason::OutOfTime, post, was_slow, not_before: None }, NOW);
    }

    #[test]
    fn three_posts_in_a_row_make_a_member_down_or_two_that_hang_but_never_one() {
        for (posts, was_slow, is_down) in [
            (&[1, 2, 3][..], false, true),
            (&[1, 2, 1, 2], false, false),
            (&[1, 2], true, true),
            (&[1, 1, 1], true, false),
        ] {
            let mut health = Health::default();
            posts.iter().for_each(|&post| fail(&mut health, post, was_slow));
            assert_eq!((health.down().is_some(), health.is_held()), (is_down, is_down), "{posts:?}");
        }
    }

    #[test]
    fn a_slow_call_keeps_a_member_apart_until_a_prompt_one_five_minutes_later() {
        let mut health = Health::default();
        health.note_pace(true, NOW);
        health.note_pace(false, NOW + SLOW_FOR - MINUTE);
        assert!(health.is_slow() && health.is_held());
        health.note_pace(false, NOW + SLOW_FOR);
        assert!(!health.is_slow());
    }
}

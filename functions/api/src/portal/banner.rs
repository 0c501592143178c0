//! The line with which a page tells of the change that led to it. It is shown only while it is true.

use std::time::Duration;

use postroom_core::member_state::State;
use postroom_core::time::Timestamp;

use super::fields::Fields;

const SHOWN_FOR: Duration = Duration::from_mins(2);

/// A URL names it, so that no link can put words on a page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Done {
    Added,
    Saved,
    Paused,
    Resumed,
    Deleted,
    Rotated,
    Restored,
    Queued,
    NoneQueued,
}

/// What the page knows of the endpoint or the event that it shows.
#[derive(Debug, Clone, Copy, Default)]
pub struct Facts {
    pub state: Option<State>,
    pub is_anything_waiting: bool,
}

const ALL: [(Done, &str, &str); 9] = [
    (Done::Added, "added", "The endpoint is added. Give it the secret below."),
    (Done::Saved, "saved", "The changes were saved."),
    (Done::Paused, "paused", "The endpoint is paused."),
    (Done::Resumed, "resumed", "What waited is on its way. Load this page again to see how it went."),
    (Done::Deleted, "deleted", "The endpoint is deleted."),
    (Done::Rotated, "rotated", "This is the new secret. Give it to your endpoint now."),
    (Done::Restored, "restored", "The endpoint is restored."),
    (Done::Queued, "queued", "It is queued. Load this page again to see how it went."),
    (Done::NoneQueued, "none", "There was nothing to send."),
];

impl Done {
    pub fn to_query(self, now: Timestamp) -> String {
        let name = ALL.iter().find(|(done, ..)| *done == self).map_or("", |(_, name, _)| name);
        format!("done={name}&at={}", now.seconds())
    }

    fn is_true(self, Facts { state, is_anything_waiting }: Facts) -> bool {
        let is_taking_events = matches!(state, Some(State::Active | State::Behind));
        match self {
            Self::Paused => state == Some(State::Paused),
            Self::Resumed => is_taking_events && is_anything_waiting,
            Self::Restored => is_taking_events,
            Self::Queued => is_anything_waiting,
            Self::Added | Self::Saved | Self::Deleted | Self::Rotated | Self::NoneQueued => true,
        }
    }
}

pub fn is_fresh(query: &Fields, now: Timestamp) -> bool {
    query.get("at").parse().is_ok_and(|seconds: u64| now.seconds().abs_diff(seconds) <= SHOWN_FOR.as_secs())
}

pub fn words(query: &Fields, facts: Facts, now: Timestamp) -> Option<&'static str> {
    let (done, _, words) = ALL.into_iter().find(|(_, name, _)| *name == query.get("done"))?;
    (is_fresh(query, now) && done.is_true(facts)).then_some(words)
}

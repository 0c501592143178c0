//! The calls that one job makes together.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use postroom_core::time::Timestamp;

/// A run to one member stops after this many failures in a row: the member is probably down again.
const FAILURES_TO_STOP: u32 = 3;

#[derive(Debug)]
pub struct Run {
    start_by: Timestamp,
    /// Present if all of the calls go to one member.
    answers: Option<Answers>,
}

#[derive(Debug, Default)]
struct Answers {
    has_succeeded: AtomicBool,
    failures_in_a_row: AtomicU32,
}

impl Run {
    pub fn until(start_by: Timestamp) -> Self {
        Self { start_by, answers: None }
    }

    pub fn for_one_member(self) -> Self {
        Self { answers: Some(Answers::default()), ..self }
    }

    pub fn is_for_one_member(&self) -> bool {
        self.answers.is_some()
    }

    pub fn may_start_call(&self, now: Timestamp) -> bool {
        let failures =
            self.answers.as_ref().map_or(0, |answers| answers.failures_in_a_row.load(Ordering::Relaxed));
        now <= self.start_by && failures < FAILURES_TO_STOP
    }

    pub fn note(&self, is_success: bool) {
        let Some(answers) = &self.answers else { return };
        if is_success {
            answers.has_succeeded.store(true, Ordering::Relaxed);
            answers.failures_in_a_row.store(0, Ordering::Relaxed);
        } else {
            answers.failures_in_a_row.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Whether the one member has taken a post in this run.
    pub fn has_succeeded(&self) -> bool {
        self.answers.as_ref().is_some_and(|answers| answers.has_succeeded.load(Ordering::Relaxed))
    }
}

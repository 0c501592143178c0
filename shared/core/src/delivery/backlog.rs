//! A held member's backlog.

use serde::{Deserialize, Serialize};

use super::job::{Job, Marks, Recipient};
use crate::format::{Kind, Versioned};
use crate::post::PostRef;
use crate::time::Timestamp;

/// One post that waits for one member.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    pub post: PostRef,
    /// The number that its next call will have.
    pub attempt: u32,
    #[serde(flatten)]
    pub marks: Marks,
    /// Random, so that taking this entry out cannot take out one that was written in its place.
    pub stamp: String,
}

impl Versioned for Waiting {
    const KIND: Kind = Kind::Waiting;
}

impl Waiting {
    pub fn of(job: &Job, stamp: String) -> Self {
        Self { post: job.post.clone(), attempt: job.attempt, marks: job.marks, stamp }
    }

    /// The job that one call with this post stands for, in the records and for its retry.
    pub fn to_job(&self, origin: &str, member: &Recipient) -> Job {
        Job { marks: self.marks, ..Job::new(origin, &self.post, self.attempt, vec![member.clone()]) }
    }

    pub fn waiting_since(&self) -> Timestamp {
        self.marks.waiting_since(&self.post)
    }
}

//! Jobs: one attempt at one post for a few members. A job is one queue message.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::format::{Kind, UnknownVersion, Versioned};
use crate::ids::{JobId, MembershipId};
use crate::member::Member;
use crate::post::PostRef;
use crate::time::Timestamp;
use crate::url::ParticipantUrl;

/// The queue that a job travels on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// First attempts at members that answer promptly.
    First,
    /// Everything that must not crowd those out: retries, replays and slow members.
    Retry,
}

/// One membership of one URL.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipient {
    pub url: ParticipantUrl,
    pub membership: MembershipId,
}

impl From<&Member> for Recipient {
    fn from(member: &Member) -> Self {
        Self { url: member.url.clone(), membership: member.membership.clone() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub post: PostRef,
    /// Counts from 1.
    pub attempt: u32,
    /// SQS delays stop at 15 minutes, so the job itself says when it is due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    /// When this attempt was first put off for lack of time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub postponed_since: Option<Timestamp>,
    pub members: Vec<Recipient>,
}

#[derive(Debug, thiserror::Error)]
pub enum JobDecodeError {
    /// Holds no part of the message, which may be anything and ends up in logs.
    #[error("the message is not a job (line {line}, column {column})")]
    Shape { line: usize, column: usize },
    #[error(transparent)]
    Version(#[from] UnknownVersion),
}

#[derive(Serialize)]
struct Message<'a> {
    v: u32,
    #[serde(flatten)]
    job: &'a Job,
}

#[derive(Deserialize)]
struct Version {
    v: u32,
}

impl Versioned for Job {
    const KIND: Kind = Kind::Job;
}

impl Job {
    /// The id covers the members as well as the origin: a repeated fan-out may cut the room
    /// differently, and only a job with the very same members may be skipped as a repeat.
    pub fn new(origin: &str, post: &PostRef, attempt: u32, members: Vec<Recipient>) -> Self {
        let listed = members.iter().flat_map(|member| [member.url.as_str(), member.membership.as_str()]);
        let id = JobId::derive([origin].into_iter().chain(listed));
        Self { id, post: post.clone(), attempt, not_before: None, postponed_since: None, members }
    }

    /// First attempts for all of `members`, keeping neighbours together.
    pub fn in_chunks(origin: &str, post: &PostRef, members: &[Recipient], size: usize) -> Vec<Self> {
        members.chunks(size.max(1)).map(|chunk| Self::new(origin, post, 1, chunk.to_vec())).collect()
    }

    /// When this attempt could first have been made.
    pub fn due_since(&self) -> Timestamp {
        self.not_before.unwrap_or(self.post.received_at)
    }

    /// How long it is until the job is due.
    pub fn wait(&self, now: Timestamp) -> Duration {
        self.not_before.map_or(Duration::ZERO, |due| due.since(now))
    }

    pub fn encode(&self) -> String {
        crate::posta::json::to_string(&Message { v: self.version(), job: self })
    }

    pub fn decode(message: &str) -> Result<Self, JobDecodeError> {
        let shape =
            |error: serde_json::Error| JobDecodeError::Shape { line: error.line(), column: error.column() };
        Self::KIND.check(serde_json::from_str::<Version>(message).map_err(shape)?.v)?;
        serde_json::from_str(message).map_err(shape)
    }
}

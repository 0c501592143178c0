//! Jobs: one attempt at one post for a few members.

use serde::{Deserialize, Serialize};

use crate::ids::{JobId, MembershipId};
use crate::member::Member;
use crate::member_key::MemberKey;
use crate::post::PostRef;
use crate::time::Timestamp;

/// The queue that a job travels on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// First attempts, retries, and probes of members that answer promptly.
    Prompt,
    /// Everything that may take long, and must not crowd those out: slow members, crowded hosts and replays.
    Slow,
}

/// One membership of one member.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipient {
    #[serde(rename = "url")]
    pub key: MemberKey,
    pub membership: MembershipId,
}

impl From<&Member> for Recipient {
    fn from(member: &Member) -> Self {
        Self { key: member.key.clone(), membership: member.membership.clone() }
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
    #[serde(flatten)]
    pub marks: Marks,
    pub members: Vec<Recipient>,
}

/// What a post's attempts at a member carry from one to the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    /// When an operator sent the post again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replayed_at: Option<Timestamp>,
    /// Many members answered 401 at once, so a 401 is not counted until the retries are spent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubted: bool,
    /// It failed while the member took other posts, so those go first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
}

impl Marks {
    /// When the post's hold began.
    pub fn waiting_since(&self, post: &PostRef) -> Timestamp {
        self.replayed_at.unwrap_or(post.received_at)
    }
}

impl Job {
    /// The id covers the members as well as the origin: a repeated fan-out may cut the room
    /// differently, and only a job with the very same members may be skipped as a repeat.
    pub fn new(origin: &str, post: &PostRef, attempt: u32, members: Vec<Recipient>) -> Self {
        let listed = members.iter().flat_map(|member| [member.key.as_str(), member.membership.as_str()]);
        let id = JobId::derive([origin].into_iter().chain(listed));
        Self {
            id,
            post: post.clone(),
            attempt,
            not_before: None,
            postponed_since: None,
            marks: Marks::default(),
            members,
        }
    }

    /// First attempts for all of `members`, keeping neighbours together.
    pub fn in_chunks(origin: &str, post: &PostRef, members: &[Recipient], size: usize) -> Vec<Self> {
        members.chunks(size.max(1)).map(|chunk| Self::new(origin, post, 1, chunk.to_vec())).collect()
    }

    pub fn lane(&self) -> Lane {
        let is_replay = self.attempt == 1 && self.marks.replayed_at.is_some();
        if is_replay || self.postponed_since.is_some() { Lane::Slow } else { Lane::Prompt }
    }
}

//! An attempt's id. It holds all that is needed to find the attempt, so it needs no index.

use std::fmt;
use std::str::FromStr;

use super::record::JobRecord;
use crate::ids::PostId;
use crate::member_key::MemberKey;

const PREFIX: &str = "att_";

/// Of the job's id. They need only tell one member's attempts at one post apart.
const JOB_DIGITS: usize = 12;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AttemptId {
    pub post: PostId,
    pub member: MemberKey,
    job: String,
}

#[derive(Debug, thiserror::Error)]
#[error("an attempt's id starts with {PREFIX}; this one may have been cut short")]
pub struct InvalidAttemptId;

impl AttemptId {
    pub fn new(post: &PostId, member: &MemberKey, record: &JobRecord) -> Self {
        Self { post: post.clone(), member: member.clone(), job: format!("{:.JOB_DIGITS$}", record.job) }
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}_{}_{}", self.post, self.job, self.member.id())
    }
}

impl FromStr for AttemptId {
    type Err = InvalidAttemptId;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (post, rest) = typed.trim().strip_prefix(PREFIX)?.split_once('_')?;
            let (job, member) = rest.split_once('_')?;
            Some(Self { post: post.parse().ok()?, member: MemberKey::from_id(member)?, job: job.to_owned() })
        };
        read().ok_or(InvalidAttemptId)
    }
}

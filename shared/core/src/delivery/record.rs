//! Job records: the delivery log, and what lets a repeated job be skipped.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::delivery::job::{Job, Recipient};
use crate::delivery::outcome::{Outcome, Reason};

use crate::format::{Kind, Versioned};
use crate::ids::JobId;
use crate::member_key::MemberKey;
use crate::text::{one_line, prefix_bytes};
use crate::time::Timestamp;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobRecord {
    pub job: JobId,
    pub attempt: u32,
    pub finished_at: Timestamp,
    /// An operator sent the post again.
    pub replay: bool,
    /// In order of key.
    pub delivered: Vec<MemberKey>,
    pub undelivered: BTreeMap<MemberKey, Outcome>,
    /// Their calls had not ended. They are [the rest](Self::rest) of the job, which has a record of its own.
    pub(super) pending: Vec<MemberKey>,
    /// For the webhook members that were called.
    pub(super) calls: BTreeMap<MemberKey, CallDetails>,
}

/// How much of a failed call's response is kept.
pub const RESPONSE_BYTES: usize = 1_024;

/// What a member's owner needs to see of a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallDetails {
    /// Absent if no answer came. A stored failure has it in its outcome.
    #[serde(skip)]
    pub status: Option<u16>,
    pub millis: u64,
    /// The start of the body, with its control characters escaped.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub response: String,
}

impl CallDetails {
    pub fn new(status: Option<u16>, took: Duration, body: &[u8]) -> Self {
        let response = one_line(String::from_utf8_lossy(body).trim());
        let millis = took.as_millis().try_into().unwrap_or(u64::MAX);
        Self { status, millis, response: prefix_bytes(&response, RESPONSE_BYTES).to_owned() }
    }
}

impl Versioned for JobRecord {
    const KIND: Kind = Kind::Record;
}

impl JobRecord {
    /// `attempt_of` has nothing for a member whose call has not ended.
    pub fn new(
        job: &Job,
        finished_at: Timestamp,
        mut attempt_of: impl FnMut(&MemberKey) -> Option<(Outcome, Option<CallDetails>)>,
    ) -> Self {
        let mut record = Self {
            job: job.id.clone(),
            attempt: job.attempt,
            finished_at,
            replay: job.replayed_at.is_some(),
            delivered: Vec::new(),
            undelivered: BTreeMap::new(),
            pending: Vec::new(),
            calls: BTreeMap::new(),
        };
        for Recipient { key, .. } in &job.members {
            let Some((outcome, call)) = attempt_of(key) else {
                record.pending.push(key.clone());
                continue;
            };
            record.calls.extend(call.map(|call| (key.clone(), call)));
            match outcome {
                Outcome::Delivered => record.delivered.push(key.clone()),
                _ => drop(record.undelivered.insert(key.clone(), outcome)),
            }
        }
        record.delivered.sort();
        record
    }

    pub fn call(&self, member: &MemberKey) -> Option<&CallDetails> {
        self.calls.get(member)
    }

    /// With no trace of `member`.
    pub fn without(&self, member: &MemberKey) -> Self {
        let mut rest = self.clone();
        rest.delivered.retain(|other| other != member);
        rest.undelivered.remove(member);
        rest.pending.retain(|other| other != member);
        rest.calls.remove(member);
        rest
    }

    pub fn outcome_of(&self, member: &MemberKey) -> Option<Outcome> {
        let is_delivered = self.delivered.binary_search(member).is_ok();
        is_delivered.then_some(Outcome::Delivered).or_else(|| self.undelivered.get(member).copied())
    }

    pub fn outcomes(&self) -> impl Iterator<Item = (&MemberKey, Outcome)> {
        let delivered = self.delivered.iter().map(|member| (member, Outcome::Delivered));
        delivered.chain(self.undelivered.iter().map(|(member, &outcome)| (member, outcome)))
    }

    /// All who are named in it, with an outcome or without.
    pub fn members(&self) -> impl Iterator<Item = &MemberKey> {
        self.outcomes().map(|(member, _)| member).chain(&self.pending)
    }

    /// What is left of `job`. Like the retries, it depends on the job and this record alone,
    /// so a repeat that finds the record names the very same one.
    pub fn rest(&self, job: &Job) -> Option<Job> {
        let pending = job.members.iter().filter(|member| self.pending.contains(&member.key));
        let pending: Vec<Recipient> = pending.cloned().collect();
        (!pending.is_empty()).then(|| job.for_members(pending))
    }

    /// The jobs that follow from `job`.
    pub fn retries(&self, job: &Job) -> Vec<Job> {
        let mut by_due_time: BTreeMap<Option<Timestamp>, Vec<Recipient>> = BTreeMap::new();
        for member in &job.members {
            let due = match self.undelivered.get(&member.key) {
                Some(Outcome::Retrying { at, .. }) => Some(*at),
                Some(Outcome::Postponed) => None,
                _ => continue,
            };
            by_due_time.entry(due).or_default().push(member.clone());
        }

        let is_doubted =
            |member: &Recipient| self.undelivered[&member.key].reason() == Some(Reason::ManyUnverified);
        let retry = |(due, members): (Option<Timestamp>, Vec<Recipient>)| Job {
            attempt: job.attempt.saturating_add(due.is_some().into()),
            not_before: due,
            doubted: job.doubted || members.iter().any(is_doubted),
            ..job.for_members(members)
        };
        by_due_time.into_iter().map(retry).collect()
    }
}

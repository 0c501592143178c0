//! Job records: the delivery log, and what lets a repeated job be skipped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::delivery::job::{Job, Marks, Recipient};
use crate::delivery::outcome::{Outcome, Reason};
use crate::format::{Kind, Versioned};
use crate::ids::JobId;
use crate::time::Timestamp;
use crate::url::ParticipantUrl;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRecord {
    pub job: JobId,
    pub attempt: u32,
    pub finished_at: Timestamp,
    /// An operator sent the post again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replay: bool,
    /// A bare list, because it is nearly everyone and each kilobyte is a write unit.
    pub delivered: Vec<ParticipantUrl>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub undelivered: BTreeMap<ParticipantUrl, Outcome>,
}

impl Versioned for JobRecord {
    const KIND: Kind = Kind::Record;

    fn version(&self) -> u32 {
        self.undelivered.values().map(Outcome::first_version).max().unwrap_or(1)
    }
}

impl JobRecord {
    pub fn new(
        job: &Job,
        finished_at: Timestamp,
        outcomes: impl IntoIterator<Item = (ParticipantUrl, Outcome)>,
    ) -> Self {
        let (mut delivered, mut undelivered) = (Vec::new(), BTreeMap::new());
        for (url, outcome) in outcomes {
            if outcome == Outcome::Delivered {
                delivered.push(url);
            } else {
                undelivered.insert(url, outcome);
            }
        }
        Self {
            job: job.id.clone(),
            attempt: job.attempt,
            finished_at,
            replay: job.marks.replayed_at.is_some(),
            delivered,
            undelivered,
        }
    }

    pub fn outcomes(&self) -> impl Iterator<Item = (&ParticipantUrl, Outcome)> {
        let delivered = self.delivered.iter().map(|url| (url, Outcome::Delivered));
        delivered.chain(self.undelivered.iter().map(|(url, &outcome)| (url, outcome)))
    }

    /// The jobs that follow from `job`. They depend on the job and this record alone, so a
    /// repeat that finds the record names the very same ones.
    pub fn retries(&self, job: &Job) -> Vec<Job> {
        let mut by_due_time: BTreeMap<Option<Timestamp>, Vec<Recipient>> = BTreeMap::new();
        for member in &job.members {
            let due = match self.undelivered.get(&member.url) {
                Some(Outcome::Retrying { at, .. }) => Some(*at),
                Some(Outcome::Postponed) => None,
                _ => continue,
            };
            by_due_time.entry(due).or_default().push(member.clone());
        }
        by_due_time
            .into_iter()
            .map(|(due, members)| {
                let is_doubted = |member: &Recipient| {
                    self.undelivered[&member.url].reason() == Some(Reason::ManyUnverified)
                };
                let marks =
                    Marks { doubted: job.marks.doubted || members.iter().any(is_doubted), ..job.marks };
                let next = Job { marks, ..Job::new(job.id.as_str(), &job.post, job.attempt, members) };
                match due {
                    Some(_) => Job { attempt: job.attempt.saturating_add(1), not_before: due, ..next },
                    None => Job {
                        not_before: job.not_before,
                        postponed_since: job.postponed_since.or(Some(self.finished_at)),
                        ..next
                    },
                }
            })
            .collect()
    }
}

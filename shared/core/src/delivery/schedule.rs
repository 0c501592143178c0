//! When a transient failure is tried again, and when it no longer is.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::delivery::job::Job;
use crate::delivery::outcome::{Outcome, Reason};
use crate::time::{DAY, Timestamp};

/// The longest `Retry-After` that is honoured in full.
pub const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

/// How long an attempt may be put off for lack of time. Deliver feeds its own queue, and
/// this is what ends that chain.
pub const MAX_POSTPONEMENT: Duration = Duration::from_hours(6);

/// The waits before the second and later attempts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RetrySchedule(Vec<Duration>);

impl Default for RetrySchedule {
    fn default() -> Self {
        Self([5, 30, 5 * 60, 30 * 60].map(Duration::from_secs).to_vec())
    }
}

impl RetrySchedule {
    /// The outcome of a transient failure of `attempt`. A member may lengthen the wait, never shorten it.
    pub fn after_transient(
        &self,
        attempt: u32,
        reason: Reason,
        retry_after: Option<Duration>,
        now: Timestamp,
    ) -> Outcome {
        let asked = retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
        match self.0.get(attempt.saturating_sub(1) as usize) {
            Some(&wait) => Outcome::Retrying { reason, at: now + wait.max(asked) },
            None => Outcome::GaveUp(reason),
        }
    }
}

/// The outcome for a member whose turn did not come.
pub fn after_untried(job: &Job, now: Timestamp) -> Outcome {
    match job.postponed_since {
        Some(since) if now.since(since) > MAX_POSTPONEMENT => Outcome::GaveUp(Reason::OutOfTime),
        _ => Outcome::Postponed,
    }
}

/// Reads `Retry-After` as seconds or an HTTP date. Anything else counts as absent.
pub fn parse_retry_after(header: &str, now: Timestamp) -> Option<Duration> {
    let header = header.trim();
    if !header.is_empty() && header.bytes().all(|b| b.is_ascii_digit()) {
        return Some(Duration::from_secs(header.parse().unwrap_or(u64::MAX)));
    }
    let wait = Timestamp::from(httpdate::parse_http_date(header).ok()?).since(now);
    // Whole seconds, so that members given one date share one retry job.
    Some(Duration::from_secs(wait.as_secs() + u64::from(wait.subsec_nanos() > 0)))
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidSchedule {
    #[error("{0:?} is not a wait such as 5s or 30m")]
    Wait(String),
    #[error("the waits must add up to less than a day")]
    TooLong,
}

impl FromStr for RetrySchedule {
    type Err = InvalidSchedule;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let waits = list
            .split(',')
            .map(|wait| {
                humantime::parse_duration(wait.trim()).map_err(|_| InvalidSchedule::Wait(wait.to_owned()))
            })
            .collect::<Result<Vec<_>, _>>()?;
        let total = waits.iter().fold(Duration::ZERO, |sum, &wait| sum.saturating_add(wait));
        if total < DAY { Ok(Self(waits)) } else { Err(InvalidSchedule::TooLong) }
    }
}

impl fmt::Display for RetrySchedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let waits: Vec<String> = self
            .0
            .iter()
            .map(|&wait| humantime::format_duration(wait).to_string().replace(' ', ""))
            .collect();
        f.write_str(&waits.join(","))
    }
}

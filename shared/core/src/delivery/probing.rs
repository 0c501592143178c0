//! The chain of probe jobs that serves a held member. Each job makes one probe of a member that is
//! down, or sends a few posts to one that is not, and then queues the next.
//!
//! The member's item names the one job that is alive by a token, and each step replaces the token.
//! So repeats die out. Every rule here gives the same result when it is applied to its own result,
//! because a write that seemed to fail may have applied.

use std::time::Duration;

use super::schedule::RetrySchedule;
use crate::health::{Down, Health, Probe};
use crate::time::{MINUTE, Timestamp};

/// A probe that is this late is taken to be lost. It is longer than a queue's visibility time-out.
const OVERDUE: Duration = Duration::from_mins(15);

/// Why a probe is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProbeReason {
    /// A post has joined the backlog.
    Post,
    /// The member has sent us something, so it may be back.
    Member,
    Operator,
}

/// Who is changing the chain, and when.
#[derive(Debug, Clone, Copy)]
pub struct Caller<'a> {
    /// The same when the caller's job comes again.
    pub id: &'a str,
    /// Random: the token of the next probe, if one is made.
    pub fresh_token: &'a str,
    pub schedule: &'a RetrySchedule,
    pub now: Timestamp,
}

/// What a probe job finds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProbeClaim {
    Won,
    /// It has been done before, and may have stopped before it queued this one.
    Done(Probe),
    Stale,
}

/// Which post a probe carries. They take turns, so that no post that always fails keeps a member down.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pick {
    /// Of the oldest few.
    LeastTried,
    NextInTurn,
    Newest,
}

impl Down {
    /// When the next probe is due if nothing brings it forward.
    pub fn next_probe(&self, schedule: &RetrySchedule) -> Timestamp {
        let scheduled = self.last_called_at + schedule.wait_after(self.probes.saturating_add(1));
        scheduled.max(self.not_before.unwrap_or(scheduled))
    }

    pub fn pick(&self) -> Pick {
        [Pick::LeastTried, Pick::NextInTurn, Pick::LeastTried, Pick::Newest][self.probes as usize % 4]
    }
}

impl Health {
    fn scheduled_probe(&self, schedule: &RetrySchedule, now: Timestamp) -> Timestamp {
        self.down().map_or(now, |down| down.next_probe(schedule).max(now))
    }

    /// A new post brings the probe forward, but the longer a member has been down, the less.
    fn probe_for_new_post(&self, schedule: &RetrySchedule, now: Timestamp) -> Timestamp {
        let (Some(failing), Some(down)) = (&self.failing, self.down()) else { return now };
        let soonest = down.last_called_at + MINUTE.max(down.last_called_at.since(failing.since) / 10);
        soonest.max(down.not_before.unwrap_or(now)).max(now).min(self.scheduled_probe(schedule, now))
    }

    /// Makes sure that a probe will come in good time. Returns the one that the caller must queue.
    pub fn request_probe(&mut self, why: ProbeReason, caller: Caller<'_>) -> Option<Probe> {
        let Caller { id, now, .. } = caller;
        let (for_new_post, scheduled) =
            (self.probe_for_new_post(caller.schedule, now), self.scheduled_probe(caller.schedule, now));
        let is_paused = self.paused_since.is_some();
        let hold = self.start_hold(now);
        if is_paused {
            return None;
        }
        let at = match why {
            ProbeReason::Operator => now,
            ProbeReason::Member if hold.woken_at.is_none_or(|woken| now.since(woken) >= MINUTE) => {
                hold.woken_at = Some(now);
                now
            }
            ProbeReason::Member => scheduled,
            ProbeReason::Post => for_new_post,
        };
        // A probe that is late or early keeps its token, so whichever of its messages comes first runs.
        let token = match &hold.probe {
            None => caller.fresh_token.to_owned(),
            Some(probe) if now.since(probe.claim.as_ref().map_or(probe.at, |&(_, at)| at)) > OVERDUE => {
                probe.token.clone()
            }
            Some(Probe { claim: Some(_), .. }) => return None,
            // Whoever had to queue it may have failed to, and then found the member or the room paused.
            Some(probe) if at < probe.at || why == ProbeReason::Operator => probe.token.clone(),
            Some(probe) => return (probe.queued_by == id).then(|| probe.clone()),
        };
        hold.probe = Some(Probe { token, at, queued_by: id.to_owned(), claim: None });
        hold.probe.clone()
    }

    pub fn claim_probe(&mut self, token: &str, caller: Caller<'_>) -> ProbeClaim {
        match self.hold.as_mut().and_then(|hold| hold.probe.as_mut()) {
            Some(probe)
                if probe.token == token && probe.claim.as_ref().is_none_or(|(by, _)| by == caller.id) =>
            {
                probe.claim = Some((caller.id.to_owned(), caller.now));
                self.note_read(caller.now);
                ProbeClaim::Won
            }
            Some(probe) if probe.queued_by == caller.id && probe.claim.is_none() => {
                ProbeClaim::Done(probe.clone())
            }
            _ => ProbeClaim::Stale,
        }
    }

    /// Ends the step that has `token`, and returns the next one for the caller to queue.
    ///
    /// Without more to do, a member that is well is released. The caller must then read the backlog
    /// again, since a post may have joined it meanwhile.
    pub fn finish_step(&mut self, token: &str, step: &StepEnd, caller: Caller<'_>) -> Option<Probe> {
        let probe = self.probe()?;
        if probe.token != token {
            return (probe.queued_by == caller.id && probe.claim.is_none()).then(|| probe.clone());
        }
        if let Some(failed) = &step.failed_probe
            && let Some(down) = self.failing.as_mut().and_then(|failing| failing.down.as_mut())
        {
            *down = failed.clone();
        }
        let next = (step.has_more && self.paused_since.is_none()).then(|| Probe {
            token: caller.fresh_token.to_owned(),
            at: self.scheduled_probe(caller.schedule, caller.now),
            queued_by: caller.id.to_owned(),
            claim: None,
        });
        if next.is_none() && self.down().is_none() && !self.is_slow() && self.paused_since.is_none() {
            self.hold = None;
        } else {
            self.start_hold(caller.now).probe.clone_from(&next);
        }
        next
    }
}

/// How a step ended.
#[derive(Debug, Clone, Default)]
pub struct StepEnd {
    pub has_more: bool,
    /// If the step was a probe that failed: the member's state after it.
    pub failed_probe: Option<Down>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::Failing;
    use crate::reason::Reason;

    fn minutes(count: u64) -> Timestamp {
        Timestamp::EPOCH + Duration::from_mins(count)
    }

    fn caller<'a>(id: &'a str, schedule: &'a RetrySchedule, now: Timestamp) -> Caller<'a> {
        Caller { id, fresh_token: id, schedule, now }
    }

    /// Down from minute 0, with its ninth probe just failed.
    fn down_until(last_called_at: Timestamp, not_before: Option<Timestamp>) -> Health {
        let down = Some(Down { probes: 9, last_called_at, not_before, cursor: None });
        let failing = Failing {
            since: minutes(0),
            last: Reason::OutOfTime,
            posts: Vec::new(),
            certain_since: None,
            down,
        };
        Health { failing: Some(failing), ..Health::default() }
    }

    #[test]
    fn a_new_post_keeps_probes_a_minute_or_a_tenth_of_the_outage_apart_and_never_delays_one() {
        let schedule = RetrySchedule::default();
        for (last_called_at, asked, due) in
            [(5, None, 6), (100, None, 110), (1_000, None, 1_030), (5, Some(50), 50)]
        {
            let mut health = down_until(minutes(last_called_at), asked.map(minutes));
            let probe =
                health.request_probe(ProbeReason::Post, caller("job", &schedule, minutes(last_called_at)));
            assert_eq!(probe.unwrap().at, minutes(due));
        }
    }

    #[test]
    fn resuming_queues_a_probe_again_that_was_never_queued_because_a_pause_came_between() {
        let (schedule, mut health) = (RetrySchedule::default(), Health::default());
        let by = |id| caller(id, &schedule, minutes(0));
        let never_queued = health.request_probe(ProbeReason::Post, by("job")).unwrap();
        health.pause(minutes(0));
        assert_eq!(health.request_probe(ProbeReason::Post, by("job")), None);
        health.paused_since = None;
        assert_eq!(
            health.request_probe(ProbeReason::Operator, by("resume")).unwrap().token,
            never_queued.token
        );
    }

    #[test]
    fn of_two_messages_for_one_probe_only_one_runs_and_only_that_one_queues_the_next_again() {
        let (schedule, mut health) = (RetrySchedule::default(), Health::default());
        let by = |id| caller(id, &schedule, minutes(0));
        health.request_probe(ProbeReason::Post, by("job")).unwrap();
        assert_eq!(health.request_probe(ProbeReason::Post, by("another job")), None);
        assert_eq!(
            ["a", "b", "a"].map(|id| health.claim_probe("job", by(id))),
            [ProbeClaim::Won, ProbeClaim::Stale, ProbeClaim::Won]
        );

        let next =
            health.finish_step("job", &StepEnd { has_more: true, failed_probe: None }, by("a")).unwrap();
        assert_eq!(
            ["a", "b"].map(|id| health.claim_probe("job", by(id))),
            [ProbeClaim::Done(next), ProbeClaim::Stale]
        );
        assert_eq!(health.finish_step("a", &StepEnd::default(), by("c")), None);
        assert!(health.is_clear());
    }
}

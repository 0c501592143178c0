//! Promises 9 and 10: when a post may be given up, and how often a member that is down may be called.

use serde_json::Value;

use super::{Answer, AnswerKind, Member, Model, is_webhook, number, text};
use crate::harness::gate::TaskId;

/// The default retry schedule's second wait, which is the least that there is between two probes.
const PROBE_GAP_MILLIS: u64 = 30_000;

/// A member that has answered nothing but 429 for this long is treated as one that is down.
const STALL_MILLIS: u64 = 60_000;

/// The step that the member's item names. Each run of it may make one probe.
#[derive(Debug, Default)]
pub struct Chain {
    token: String,
    /// The member or an operator has asked for it, so it may come early.
    is_asked_for: bool,
    runs: usize,
    probes: usize,
    /// The run that has it now, and its task.
    claim: Option<(String, TaskId)>,
    /// When that run's probe ended.
    probed_until: Option<u64>,
    /// The same for the last run that finished its step.
    last_probe: Option<u64>,
}

impl Model {
    pub(super) fn gave_up(&mut self, task: TaskId, post: &str, url: &str) {
        let (arrived, calls) =
            (self.posts[post].received_at, self.answers.iter().filter(|answer| answer.url == url));
        let succeeded_before = |failure: &Answer| {
            let mut successes = calls
                .clone()
                .filter(|answer| answer.membership == failure.membership && answer.span.end > arrived);
            successes.any(|success| success.recorded.is_some_and(|step| step < failure.step))
        };
        let mut failures = calls.clone().filter(|answer| answer.said != AnswerKind::Success);
        let began = self.began(task, post, url);
        let hold_end = arrived + self.hold_millis(url) + self.millis_paused(url, arrived, began);
        let is_late_enough = |failure: &Answer| failure.span.end >= hold_end;
        assert!(
            failures.any(
                |failure| is_late_enough(failure) && (failure.post == post || !succeeded_before(failure))
            ),
            "promise 9: {post} was given up for {url} without a real call that failed at the end of its hold"
        );
        let was_up = |member: &Member| member.down.is_none() && member.came_up.max(member.joined) < began;
        let mut retried = vec![AnswerKind::Transient, AnswerKind::Unverified];
        if is_webhook(url) || self.grace_millis(url) > 0 {
            retried.extend([AnswerKind::Permanent, AnswerKind::Gone]);
        }
        let ends_a_stall = |refusal: &Answer| {
            let stall = refusal.span.end - STALL_MILLIS..refusal.span.start;
            let is_success = |answer: &Answer| {
                answer.recorded.is_some_and(|step| step < began) && stall.contains(&answer.span.end)
            };
            refusal.task == task && refusal.said != AnswerKind::Success && !calls.clone().any(is_success)
        };
        let is_stalled =
            self.members.get(url).is_some_and(|member| member.has_stalled) && calls.clone().any(ends_a_stall);
        assert!(
            is_stalled || !self.members.get(url).is_some_and(was_up) || self.times(post, url, &retried) >= 5,
            "promise 2: {post} was given up for {url}, which is not down, before it had had its five calls"
        );
        self.events.push("gave up");
    }

    /// A member that is down gets no call but probes, and those are well apart.
    pub(super) fn check_probe(&mut self, call: &Answer) {
        let Some(member) = self.members.get_mut(&call.url) else { return };
        if member.down.is_none_or(|since| since > call.began) {
            return;
        }
        let chain = &mut member.chain;
        chain.probes += 1;
        assert!(
            chain.probes <= chain.runs,
            "promise 10: {call:?} went to a member that is down, and is no probe"
        );

        let is_in_time = chain.last_probe.is_none_or(|last| call.span.start >= last + PROBE_GAP_MILLIS);
        assert!(is_in_time || chain.is_asked_for, "promise 10: {call:?} came too soon after the last probe");
        if chain.claim.as_ref().is_some_and(|(_, task)| *task == call.task) {
            chain.probed_until = Some(call.span.end);
        }
    }

    pub(super) fn chain_changed(&mut self, task: TaskId, url: &str, health: &Value) {
        let Some(member) = self.members.get_mut(url) else { return };
        let step = &health["hold"]["M"]["probe"]["M"];
        let chain = &mut member.chain;
        if chain.token != text(&step["token"]) {
            let last_probe = chain.probed_until.or(chain.last_probe);
            // A step that has made no probe, as one that finds a pause, leaves what was asked for to the next.
            let is_asked_for = chain.is_asked_for && chain.probed_until.is_none();
            *chain = Chain {
                token: text(&step["token"]).to_owned(),
                last_probe,
                is_asked_for,
                ..Chain::default()
            };
        }
        chain.is_asked_for |= matches!(text(&step["queued_by"]), "wake" | "resume");

        let run = text(&step["claim"]["L"][0]);
        if !run.is_empty() && chain.claim.as_ref().is_none_or(|(known, _)| known != run) {
            chain.claim = Some((run.to_owned(), task));
            chain.runs += 1;
            chain.probed_until = None;
        }
        if member.down.is_none() {
            chain.last_probe = None;
            chain.probed_until = None;
        }
    }

    /// The members that are paused, and `None` for the room if it is.
    pub fn paused(&self) -> Vec<Option<String>> {
        let members = self.members.iter().filter(|(_, member)| member.paused.is_some());
        members.map(|(url, _)| Some(url.clone())).chain(self.room_paused.map(|_| None)).collect()
    }

    pub(super) fn room_changed(&mut self, room: &Value) {
        let is_paused = room.get("paused_since").is_some();
        if self.room_paused.is_some() && !is_paused {
            self.room_resumed = self.step;
        }
        self.room_paused = is_paused.then(|| self.room_paused.unwrap_or(self.step));
    }

    pub(super) fn health_changed(&mut self, url: &str, health: &Value) {
        let Some(member) = self.members.get_mut(url) else { return };
        let (is_down, is_held) = (health["failing"]["M"].get("down").is_some(), health.get("hold").is_some());
        let is_paused = health.get("paused_since").is_some();
        for (event, happened) in [
            ("down", is_down && member.down.is_none()),
            ("paused", is_paused && member.paused.is_none()),
            ("released", member.is_held && !is_held),
        ] {
            self.events.extend(happened.then_some(event));
        }
        if member.down.is_some() && !is_down {
            member.came_up = self.step;
        }
        if member.paused.is_some() && !is_paused {
            member.resumed = self.step;
        }
        member.down = is_down.then(|| member.down.unwrap_or(self.step));
        member.paused = is_paused.then(|| member.paused.unwrap_or(self.step));
        member.is_held = is_held;
        member.has_stalled |= health["hold"]["M"].get("stalled_since").is_some();

        let until = health["hold"]["M"].get("not_before").map(number);
        if until != member.not_before.map(|(until, _)| until) {
            member.not_before = until.map(|until| (until, self.step));
        }
    }
}

//! The promises, as a model that shares no code with the handlers. It is told what members
//! answered and what the store committed, in the order in which those happened, and panics
//! at the first broken promise.

mod hand_over;
mod holding;
mod notices;
mod own_faults;
mod pace;
mod patience;
mod posts;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use self::hand_over::Backlog;
use self::holding::Chain;
use self::own_faults::OwnFaults;
use self::patience::Pauses;
pub use self::posts::FORGED;
use self::posts::Post;
use crate::harness::gate::TaskId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AnswerKind {
    Success,
    Permanent,
    /// A webhook member's 410: permanent, and no grace covers it.
    Gone,
    /// A 401: permanent, unless the room's own document was at fault.
    Unverified,
    /// A 429.
    Throttled,
    Transient,
    Other,
}

type Step = usize;

/// What a message gives deliver to do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    Post(String),
    /// Of the member that has this key.
    Backlog(String),
}

impl Subject {
    fn covers(&self, post: &str, url: &str) -> bool {
        match self {
            Self::Post(id) => id == post,
            Self::Backlog(member) => member == url,
        }
    }
}

#[derive(Debug)]
struct ReceivedMessage {
    id: usize,
    subject: Subject,
    step: Step,
}

pub struct CallToMember<'a> {
    pub task: TaskId,
    pub url: &'a str,
    pub post: &'a str,
    pub content: &'a [u8],
    pub said: AnswerKind,
    /// In milliseconds: from the call to its answer.
    pub span: Range<u64>,
}

#[derive(Debug)]
struct Answer {
    task: TaskId,
    post: String,
    url: String,
    said: AnswerKind,
    step: Step,
    /// When its task got the message that led to it.
    began: Step,
    /// In milliseconds: from the call to its answer.
    span: Range<u64>,
    /// When a record said that it was a success.
    recorded: Option<Step>,
    /// When the membership that stood at the time began.
    membership: Option<Step>,
    counted: bool,
    /// The room's document has been seen to be served since.
    vouched_for: bool,
}

#[derive(Debug, Default)]
struct Member {
    joined: Step,
    membership: String,
    /// A webhook member's filter. A Posta member has none.
    types: Option<Vec<String>>,
    last_reset: Step,
    counted: Vec<(String, Step)>,
    /// For the last failure that was counted: from the answer to the write.
    counted_during: Range<u64>,
    is_held: bool,
    backlog: Backlog,
    paused: Option<Step>,
    resumed: Step,
    pauses: Pauses,
    down: Option<Step>,
    /// When it last stopped being down.
    came_up: Step,
    chain: Chain,
    rate_limit: Option<usize>,
    /// The time before which it is not to be called, and when that was stored.
    not_before: Option<(u64, Step)>,
    has_stalled: bool,
}

#[derive(Debug, Default)]
pub struct Model {
    room: &'static str,
    step: Step,
    started: BTreeMap<TaskId, Step>,
    messages: BTreeMap<TaskId, Vec<ReceivedMessage>>,
    contended: BTreeSet<TaskId>,
    /// The invocations of deliver that have ended with nothing failed.
    succeeded: BTreeSet<TaskId>,
    members: BTreeMap<String, Member>,
    census: usize,
    bans: BTreeMap<String, Step>,
    /// The bans that have been lifted, and when.
    lifted_bans: Vec<(String, Step)>,
    own_faults: OwnFaults,
    guards: BTreeSet<String>,
    posts: BTreeMap<String, Post>,
    answers: Vec<Answer>,
    recorded: BTreeSet<(String, String, String)>,
    hold_seconds: Option<u64>,
    grace_seconds: Option<u64>,
    now: u64,
    room_paused: Option<Step>,
    room_resumed: Step,
    room_pauses: Pauses,
    /// What happened, to show that a run did put the promises to the test.
    pub events: Vec<&'static str>,
}

fn text(attribute: &Value) -> &str {
    attribute["S"].as_str().unwrap_or_default()
}

fn number(attribute: &Value) -> u64 {
    attribute["N"].as_str().unwrap().parse().unwrap()
}

fn is_webhook(member: &str) -> bool {
    member.starts_with("hook_")
}

fn covers(ban: &str, url: &str) -> bool {
    let Some(host) = url.split('/').nth(2) else { return false };
    ban.strip_prefix("url#") == Some(url)
        || ban.strip_prefix("host#").is_some_and(|domain| format!(".{host}").ends_with(&format!(".{domain}")))
}

impl Model {
    pub fn new(room: &'static str, hold_seconds: Option<u64>, grace_seconds: Option<u64>) -> Self {
        Self { room, hold_seconds, grace_seconds, ..Self::default() }
    }

    fn tick(&mut self) -> Step {
        self.step += 1;
        self.step
    }

    fn banned_since(&self, url: &str) -> Option<Step> {
        self.bans.iter().filter(|(ban, _)| covers(ban, url)).map(|(_, &since)| since).min()
    }

    pub fn task_started(&mut self, task: TaskId) {
        let step = self.tick();
        self.started.insert(task, step);
    }

    pub fn received(&mut self, task: TaskId, id: usize, subject: Subject) {
        let step = self.tick();
        self.messages.entry(task).or_default().push(ReceivedMessage { id, subject, step });
    }

    pub fn deleted(&mut self, task: TaskId, id: usize) {
        // A task that got a message in its batch and took it again is still at work on the first copy.
        let messages = self.messages.entry(task).or_default();
        if let Some(index) = messages.iter().rposition(|message| message.id == id) {
            messages.remove(index);
        }
    }

    /// When the task got the first of the messages that it still has, and that can lead to this call.
    fn began(&self, task: TaskId, post: &str, url: &str) -> Step {
        let mut messages = self.messages.get(&task).into_iter().flatten();
        let first = messages.find(|message| message.subject.covers(post, url));
        first.unwrap_or_else(|| panic!("task {task} has no message about {post} and {url}")).step
    }

    fn answers_of(&self, url: &str) -> impl Iterator<Item = &Answer> {
        self.answers.iter().filter(move |answer| answer.url == url)
    }

    pub fn membership_of(&self, url: &str) -> &str {
        self.members.get(url).map_or("", |member| &member.membership)
    }

    pub fn member_answered(
        &mut self,
        CallToMember { task, url, post, content, said, span }: CallToMember<'_>,
    ) {
        self.check_content(url, post, content);
        let began = self.began(task, post, url);
        assert!(
            self.banned_since(url).is_none_or(|since| since > began),
            "a new job called the banned {url}"
        );
        let paused =
            self.members.get(url).and_then(|member| member.paused).into_iter().chain(self.room_paused);
        assert!(paused.into_iter().all(|since| since > began), "a new job called the paused {url}");

        let answer = Answer {
            task,
            post: post.to_owned(),
            url: url.to_owned(),
            said,
            step: self.tick(),
            began,
            span,
            recorded: None,
            membership: self.members.get(url).map(|member| member.joined),
            counted: false,
            vouched_for: false,
        };
        self.check_probe(&answer);
        self.check_pace(&answer);
        self.answers.push(answer);
    }

    /// The stream records of one write or one transaction.
    pub fn committed(&mut self, task: TaskId, records: &[Value], now: u64) {
        let step = self.tick();
        self.now = now;
        let room = self.room;
        let of_kind = |kind: &str| -> Vec<(&str, &str, &Value)> {
            let changes = records.iter().map(|record| &record["dynamodb"]);
            let changes = changes.map(|change| {
                (text(&change["Keys"]["pk"]), text(&change["Keys"]["sk"]), &change["NewImage"])
            });
            let is_of_the_room = |pk: &str, sk: &str| pk.split('#').nth(1).unwrap_or(sk) == room;
            changes
                .filter(|(pk, sk, _)| pk.split('#').next() == Some(kind) && is_of_the_room(pk, sk))
                .collect()
        };
        for (.., room) in of_kind("rooms") {
            self.room_changed(room);
            self.room_pauses.note(room.get("paused_since").is_some(), room, step, now);
        }
        for (_, ban, item) in of_kind("bans") {
            if item.is_null() {
                self.bans.remove(ban);
                self.lifted_bans.push((ban.to_owned(), step));
            } else {
                self.bans.entry(ban.to_owned()).or_insert(step);
                self.events.push("ban");
            }
        }
        let mut notices_due = Vec::new();
        for (_, url, item) in of_kind("members") {
            let removal = of_kind("removed")
                .into_iter()
                .find(|(_, removed, record)| *removed == url && !record.is_null());
            notices_due.extend(self.notice_due(url, item, removal.is_some()));
            self.member_changed(task, url, item, removal.map(|(.., record)| record));
            self.health_changed(url, &item["health"]["M"]);
            self.probe_changed(task, url, &item["health"]["M"]);
            self.chain_changed(task, url, &item["health"]["M"]);
            if let Some(member) = self.members.get_mut(url) {
                member.pauses.note(member.paused.is_some(), item, step, now);
            }
        }
        for (pk, sk, item) in of_kind("health") {
            self.entry_changed(task, pk.rsplit('#').next().unwrap(), sk, item);
        }
        self.check_notices(records, notices_due);
        for (.., item) in of_kind("census") {
            self.census = number(&item["members"]) as usize;
        }
        assert_eq!(self.census, self.members.len(), "the census is wrong");

        let mut new_guards = Vec::new();
        for (pk, sk, item) in of_kind("post") {
            let post = pk.rsplit('#').next().unwrap();
            if sk == "guard" {
                assert!(self.guards.insert(post.to_owned()), "promise 1: {post} was accepted twice");
                new_guards.push(post);
            } else if sk.starts_with("job#") {
                self.job_recorded(task, post, item);
            }
        }
        for (.., item) in of_kind("posts").into_iter().filter(|(.., item)| item.get("id").is_some()) {
            self.post_stored(item, &new_guards);
        }
    }

    fn member_changed(&mut self, task: TaskId, url: &str, item: &Value, removal: Option<&Value>) {
        let step = self.step;
        let count =
            item["consecutive_perm_failures"]["N"].as_str().map(|count| count.parse::<usize>().unwrap());
        let last_of = |posts: &Value| text(posts["L"].as_array().unwrap().last().unwrap()).to_owned();
        match (self.members.get(url).map(|member| member.counted.len()), count) {
            (None, None) => {}
            (None, Some(count)) => {
                assert!(
                    count == 0 && item.get("joined_at").is_some(),
                    "promise 6: an outcome brought {url} back"
                );
                assert_eq!(self.banned_since(url), None, "promise 1: the banned {url} joined");
                self.members.insert(
                    url.to_owned(),
                    Member {
                        joined: step,
                        membership: text(&item["membership"]).to_owned(),
                        last_reset: step,
                        types: posts::filter_of(item),
                        rate_limit: item.get("rate_limit").map(|limit| number(limit) as usize),
                        ..Member::default()
                    },
                );
            }
            (Some(before), None) => {
                if self.answers.iter().any(|answer| answer.task == task) {
                    let removal =
                        removal.expect("promise 5: a member was removed apart from the record of it");
                    assert_eq!(before, 2, "promise 3: {url} was removed too early");
                    let open = self.answers_of(url).find(|call| {
                        call.task == task && call.began > self.members[url].joined && call.span.end > self.now
                    });
                    assert!(open.is_none(), "promise 3: {url} was removed while {open:?} was open");
                    self.count(task, url, &last_of(&removal["cause"]["M"]["failures"]["M"]["posts"]));
                    self.events.push(if is_webhook(url) { "webhook removal" } else { "removal" });
                }
                self.members.remove(url);
            }
            (Some(before), Some(count)) if count == before => {}
            (Some(_), Some(0)) => {
                let member = self.members.get_mut(url).unwrap();
                let clears = |answer: &Answer| {
                    answer.task == task
                        && answer.said == AnswerKind::Success
                        && answer.membership == Some(member.joined)
                };
                assert!(
                    self.answers.iter().any(clears),
                    "promise 6: {url} was reset without a success of this membership"
                );
                (member.counted, member.last_reset) = (Vec::new(), step);
                self.events.push("reset");
            }
            (Some(before), Some(count)) => {
                assert!(
                    count == before + 1 && count < 3,
                    "promises 3 and 5: the count of {url} went from {before} to {count}"
                );
                self.count(task, url, &last_of(&item["counted"]));
                self.events.push("failure counted");
            }
        }
    }

    /// Each count uses up one answer.
    fn count(&mut self, task: TaskId, url: &str, post: &str) {
        let grace = self.grace_millis(url);
        let resumed_at = self.last_resume(url, self.started[&task]).start;
        let member = self.members.get_mut(url).unwrap();
        assert!(
            member.counted.iter().all(|(counted, _)| counted != post),
            "promise 3: {post} was counted twice against {url}"
        );
        let answers = self
            .answers
            .iter_mut()
            .filter(|answer| (answer.task, &*answer.url, &*answer.post) == (task, url, post));
        let failures = answers.filter(|answer| {
            matches!(answer.said, AnswerKind::Permanent | AnswerKind::Gone)
                || (answer.said == AnswerKind::Unverified && answer.vouched_for)
        });
        // The write does not say which call it is for, where one invocation made several with one post.
        let answer = failures
            .filter(|answer| {
                !answer.counted && answer.membership == Some(member.joined) && answer.span.end <= self.now
            })
            .max_by_key(|answer| (answer.said == AnswerKind::Gone, answer.span.end));
        let answer = answer
            .unwrap_or_else(|| panic!("promises 3, 6 and 7: {url} was counted without a failure of its own"));
        answer.counted = true;
        self.events.extend((answer.said == AnswerKind::Unverified).then_some("401 counted"));
        let is_too_soon = answer.said != AnswerKind::Gone
            && !member.counted.is_empty()
            && self.now < member.counted_during.start.max(resumed_at) + grace / 2;
        assert!(!is_too_soon, "two failures of {url} were counted within half of the grace");
        member.counted_during = answer.span.end..self.now;
        member.counted.push((post.to_owned(), self.step));
    }

    fn job_recorded(&mut self, task: TaskId, post: &str, item: &Value) {
        self.events.extend(item.get("pending").map(|_| "job recorded in parts"));
        for url in &delivered_to(item) {
            assert!(
                self.times(post, url, &[AnswerKind::Success]) > 0,
                "promise 2: a record claims a delivery that did not happen"
            );
            let calls = self
                .answers
                .iter_mut()
                .filter(|answer| (answer.task, &*answer.url, &*answer.post) == (task, url.as_str(), post));
            // If one invocation called twice with one post, the record does not say which call it is of.
            if let [only] = &mut calls.collect::<Vec<_>>()[..] {
                only.recorded = Some(self.step);
            }
        }
        for (url, outcome) in item["undelivered"]["M"].as_object().into_iter().flatten() {
            let kind = outcome["M"].as_object().map_or(text(outcome), |tagged| tagged.keys().next().unwrap());
            if text(&outcome["M"]["skipped"]) == "banned" {
                self.check_banned(task, post, url);
                self.recorded.insert((post.to_owned(), url.clone(), "banned".to_owned()));
            }
            self.recorded.insert((post.to_owned(), url.clone(), kind.to_owned()));
            let reason =
                [&outcome["M"]["retrying"]["M"]["reason"], &outcome["M"]["gave_up"]].map(text).concat();
            if matches!(kind, "retrying" | "throttled" | "gave_up" | "failed" | "dropped")
                && reason != "still_down"
            {
                let mut calls =
                    self.answers_of(url).filter(|answer| answer.task == task && answer.post == post);
                let spends_an_attempt = matches!(kind, "retrying" | "failed" | "dropped");
                assert!(
                    calls.any(|call| !spends_an_attempt || call.said != AnswerKind::Throttled),
                    "promise 9: an attempt at {url} was spent without a call that failed"
                );
            }
            match kind {
                "gave_up" => self.gave_up(task, post, url),
                "held" => self.events.push("held"),
                "throttled" => self.events.push("throttled"),
                _ => {}
            }
        }
    }

    /// A ban must have covered the member at some time since its job began.
    fn check_banned(&self, task: TaskId, post: &str, url: &str) {
        let began = self.began(task, post, url);
        let was_banned = self.lifted_bans.iter().any(|(ban, lifted)| covers(ban, url) && *lifted > began);
        assert!(
            was_banned || self.banned_since(url).is_some(),
            "promise 2: {url} was skipped, and is not banned"
        );
    }

    fn times(&self, post: &str, url: &str, said: &[AnswerKind]) -> usize {
        self.answers
            .iter()
            .filter(|answer| answer.post == post && answer.url == url && said.contains(&answer.said))
            .count()
    }

    /// An invocation has ended. Each of its answers is handled, unless a message about it is to come again.
    pub fn acknowledged(&mut self, task: TaskId, unfinished: &[Subject]) {
        if unfinished.is_empty() {
            self.succeeded.insert(task);
        }
        self.check_hand_overs();

        let is_handled =
            |answer: &&Answer| !unfinished.iter().any(|subject| subject.covers(&answer.post, &answer.url));
        for answer in self.answers.iter().filter(|answer| answer.task == task).filter(is_handled) {
            let Some(member) = self.members.get(&answer.url).filter(|member| member.joined < answer.began)
            else {
                continue;
            };
            let is_counted = member.counted.iter().any(|(counted, _)| *counted == answer.post);
            match answer.said {
                AnswerKind::Success => assert!(
                    member.counted.iter().all(|(_, stored)| *stored > answer.step),
                    "promise 4: {answer:?} left {member:?}"
                ),
                AnswerKind::Unverified if self.may_be_own_fault(answer) => {}
                AnswerKind::Permanent | AnswerKind::Gone | AnswerKind::Unverified => {
                    let is_overtaken = self.answers_of(&answer.url).any(|other| {
                        other.task == task
                            && other.said == AnswerKind::Success
                            && other.span.end >= answer.span.start
                    });
                    let grace =
                        if answer.said == AnswerKind::Gone { 0 } else { self.grace_millis(&answer.url) };
                    let grace_from =
                        member.counted_during.end.max(self.last_resume(&answer.url, self.step).end);
                    let is_within_grace =
                        grace > 0 && !member.counted.is_empty() && answer.span.end < grace_from + grace / 2;
                    assert!(
                        is_counted || member.last_reset > answer.began || is_overtaken || is_within_grace,
                        "promise 3: {answer:?} was not counted"
                    );
                }
                _ => {}
            }
        }
    }

    /// Once there is no work left.
    pub fn finish(&self) {
        for (post, stored) in &self.posts {
            for (url, _) in stored
                .owed
                .iter()
                .filter(|(url, joined)| self.members.get(url).is_some_and(|member| member.joined == *joined))
            {
                let says = |kind: &str| self.recorded.contains(&(post.clone(), url.clone(), kind.to_owned()));
                // Giving up and bans were checked when they happened.
                let is_settled = self.times(post, url, &[AnswerKind::Success]) > 0
                    || (says("failed")
                        && !is_webhook(url)
                        && self.times(post, url, &[AnswerKind::Permanent, AnswerKind::Unverified]) > 0)
                    || says("gave_up")
                    || (says("dropped") && self.times(post, url, &[AnswerKind::Other]) > 0)
                    || says("banned");
                assert!(is_settled, "promise 2: {url} never got {post}, and no record says why");
            }
        }
    }
}

/// Whom a record names as having the post. A webhook member takes 12 bytes of `packed`, of which 8 are its id.
fn delivered_to(record: &Value) -> Vec<String> {
    let packed = STANDARD.decode(record["packed"]["B"].as_str().unwrap_or_default()).unwrap();
    let webhooks = packed.chunks(12).map(|entry| u64::from_be_bytes(entry[..8].try_into().unwrap()));

    let named = record["delivered"]["L"].as_array().into_iter().flatten().map(|url| text(url).to_owned());
    named.chain(webhooks.map(|id| format!("hook_{id:016x}"))).collect()
}

//! The promises, as a model that shares no code with the handlers. It is told what members
//! answered and what the store committed, in the order in which those happened, and panics
//! at the first broken promise.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::gate::TaskId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AnswerKind {
    Success,
    Permanent,
    /// A 401: permanent, unless the room's own document was at fault.
    Unverified,
    Transient,
    Other,
}

type Step = usize;

/// A hung call stands for attempts due up to a time-out after it began, or for the rest of that minute.
const STANDS_FOR_MILLIS: u64 = 10_000 + 60_000;

#[derive(Debug)]
struct Answer {
    task: TaskId,
    post: String,
    url: String,
    said: AnswerKind,
    step: Step,
    millis: u64,
    /// When the membership that stood at the time began.
    membership: Option<Step>,
    counted: bool,
    /// The room's document has been seen to be served since.
    vouched_for: bool,
}

#[derive(Debug)]
struct Member {
    joined: Step,
    last_reset: Step,
    counted: Vec<(String, Step)>,
}

#[derive(Debug)]
struct Text {
    bytes: Vec<u8>,
    author: String,
    received_at: u64,
    owed: Vec<(String, Step)>,
}

#[derive(Debug, Default)]
pub struct Model {
    step: Step,
    started: BTreeMap<TaskId, Step>,
    members: BTreeMap<String, Member>,
    census: usize,
    bans: BTreeMap<String, Step>,
    ever_banned: BTreeSet<String>,
    guards: BTreeSet<String>,
    texts: BTreeMap<String, Text>,
    answers: Vec<Answer>,
    recorded: BTreeSet<(String, String, String)>,
    /// When each retry of a post at a member was first due, by its attempt.
    due: BTreeMap<(String, String, u64), u64>,
    /// The attempts that a hung call stood for.
    stood_for: BTreeSet<(String, String, u64)>,
    /// What happened, to show that a run did put the promises to the test.
    pub events: Vec<&'static str>,
}

fn text(attribute: &Value) -> &str {
    attribute["S"].as_str().unwrap_or_default()
}

fn number(attribute: &Value) -> u64 {
    attribute["N"].as_str().unwrap().parse().unwrap()
}

fn covers(ban: &str, url: &str) -> bool {
    let host = url.split('/').nth(2).unwrap();
    ban.strip_prefix("url#") == Some(url)
        || ban.strip_prefix("host#").is_some_and(|domain| format!(".{host}").ends_with(&format!(".{domain}")))
}

impl Model {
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

    pub fn ingest_answered(&self, post: &str, status: u16) {
        assert!(
            !matches!(status, 204 | 409) || self.guards.contains(post),
            "promise 1: {status} for {post}, which is not stored"
        );
        // 429 is for an envelope that kept meeting other writers.
        assert!(matches!(status, 204 | 403 | 409 | 429 | 503), "ingest answered {status}");
    }

    pub fn member_answered(
        &mut self,
        task: TaskId,
        url: &str,
        post: &str,
        authors_bytes: &[u8],
        said: AnswerKind,
        millis: u64,
    ) {
        let text =
            self.texts.get(post).unwrap_or_else(|| panic!("promise 2: the id {post} is no stored text's"));
        assert!(
            text.bytes == authors_bytes && text.author != url,
            "promise 2: {url} was sent other bytes, or its own post"
        );
        assert!(
            self.banned_since(url).is_none_or(|since| since > self.started[&task]),
            "a new job called the banned {url}"
        );
        let (step, membership) = (self.tick(), self.members.get(url).map(|member| member.joined));
        self.answers.push(Answer {
            task,
            post: post.to_owned(),
            url: url.to_owned(),
            said,
            step,
            millis,
            membership,
            counted: false,
            vouched_for: false,
        });
    }

    pub fn rooms_document_served(&mut self, task: TaskId) {
        self.answers
            .iter_mut()
            .filter(|answer| answer.task == task)
            .for_each(|answer| answer.vouched_for = true);
    }

    /// The stream records of one write or one transaction.
    pub fn committed(&mut self, task: TaskId, records: &[Value]) {
        let step = self.tick();
        let of_kind = |kind: &str| -> Vec<(&str, &str, &Value)> {
            let changes = records.iter().map(|record| &record["dynamodb"]);
            let changes = changes.map(|change| {
                (text(&change["Keys"]["pk"]), text(&change["Keys"]["sk"]), &change["NewImage"])
            });
            changes.filter(|(pk, ..)| pk.split('#').next() == Some(kind)).collect()
        };
        for (_, ban, item) in of_kind("bans") {
            if item.is_null() {
                self.bans.remove(ban);
            } else {
                self.bans.entry(ban.to_owned()).or_insert(step);
                self.ever_banned.insert(ban.to_owned());
                self.events.push("ban");
            }
        }
        for (_, url, item) in of_kind("members") {
            let removal = of_kind("removed")
                .into_iter()
                .find(|(_, removed, record)| *removed == url && !record.is_null());
            self.member_changed(task, url, item, removal.map(|(.., record)| record));
        }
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
                self.job_recorded(post, item);
            }
        }
        for (.., item) in of_kind("posts").into_iter().filter(|(.., item)| item.get("id").is_some()) {
            assert_eq!(new_guards, [text(&item["id"])], "promise 1: a post was stored apart from its guard");
            self.post_stored(item);
        }
    }

    fn post_stored(&mut self, item: &Value) {
        let author = text(&item["sender"]);
        assert!(
            self.members.contains_key(author),
            "promise 1: a post was stored apart from its sender's membership"
        );
        assert_eq!(self.banned_since(author), None, "promise 1: a banned sender's post was stored");
        if text(&item["type"]) == "text" {
            let owed = self
                .members
                .iter()
                .filter(|(url, _)| *url != author)
                .map(|(url, member)| (url.clone(), member.joined))
                .collect();
            let bytes = STANDARD.decode(item["envelope"]["B"].as_str().unwrap()).unwrap();
            self.texts.insert(
                text(&item["id"]).to_owned(),
                Text { bytes, author: author.to_owned(), received_at: number(&item["received_at"]), owed },
            );
            self.events.push("text");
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
                self.members
                    .insert(url.to_owned(), Member { joined: step, last_reset: step, counted: Vec::new() });
            }
            (Some(before), None) => {
                if self.answers.iter().any(|answer| answer.task == task) {
                    let removal =
                        removal.expect("promise 5: a member was removed apart from the record of it");
                    assert_eq!(before, 2, "promise 3: {url} was removed too early");
                    self.count(task, url, &last_of(&removal["cause"]["M"]["failures"]["M"]["posts"]));
                    self.events.push("removal");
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
        let member = self.members.get_mut(url).unwrap();
        assert!(
            member.counted.iter().all(|(counted, _)| counted != post),
            "promise 3: {post} was counted twice against {url}"
        );
        let answers = self
            .answers
            .iter_mut()
            .filter(|answer| (answer.task, &*answer.url, &*answer.post) == (task, url, post));
        let mut failures = answers.filter(|answer| {
            answer.said == AnswerKind::Permanent
                || (answer.said == AnswerKind::Unverified && answer.vouched_for)
        });
        let answer = failures.find(|answer| !answer.counted && answer.membership == Some(member.joined));
        answer
            .unwrap_or_else(|| panic!("promises 3, 6 and 7: {url} was counted without a failure of its own"))
            .counted = true;
        member.counted.push((post.to_owned(), self.step));
    }

    fn job_recorded(&mut self, post: &str, item: &Value) {
        for url in item["delivered"]["L"].as_array().unwrap() {
            assert!(
                self.times(post, text(url), &[AnswerKind::Success]) > 0,
                "promise 2: a record claims a delivery that did not happen"
            );
        }
        for (url, outcome) in item["undelivered"]["M"].as_object().into_iter().flatten() {
            let kind = outcome["M"].as_object().map_or(text(outcome), |tagged| tagged.keys().next().unwrap());
            self.recorded.insert((post.to_owned(), url.clone(), kind.to_owned()));
            let (attempt, retrying) = (number(&item["attempt"]), &outcome["M"]["retrying"]["M"]);
            if kind == "retrying" {
                let (at, next) = (number(&retrying["at"]), (post.to_owned(), url.clone(), attempt + 1));
                self.due.entry(next).and_modify(|due| *due = at.min(*due)).or_insert(at);
            }
            if [&retrying["reason"], &outcome["M"]["gave_up"]].map(text).contains(&"another_call_hung") {
                self.not_called((post.to_owned(), url.clone(), attempt));
            }
        }
    }

    fn not_called(&mut self, attempt: (String, String, u64)) {
        let (post, url, _) = &attempt;
        let due = self.due.get(&attempt).copied().unwrap_or(self.texts[post].received_at);
        let stands_for_it = |answer: &Answer| {
            answer.url == *url
                && answer.said == AnswerKind::Transient
                && answer.millis + STANDS_FOR_MILLIS > due
        };
        assert!(
            self.answers.iter().any(stands_for_it),
            "promise 2: {url} was not called for {post}, though no call to it had hung"
        );
        self.stood_for.insert(attempt);
    }

    fn times(&self, post: &str, url: &str, said: &[AnswerKind]) -> usize {
        self.answers
            .iter()
            .filter(|answer| answer.post == post && answer.url == url && said.contains(&answer.said))
            .count()
    }

    /// An invocation has acknowledged all its jobs for `post`, so each of those answers is handled.
    pub fn acknowledged(&self, task: TaskId, post: &str) {
        for answer in self.answers.iter().filter(|answer| answer.task == task && answer.post == post) {
            let Some(member) =
                self.members.get(&answer.url).filter(|member| member.joined < self.started[&task])
            else {
                continue;
            };
            let is_counted = member.counted.iter().any(|(counted, _)| counted == post);
            match answer.said {
                AnswerKind::Success => assert!(
                    member.counted.iter().all(|(_, stored)| *stored > answer.step),
                    "promise 4: {answer:?} left {member:?}"
                ),
                AnswerKind::Permanent => assert!(
                    is_counted || member.last_reset > self.started[&task],
                    "promise 3: {answer:?} was not counted"
                ),
                _ => {}
            }
        }
    }

    /// Once there is no work left.
    pub fn finish(&self) {
        for (post, text) in &self.texts {
            for (url, _) in text
                .owed
                .iter()
                .filter(|(url, joined)| self.members.get(url).is_some_and(|member| member.joined == *joined))
            {
                let says = |kind: &str| self.recorded.contains(&(post.clone(), url.clone(), kind.to_owned()));
                let stood_for = self.stood_for.iter().filter(|(of, to, _)| of == post && to == url).count();
                let is_settled = self.times(post, url, &[AnswerKind::Success]) > 0
                    || (says("failed")
                        && self.times(post, url, &[AnswerKind::Permanent, AnswerKind::Unverified]) > 0)
                    || (says("gave_up")
                        && self.times(post, url, &[AnswerKind::Transient, AnswerKind::Unverified])
                            + stood_for
                            >= 5)
                    || (says("dropped") && self.times(post, url, &[AnswerKind::Other]) > 0)
                    || (says("skipped") && self.ever_banned.iter().any(|ban| covers(ban, url)));
                assert!(is_settled, "promise 2: {url} never got {post}, and no record says why");
            }
        }
    }
}

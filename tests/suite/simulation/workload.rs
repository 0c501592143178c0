//! What there is to do in a schedule: people's posts, an operator's commands, and the
//! invocations that Lambda makes, with records and jobs repeated and out of order.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use aws_sdk_sqs::types::Message;
use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use futures::FutureExt;
use http::Request;
use postroom_core::delivery::job::{Job, Lane};
use postroom_core::delivery::message::{self, Purpose};
use postroom_core::ids::PostId;
use postroom_core::posta::SIGNATURE_HEADER;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_deliver::Deliver;
use postroom_fanout::Fanout;
use postroom_ops::Ops;
use postroom_runtime::clock::Clock;
use postroom_stack::lambda::{Gateway, Invoker, QueueTrigger, http_event};
use postroom_stack::template::StreamSettings;
use postroom_stack::{Function, Wiring};
use serde_json::{Value, json};

use super::operator::Command;
use super::publisher::Publisher;
use super::scheduler::Simulation;
use crate::harness::due_time;
use crate::harness::gate::{Gate, GatedAws, TaskId};
use crate::harness::stack::TestStack;

const ACTIONS: usize = 42;
const POISON: &str = "not a job";

pub enum Work {
    Post(PostId),
    /// With its body.
    Publication(String),
    Command(Command),
    Records(Vec<Value>),
    Jobs(Rc<Deliver>, Vec<Queued>),
}

impl Work {
    pub fn has_probe_job(&self) -> bool {
        matches!(self, Self::Jobs(_, batch) if batch.iter().any(|queued| queued.probe().is_some()))
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Post(post) => write!(f, "post {post}"),
            Self::Publication(body) => write!(f, "publishing {body}"),
            Self::Command(command) => write!(f, "{command:?}"),
            Self::Records(records) => write!(f, "{} stream records", records.len()),
            Self::Jobs(_, batch) => {
                batch.iter().try_for_each(|queued| write!(f, "\n    message {}: {}", queued.id, queued.body))
            }
        }
    }
}

/// A message keeps its id when it comes again.
#[derive(Clone)]
pub struct Queued {
    id: usize,
    body: String,
}

impl Queued {
    /// The member and the purpose, if it is a probe job.
    fn probe(&self) -> Option<(String, Purpose)> {
        match message::Message::decode(&self.body).ok()? {
            message::Message::Probe(probe) => Some((probe.member.key.to_string(), probe.purpose)),
            _ => None,
        }
    }

    fn jobs(&self) -> Vec<Job> {
        message::Message::decode(&self.body).map(|message| message.jobs().to_vec()).unwrap_or_default()
    }
}

pub enum Ended {
    Killed,
    Answered(u16),
    /// The status, and the post's id.
    Published(u16, Option<String>),
    Done,
    /// The positions in the batch that must come again.
    Failed(Vec<usize>),
}

pub struct Workload {
    pub room_url: ParticipantUrl,
    room: Room,
    pub ops: Ops,
    pub unfinished_resumes: Vec<Command>,
    pub has_lost_a_probe: bool,
    last_message: usize,
    actions_done: usize,
    /// Person, id and payload.
    envelopes: Vec<(usize, String, PayloadJson)>,
    pub publisher: Publisher,
    pub gateway: Gateway,
    fanout: Fanout,
    stream: StreamSettings,
    records: Vec<Value>,
    triggers: [QueueTrigger; 2],
    messages: Vec<(Timestamp, Queued)>,
    /// The jobs that each running task has queued.
    sent: BTreeMap<TaskId, Vec<Job>>,
    idle_instances: Vec<Rc<Deliver>>,
}

impl Workload {
    pub async fn new(stack: &TestStack, wiring: &Wiring, gate: &Gate, room: Room) -> Self {
        let aws =
            stack.connect(&wiring.platform, SharedHttpConnector::new(GatedAws(gate.clone(), None))).await;
        Self {
            room_url: room.name.url_under(&stack.base_url),
            room,
            ops: Ops::new(&postroom_ops::Config::from_settings(&stack.settings).unwrap(), &aws),
            unfinished_resumes: Vec::new(),
            has_lost_a_probe: false,
            last_message: 0,
            actions_done: 0,
            envelopes: Vec::new(),
            publisher: Publisher::new(&stack.ops).await,
            gateway: Gateway::new(stack, wiring).await.unwrap(),
            fanout: stack.fanout(wiring).await.unwrap(),
            stream: stack.template.stream(Function::Fanout).unwrap(),
            records: Vec::new(),
            triggers: [Lane::Prompt, Lane::Slow].map(|lane| QueueTrigger::new(stack, lane).unwrap()),
            messages: Vec::new(),
            sent: BTreeMap::new(),
            idle_instances: Vec::new(),
        }
    }

    pub fn take_records(&mut self, records: Vec<Value>) {
        self.records.extend(records.into_iter().filter(|record| self.stream.passes(record)));
    }

    fn queue(&mut self, due: Timestamp, body: &str) {
        self.last_message += 1;
        self.messages.push((due, Queued { id: self.last_message, body: body.to_owned() }));
    }

    pub fn until_next_due(&self, now: Timestamp) -> Option<Duration> {
        self.messages.iter().map(|(due, _)| due.since(now)).filter(|wait| !wait.is_zero()).min()
    }
}

impl Simulation {
    /// Says whether there was anything to start.
    pub(super) fn start_something(&mut self) -> bool {
        let mut starters = [Self::start_action, Self::start_fanout, Self::start_deliver];
        self.rng.shuffle(&mut starters);
        starters.into_iter().any(|start| start(self))
    }

    fn start_action(&mut self) -> bool {
        if self.workload.actions_done == ACTIONS
            || self.running(|work| matches!(work, Work::Post(_) | Work::Publication(_) | Work::Command(_)))
                >= 3
        {
            return false;
        }
        let (action, people) = (self.workload.actions_done, self.members.people.len() - 1);
        self.workload.actions_done += 1;
        // Sometimes time passes first, so that retries fall among the later actions.
        if self.running(|_| true) == 0 && self.rng.bool() {
            self.clock.advance(Duration::from_secs(self.rng.u64(..400)));
        }
        let (person, id) =
            (if action < people { action } else { self.rng.usize(..people) }, action.to_string());
        match if action < people { 0 } else { self.rng.u8(..100) } {
            0..8 => self.post((person, id, PayloadJson::join())),
            8..42 => self.post((person, id, PayloadJson::text("hello"))),
            42..60 => self.publish(&id),
            60..66 => self.post((person, id, PayloadJson::leave())),
            66..71 => {
                let earlier = self.rng.choice(self.workload.envelopes.clone()).unwrap();
                self.post(earlier);
            }
            71..86 => self.command(),
            86..94 => self.members.change_failure_rates(&mut self.rng),
            94..98 => self.members.room_is_down = !self.members.room_is_down,
            _ => self.poison(),
        }
        true
    }

    pub(super) fn race_with_a_post(&mut self) {
        let Some(left) = self.racing_posts.checked_sub(1) else { return };
        self.racing_posts = left;
        let person = self.rng.usize(..self.members.people.len() - 1);
        self.post((person, format!("race-{left}"), PayloadJson::text("hello")));
    }

    pub(super) fn post(&mut self, (person, id, payload): (usize, String, PayloadJson)) {
        let (person, workload) = ((person, &self.members.people[person]), &mut self.workload);
        let signed = person.1.sign(&workload.room_url, &id, &payload, self.clock.now());
        let request = Request::post("/feedback")
            .header(SIGNATURE_HEADER, signed.signature.to_string())
            .body(signed.body.into())
            .unwrap();
        let (gateway, post) =
            (workload.gateway.clone(), PostId::derive(&workload.room.name, &person.1.url, &id));
        workload.envelopes.push((person.0, id, payload));
        let invocation = async move {
            gateway
                .invoke(http_event(&request))
                .await
                .map_or(Ended::Killed, |answer| Ended::Answered(answer.status().as_u16()))
        };
        self.spawn(Work::Post(post), invocation.boxed_local());
    }

    fn poison(&mut self) {
        self.note("poison");
        self.workload.queue(self.clock.now(), POISON);
        let item = json!({"pk": {"S": "posts#feedback"}, "sk": {"S": format!("text#{}", self.workload.actions_done)}, "type": {"S": "text"}});
        self.engines.block_on(self.stack.put_item(item));
        self.observe_commit(0);
    }

    fn start_fanout(&mut self) -> bool {
        if self.workload.records.is_empty() || self.running(|work| matches!(work, Work::Records(_))) >= 2 {
            return false;
        }
        let records = &mut self.workload.records;
        self.rng.shuffle(records);
        let batch = records.split_off(records.len().saturating_sub(self.rng.usize(1..=3)));
        if self.rng.u8(..8) == 0 {
            records.push(batch[0].clone());
            self.note("repeated record");
        }
        let (fanout, invoker) =
            (self.workload.fanout.clone(), Invoker::new(&self.stack, Function::Fanout).unwrap());
        let event = serde_json::from_value(json!({"Records": batch})).unwrap();
        let numbers: Vec<Option<String>> = batch
            .iter()
            .map(|record| record["dynamodb"]["SequenceNumber"].as_str().map(str::to_owned))
            .collect();
        let invocation = async move {
            let Some(response) = invoker.invoke(event, |event| fanout.invoke(event)).await else {
                return Ended::Killed;
            };
            let is_reported = |index: &usize| {
                response.batch_item_failures.iter().any(|failure| failure.item_identifier == numbers[*index])
            };
            Ended::Failed((0..numbers.len()).skip_while(|index| !is_reported(index)).collect())
        };
        self.spawn(Work::Records(batch), invocation.boxed_local());
        true
    }

    fn start_deliver(&mut self) -> bool {
        let now = self.clock.now();
        if !self.workload.messages.iter().any(|(due, _)| *due <= now)
            || self.running(|work| matches!(work, Work::Jobs(..))) >= 4
        {
            return false;
        }
        let messages = &mut self.workload.messages;
        self.rng.shuffle(messages);
        let batch: Vec<Queued> = messages
            .extract_if(.., |(due, _)| *due <= now)
            .take(self.rng.usize(1..=3))
            .map(|(_, body)| body)
            .collect();
        if self.rng.u8(..8) == 0 {
            // Its sender may have sent it twice, or SQS may hand the very same message out twice.
            let is_same_message = self.rng.u8(..3) == 0;
            if is_same_message {
                messages.push((now, batch[0].clone()));
            } else {
                self.workload.queue(now, &batch[0].body);
            }
            if let Some((url, _)) = batch[0].probe().filter(|_| is_same_message) {
                self.model.allow_twin_probe(url);
            }
            self.note(if batch[0].probe().is_some() { "repeated probe" } else { "repeated job" });
        }
        for (url, purpose) in batch.iter().filter_map(Queued::probe) {
            if !matches!(purpose, Purpose::Step { .. }) {
                self.model.allow_extra_probe(url);
            }
        }
        if batch.iter().any(|queued| queued.jobs().len() > 1) {
            self.note("pack");
        }
        let idle = self.workload.idle_instances.pop();
        let deliver =
            idle.unwrap_or_else(|| Rc::new(self.engines.block_on(self.stack.deliver(&self.wiring)).unwrap()));
        let messages = batch
            .iter()
            .map(|queued| Message::builder().message_id(queued.id.to_string()).body(&queued.body).build())
            .collect();
        let ids: Vec<String> = batch.iter().map(|queued| queued.id.to_string()).collect();
        let (trigger, instance) = (self.workload.triggers[0].clone(), deliver.clone());
        let invocation = async move {
            let (_, failed) = trigger.invoke(&instance, messages).await;
            let has_failed =
                |index: &usize| failed.iter().any(|message| message.message_id() == Some(&ids[*index]));
            Ended::Failed((0..ids.len()).filter(has_failed).collect())
        };
        self.spawn(Work::Jobs(deliver, batch), invocation.boxed_local());
        true
    }

    /// Takes what was just sent out of the queue engine, to hand it out in an order of our own.
    pub(super) fn collect_messages(&mut self, task: TaskId, queue_url: &str) {
        let Some(lane) = ["/JobQueue", "/RetryQueue"].iter().position(|name| queue_url.ends_with(name))
        else {
            return;
        };
        let trigger = self.workload.triggers[lane].clone();
        loop {
            let messages = self.engines.block_on(trigger.receive(0)).unwrap();
            for message in &messages {
                self.workload.queue(due_time(message), message.body().unwrap());
                let (_, queued) = self.workload.messages.last().unwrap();
                self.workload.sent.entry(task).or_default().extend(queued.jobs());
                let is_step = matches!(queued.probe(), Some((_, Purpose::Step { .. })));
                if is_step && self.loses_probes && self.rng.u8(..6) == 0 {
                    self.workload.messages.pop();
                    self.workload.has_lost_a_probe = true;
                    self.note("lost probe");
                }
            }
            if messages.len() < trigger.settings.batch_size {
                return;
            }
        }
    }

    /// What failed comes again for as long as it takes, as if an operator redrove every dead letter but the poison.
    pub(super) fn ended(&mut self, task: TaskId, work: Work, ended: Ended) {
        let has_failed = |index: usize| !matches!(&ended, Ended::Failed(failed) if !failed.contains(&index));
        let sent = self.workload.sent.remove(&task).unwrap_or_default();
        match work {
            Work::Command(resume @ Command::Resume(_)) if matches!(ended, Ended::Killed) => {
                self.workload.unfinished_resumes.push(resume)
            }
            Work::Command(_) => {}
            Work::Post(post) => {
                if let Ended::Answered(status) = ended {
                    self.model.ingest_answered(task, post.as_str(), status);
                }
            }
            Work::Publication(body) => {
                if let Ended::Published(status, post) = ended {
                    self.model.publisher_answered(task, &body, status, post.as_deref());
                }
            }
            Work::Records(batch) => self.workload.records.extend(
                batch
                    .into_iter()
                    .enumerate()
                    .filter(|(index, _)| has_failed(*index))
                    .map(|(_, record)| record),
            ),
            Work::Jobs(instance, batch) => {
                let again = batch
                    .iter()
                    .enumerate()
                    .filter(|(index, queued)| has_failed(*index) && queued.body != POISON);
                let again: Vec<&Queued> = again.map(|(_, queued)| queued).collect();
                let failed_probes: Vec<String> =
                    again.iter().filter_map(|queued| Some(queued.probe()?.0)).collect();
                let packs = batch.iter().map(Queued::jobs).filter(|jobs| jobs.len() > 1);
                let unpacked: Vec<Job> = packs.flatten().filter(|job| sent.contains(job)).collect();
                if !unpacked.is_empty() {
                    self.note("unpacked");
                }
                let failed_jobs = again.iter().flat_map(|queued| queued.jobs()).chain(unpacked);
                let failed_posts: Vec<String> = failed_jobs.map(|job| job.post.id.to_string()).collect();
                self.model.acknowledged(task, &failed_posts, &failed_probes);
                for url in failed_probes {
                    self.model.allow_extra_probe(url);
                    self.note(if matches!(ended, Ended::Killed) { "killed probe" } else { "failed probe" });
                }
                let due = self.clock.now() + Duration::from_secs(self.rng.u64(1..360));
                self.workload.messages.extend(again.into_iter().map(|body| (due, body.clone())));
                if !matches!(ended, Ended::Killed) {
                    self.workload.idle_instances.push(instance);
                }
            }
        }
    }
}

//! What there is to do in a schedule: people's posts, an operator's commands, and the
//! invocations that Lambda makes, with records and jobs repeated and out of order.

use std::rc::Rc;
use std::time::Duration;

use aws_sdk_sqs::types::Message;
use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use futures::FutureExt;
use http::Request;
use postroom_core::ban::BanTarget;
use postroom_core::delivery::job::{Job, Lane};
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

use super::gate::{Gate, GatedAws, TaskId};
use super::scheduler::Simulation;
use crate::harness::due_time;
use crate::harness::stack::TestStack;

const ACTIONS: usize = 40;
const POISON: &str = "not a job";

pub enum Work {
    Post(PostId),
    Command,
    Records(Vec<Value>),
    Jobs(Rc<Deliver>, Vec<String>),
}

pub enum Ended {
    Killed,
    Answered(u16),
    Done,
    /// The positions in the batch that must come again.
    Failed(Vec<usize>),
}

pub struct Workload {
    pub room_url: ParticipantUrl,
    room: Room,
    ops: Ops,
    actions_done: usize,
    /// Person, id and payload.
    envelopes: Vec<(usize, String, PayloadJson)>,
    gateway: Gateway,
    fanout: Fanout,
    stream: StreamSettings,
    records: Vec<Value>,
    triggers: [QueueTrigger; 2],
    messages: Vec<(Timestamp, String)>,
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
            actions_done: 0,
            envelopes: Vec::new(),
            gateway: Gateway::new(stack, wiring).await.unwrap(),
            fanout: stack.fanout(wiring).await.unwrap(),
            stream: stack.template.stream().unwrap(),
            records: Vec::new(),
            triggers: [Lane::First, Lane::Retry].map(|lane| QueueTrigger::new(stack, lane).unwrap()),
            messages: Vec::new(),
            idle_instances: Vec::new(),
        }
    }

    pub fn take_records(&mut self, records: Vec<Value>) {
        self.records.extend(records.into_iter().filter(|record| self.stream.passes(record)));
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
            || self.running(|work| matches!(work, Work::Post(_) | Work::Command)) >= 3
        {
            return false;
        }
        let (action, people) = (self.workload.actions_done, self.members.people.len());
        self.workload.actions_done += 1;
        // Sometimes time passes first, so that retries fall among the later actions.
        if self.running(|_| true) == 0 && self.rng.bool() {
            self.clock.advance(Duration::from_secs(self.rng.u64(..400)));
        }
        let (person, id) =
            (if action < people { action } else { self.rng.usize(..people) }, action.to_string());
        match if action < people { 0 } else { self.rng.u8(..100) } {
            0..8 => self.post((person, id, PayloadJson::join())),
            8..64 => self.post((person, id, PayloadJson::text("hello"))),
            64..72 => self.post((person, id, PayloadJson::leave())),
            72..78 => {
                let earlier = self.rng.choice(self.workload.envelopes.clone()).unwrap();
                self.post(earlier);
            }
            78..88 => self.command(person),
            88..94 => self.members.change_failure_rates(person, &mut self.rng),
            94..98 => self.members.room_is_down = !self.members.room_is_down,
            _ => self.poison(),
        }
        true
    }

    fn post(&mut self, (person, id, payload): (usize, String, PayloadJson)) {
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

    /// A command may fail or be killed half-way, and nobody runs it again.
    fn command(&mut self, person: usize) {
        let ops = self.workload.ops.clone();
        let (room, url, choice) =
            (self.workload.room.clone(), self.members.people[person].url.clone(), self.rng.u8(..4));
        let target = if self.rng.bool() {
            BanTarget::Url(url.clone())
        } else {
            BanTarget::Host(url.hostname().parse().unwrap())
        };
        let command = async move {
            match choice {
                0 | 1 => {
                    if let Some(sweep) = ops.ban(&room, target, None).await.ok().and_then(|ban| ban.sweep) {
                        drop(ops.finish_task(&room.name, &sweep, &()).await);
                    }
                }
                2 => drop(ops.restore(&room, url).await),
                _ => {
                    for ban in ops.list_bans(&room).await.unwrap_or_default() {
                        let target = match ban.kind {
                            "url" => BanTarget::Url(crate::harness::url(&ban.target)),
                            _ => BanTarget::Host(ban.target.parse().unwrap()),
                        };
                        drop(ops.unban(&room, target).await);
                    }
                }
            }
            Ended::Done
        };
        self.spawn(Work::Command, command.boxed_local());
    }

    fn poison(&mut self) {
        self.note("poison");
        self.workload.messages.push((self.clock.now(), POISON.to_owned()));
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
        let batch: Vec<String> = messages
            .extract_if(.., |(due, _)| *due <= now)
            .take(self.rng.usize(1..=3))
            .map(|(_, body)| body)
            .collect();
        if self.rng.u8(..8) == 0 {
            messages.push((now, batch[0].clone()));
            self.note("repeated job");
        }
        let idle = self.workload.idle_instances.pop();
        let deliver =
            idle.unwrap_or_else(|| Rc::new(self.engines.block_on(self.stack.deliver(&self.wiring)).unwrap()));
        let messages = batch
            .iter()
            .enumerate()
            .map(|(index, body)| Message::builder().message_id(index.to_string()).body(body).build())
            .collect();
        let (trigger, instance) = (self.workload.triggers[0].clone(), deliver.clone());
        let invocation = async move {
            let (_, failed) = trigger.invoke(&instance, messages).await;
            Ended::Failed(
                failed.iter().map(|message| message.message_id().unwrap().parse().unwrap()).collect(),
            )
        };
        self.spawn(Work::Jobs(deliver, batch), invocation.boxed_local());
        true
    }

    /// Takes what was just sent out of the queue engine, to hand it out in an order of our own.
    pub(super) fn collect_messages(&mut self, queue_url: &str) {
        let Some(lane) = ["/JobQueue", "/RetryQueue"].iter().position(|name| queue_url.ends_with(name))
        else {
            return;
        };
        let trigger = &self.workload.triggers[lane];
        loop {
            let messages = self.engines.block_on(trigger.receive(0)).unwrap();
            self.workload
                .messages
                .extend(messages.iter().map(|message| (due_time(message), message.body.clone().unwrap())));
            if messages.len() < trigger.settings.batch_size {
                return;
            }
        }
    }

    /// What failed comes again for as long as it takes, as if an operator redrove every dead letter but the poison.
    pub(super) fn ended(&mut self, task: TaskId, work: Work, ended: Ended) {
        let has_failed = |index: usize| !matches!(&ended, Ended::Failed(failed) if !failed.contains(&index));
        match work {
            Work::Command => {}
            Work::Post(post) => {
                if let Ended::Answered(status) = ended {
                    self.model.ingest_answered(post.as_str(), status);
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
                let post_of = |body: &String| Job::decode(body).ok().map(|job| job.post.id);
                let again: Vec<&String> = batch
                    .iter()
                    .enumerate()
                    .filter(|(index, body)| has_failed(*index) && *body != POISON)
                    .map(|(_, body)| body)
                    .collect();
                for post in batch
                    .iter()
                    .filter_map(post_of)
                    .filter(|post| again.iter().all(|body| post_of(body).as_ref() != Some(post)))
                {
                    self.model.acknowledged(task, post.as_str());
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

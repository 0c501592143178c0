//! The real fanout, deliver and table on a virtual clock, with as many instances and as large batches
//! as the template gives them. Nothing goes wrong but the members.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use futures::FutureExt;
use http::Method;
use postroom_core::delivery::outcome::{Fault, Outcome};
use postroom_core::member::Member;
use postroom_core::member_key::MemberKey;
use postroom_core::post::{Post, PostRef};
use postroom_core::publication::Publication;
use postroom_core::room::settings::RoomSettings;
use postroom_core::room::{Access, Room};
use postroom_core::time::Timestamp;
use postroom_deliver::Deliver;
use postroom_fanout::Fanout;
use postroom_ops::members::change::NewPosta;
use postroom_ops::members::change::{MemberChange, NewWebhook};
use postroom_ops::members::details::{MemberDetails, MemberKind};
use postroom_runtime::clock::Clock;
use postroom_stack::engines::DynamoDb;
use postroom_stack::lambda::{Invoker, QueueTrigger};
use postroom_stack::{Function, call_buffered};
use postroom_store::{Published, QueueName, http_connector};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::queues::Queue;
use crate::harness::clock::{Sleeps, TestClock};
use crate::harness::gate::{Delayed, Gate, Polled, Request};
use crate::harness::observed::RecordedMetrics;
use crate::harness::stack::{TestStack, platform};
use crate::harness::{response, tap, url};

const START: Timestamp = Timestamp::from_millis(4_000_000_000_000);

/// About what a call to AWS takes.
const STORE_LATENCY: Duration = Duration::from_millis(8);

/// One call to a member. Times count from the start.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    /// Which of its room's posts, counting from 0.
    pub post: usize,
    pub posted: Duration,
    pub at: Duration,
    /// Of this post to this member, counting from 1.
    pub number: usize,
    pub succeeded: bool,
}

/// A time-out takes as long as the member's kind allows, whatever this says.
type Behaviour = Box<dyn FnMut(Call) -> Delayed>;

struct ScriptedMember {
    room: usize,
    key: MemberKey,
    behaviour: usize,
    calls: Vec<Call>,
}

/// The instance that a task gives back when it ends, and its queue.
type Freed = Option<(usize, Rc<Deliver>)>;

pub struct Rig {
    pub kind: MemberKind,
    pub metrics: Arc<RecordedMetrics>,
    clock: Arc<TestClock>,
    stack: TestStack,
    gate: Gate,
    http: SharedHttpConnector,
    fanout: Fanout,
    queues: [Queue; 2],
    tasks: Vec<Polled<Freed>>,
    /// Each with its posts in order.
    rooms: Vec<(Room, Vec<PostRef>)>,
    /// The rooms that get a post at each of these times.
    planned: BTreeMap<Timestamp, Vec<usize>>,
    posted: HashMap<String, (usize, Duration)>,
    behaviours: Vec<Behaviour>,
    /// By URL.
    members: HashMap<String, ScriptedMember>,
    engines: Runtime,
}

impl Rig {
    pub fn new(kind: MemberKind, settings: &[(&str, &str)]) -> Self {
        let engines = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let clock = TestClock::new(START, Sleeps::Last);
        let metrics = Arc::default();
        let platform = platform(&clock, &metrics, 0);
        let base_url = url("https://rooms.example.net");
        let stack = engines.block_on(TestStack::start_on(DynamoDb::InMemory, &platform, base_url, settings));

        let gate = Gate::new(clock.clone(), STORE_LATENCY);
        let wiring = gate.wiring(platform);
        let queues = QueueName::WITH_TRIGGER.map(|name| {
            let trigger = QueueTrigger::new(&stack, name).unwrap();
            let instance = |_| Rc::new(engines.block_on(stack.deliver(&wiring)).unwrap());
            let idle = (0..trigger.settings.concurrency).map(instance).collect();
            Queue::new(trigger, idle)
        });

        Self {
            kind,
            metrics,
            fanout: engines.block_on(stack.fanout(&wiring)).unwrap(),
            stack,
            http: http_connector(),
            tasks: Vec::new(),
            rooms: Vec::new(),
            planned: BTreeMap::new(),
            posted: HashMap::new(),
            behaviours: Vec::new(),
            members: HashMap::new(),
            clock,
            gate,
            queues,
            engines,
        }
    }

    /// The next members and streams are this room's.
    pub fn add_room(&mut self, settings: RoomSettings) {
        let name = format!("room-{}", self.rooms.len()).parse().unwrap();
        let settings = RoomSettings { access: Some(Access::Open), ..settings };
        let room = self.engines.block_on(self.stack.ops.create_room(&name, &settings)).unwrap();
        self.rooms.push((room, Vec::new()));
    }

    /// They share one `behaviour`.
    pub fn add_members(&mut self, urls: &[impl ToString], behaviour: impl FnMut(Call) -> Delayed + 'static) {
        let index = self.rooms.len() - 1;
        let (room, _) = &self.rooms[index];
        for url in urls.iter().map(ToString::to_string) {
            let ops = &self.stack.ops;
            let added = match self.kind {
                MemberKind::Posta => self
                    .engines
                    .block_on(ops.add_posta(room, NewPosta { url: url.clone(), ..NewPosta::default() })),
                MemberKind::Webhook => self.engines.block_on(
                    ops.add_webhook(room, NewWebhook { url: url.clone(), ..NewWebhook::default() }),
                ),
            };
            let key = MemberKey::from_id(&added.unwrap().member.id).unwrap();
            self.members.insert(
                url,
                ScriptedMember { room: index, key, behaviour: self.behaviours.len(), calls: Vec::new() },
            );
        }
        self.behaviours.push(Box::new(behaviour));
    }

    /// From now on, `count` posts come `interval` apart.
    pub fn stream(&mut self, count: usize, interval: Duration) {
        for turn in 0..count as u32 {
            self.planned.entry(self.clock.now() + interval * turn).or_default().push(self.rooms.len() - 1);
        }
    }

    pub fn change(&mut self, member: &str, change: MemberChange) {
        let ScriptedMember { room, key, .. } = &self.members[member];
        self.engines.block_on(self.stack.ops.update_member(&self.rooms[*room].0, key, change)).unwrap();

        // The operator's messages go to the real queue engine.
        let queue = &mut self.queues[0];
        let sent = self.engines.block_on(queue.trigger.receive(0)).unwrap();
        self.engines.block_on(queue.trigger.delete(&sent)).unwrap();
        sent.iter().for_each(|message| queue.add(message.body().unwrap(), self.clock.now()));
    }

    pub fn set_paused(&mut self, member: &str, is_paused: bool) {
        self.change(member, MemberChange { paused: Some(is_paused), ..MemberChange::default() });
    }

    pub fn now(&self) -> Duration {
        self.clock.now().since(START)
    }

    pub fn calls(&self, member: &str) -> &[Call] {
        &self.members[member].calls
    }

    /// `None` if it has been removed.
    pub fn member(&self, member: &str) -> Option<Member> {
        let ScriptedMember { room, key, .. } = &self.members[member];
        self.engines.block_on(self.stack.table.member(&self.rooms[*room].0.name, key)).unwrap()
    }

    pub fn details(&self, member: &str) -> MemberDetails {
        let ScriptedMember { room, key, .. } = &self.members[member];
        self.engines.block_on(self.stack.ops.show_member(&self.rooms[*room].0, key)).unwrap()
    }

    /// What the records say of one of the member's posts, each with its attempt's number.
    pub fn outcomes(&self, post: usize, member: &str) -> Vec<(u32, Outcome)> {
        let ScriptedMember { room, key, .. } = &self.members[member];
        let records =
            self.engines.block_on(self.stack.table.records_naming(&self.rooms[*room].1[post], key)).unwrap();
        let outcomes = records
            .iter()
            .flat_map(|record| record.outcomes().map(|(named, outcome)| (named, record.attempt, outcome)));
        outcomes.filter(|(named, ..)| *named == key).map(|(_, attempt, outcome)| (attempt, outcome)).collect()
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.clock.now() + time;
        while self.clock.now() < end {
            let now = self.clock.now();
            for room in self.planned.remove(&now).unwrap_or_default() {
                self.post(room);
            }
            while self.poll_a_task() || self.start_an_invocation() || self.queues[0].answer_a_receiver(now) {}

            let queued = self.queues.iter().filter_map(|queue| queue.next_event_after(now));
            let waits = queued.chain(self.planned.keys().next().copied()).map(|at| at.since(now));
            self.clock
                .advance(waits.chain(self.clock.until_next_timer()).fold(end.since(now), Duration::min));
        }
    }

    fn post(&mut self, index: usize) {
        let event_type = if self.kind == MemberKind::Posta { "posta.text" } else { "a" };
        let publication =
            Publication::parse(br#"{"data":{"text":"hello"}}"#, Some(event_type), None).unwrap();
        let content = publication.content.clone();
        let posted_at = self.now();
        let (room, posts) = &mut self.rooms[index];
        let Ok(Published::Stored(post)) = self.engines.block_on(self.stack.table.publish(room, publication))
        else {
            panic!("the post was not stored")
        };
        self.posted.insert(post.id.to_string(), (posts.len(), posted_at));
        posts.push(post.clone());

        // Reading the stream itself would mostly be reading past the backlogs.
        let stored = Post::new(&post.room, post.id, post.received_at, content);
        let change = json!({"NewImage": self.stack.table.stream_image_of(&stored).unwrap(), "SizeBytes": 0});
        let event = json!({"Records": [{"eventID": "1", "eventName": "INSERT", "awsRegion": "", "dynamodb": change}]});
        let fanout = self.fanout.clone();
        let invoker = Invoker::new(&self.stack, Function::Fanout).unwrap();
        let fan_out = async move {
            let response =
                invoker.invoke(serde_json::from_value(event).unwrap(), |event| fanout.invoke(event)).await;
            assert!(response.unwrap().batch_item_failures.is_empty());
            None
        };
        self.tasks.push(Polled::new(fan_out.boxed_local()));
    }

    fn poll_a_task(&mut self) -> bool {
        let Some((index, polled)) =
            self.tasks.iter_mut().enumerate().find_map(|(index, task)| Some((index, task.poll_if_woken()?)))
        else {
            return false;
        };
        if let Poll::Ready(freed) = polled {
            drop(self.tasks.remove(index));
            if let Some((queue, instance)) = freed {
                self.queues[queue].idle.insert(0, instance);
            }
        }
        for request in self.gate.take_arrivals() {
            self.answer(request);
        }
        true
    }

    fn start_an_invocation(&mut self) -> bool {
        let now = self.clock.now();
        let next = self
            .queues
            .iter_mut()
            .enumerate()
            .find_map(|(index, queue)| Some((index, queue.next_invocation(now)?)));
        let Some((index, (instance, batch))) = next else { return false };

        let trigger = self.queues[index].trigger.clone();
        let invocation = async move {
            assert_eq!(trigger.invoke(&instance, batch).await.1, []);
            Some((index, instance))
        };
        self.tasks.push(Polled::new(invocation.boxed_local()));
        true
    }

    fn answer(&mut self, request: Request) {
        match request {
            Request::Aws(_, request, reply)
                if request.headers().get("x-amz-target").unwrap().starts_with("AmazonSQS") =>
            {
                let call = tap::Call::of(Function::Deliver, &request);
                let is_relief =
                    call.body["QueueUrl"].as_str().unwrap().ends_with(QueueName::Relief.resource());
                self.queues[usize::from(is_relief)].answer(&call, reply, self.clock.now());
            }
            Request::Aws(_, request, reply) => {
                reply.send(self.engines.block_on(call_buffered(&self.http, *request))).unwrap()
            }
            Request::Outbound(request, _, reply) if request.method == Method::POST => {
                reply.send(self.call_member(&request)).unwrap()
            }
            Request::Outbound(request, _, reply) => {
                let mut documents =
                    self.rooms.iter().map(|(room, _)| room.actor_document(&self.stack.base_url));
                let document = documents.find(|document| document.url.as_str() == request.url).unwrap();
                reply.send((Duration::ZERO, Ok(response(200, &document.to_json())))).unwrap();
            }
        }
    }

    fn call_member(&mut self, request: &postroom_outbound::Request) -> Delayed {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let id = request.headers.get("webhook-id").map_or(body["id"].as_str(), |id| id.to_str().ok());
        let (post, posted) = self.posted[id.unwrap()];
        let at = self.now();

        let ScriptedMember { behaviour, calls, .. } = self.members.get_mut(&request.url).unwrap();
        let number = calls.iter().filter(|call| call.post == post).count() + 1;
        let call = Call { post, posted, at, number, succeeded: false };
        let (delay, answer) = self.behaviours[*behaviour](call);
        calls.push(Call { succeeded: answer.as_ref().is_ok_and(|answer| answer.status == 204), ..call });
        (if matches!(answer, Err(Fault::Timeout)) { request.timeout } else { delay }, answer)
    }
}

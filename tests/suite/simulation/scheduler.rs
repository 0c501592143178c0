//! Runs one schedule. Every choice, of what happens next and of what goes wrong, comes from the seed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use fastrand::Rng;
use futures::future::LocalBoxFuture;
use http::Method;
use postroom_core::time::Timestamp;
use postroom_runtime::clock::Clock;
use postroom_stack::lambda::StreamReader;
use postroom_stack::{Function, Wiring, call_buffered};
use postroom_store::{QueueName, http_connector};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::deliver::Queues;
use super::members::Received;
use super::model::{AnswerKind, CallToMember};
use super::rooms::SimulatedRoom;
use super::workload::{Ended, Work, Workload};
use crate::harness::clock::{Sleeps, TestClock};
use crate::harness::faults::{AwsFault, Outcome, SERVER_ERROR, THROTTLED};
use crate::harness::gate::{Delayed, Gate, Polled, Request, TaskId};
use crate::harness::stack::{TestStack, platform};
use crate::harness::tap::Call;
use crate::harness::{roles, url};

const START: Timestamp = Timestamp::from_millis(4_000_000_000_000);

/// Far more than any schedule needs, unless something holds it up for ever.
const MAX_STEPS: usize = 100_000;

/// In the key of the item that says when a room's URL last did not serve its key.
const KEY_FAULT: &str = r#""S":"keys""#;

pub type Tally = BTreeMap<String, usize>;

pub struct Report {
    pub tally: Tally,
    pub trace: Vec<String>,
    seed: u64,
}

struct Task {
    work: Work,
    future: Polled<Ended>,
}

pub struct Simulation {
    pub(super) rng: Rng,
    pub(super) clock: Arc<TestClock>,
    pub(super) stack: TestStack,
    pub(super) wiring: Wiring,
    pub(super) gate: Gate,
    pub(super) rooms: Vec<SimulatedRoom>,
    pub(super) queues: Queues,
    pub(super) workload: Workload,
    pub(super) loses_steps: bool,
    /// How many more posts may be made just as a chain ends. Chance alone seldom does that.
    pub(super) racing_posts: usize,
    /// Of a hundred calls, how many go wrong.
    fault_rate: u8,
    tasks: BTreeMap<TaskId, Task>,
    last_task: TaskId,
    waiting: Vec<(TaskId, Request)>,
    /// Deliver's looks at an empty queue, each with the end of its wait.
    long_polls: Vec<(Timestamp, (TaskId, Request))>,
    /// A write that others overtake, and for how many more steps.
    overtaken: Option<((TaskId, Request), usize)>,
    stream: StreamReader,
    http: SharedHttpConnector,
    report: Report,
    /// Runs the engines, and only while the scheduler waits for one call.
    pub(super) engines: Runtime,
}

impl Simulation {
    pub fn run(seed: u64) -> Report {
        let mut simulation = Self::new(seed);
        simulation.observe_commit(0);
        simulation.run_until_quiet();
        simulation.fault_rate = 0;
        simulation.end_pauses_and_losses();
        if seed % 4 == 1 {
            simulation.stream_to_a_member_that_is_behind();
        }

        for room in std::mem::take(&mut simulation.rooms) {
            room.model.finish();
            room.model.events.iter().for_each(|event| simulation.note(event));
        }
        simulation.report
    }

    pub(super) fn run_until_quiet(&mut self) {
        assert!((0..MAX_STEPS).any(|_| !self.step(Duration::MAX)), "promises 8 and 10: the work never ends");
    }

    pub(super) fn run_until(&mut self, end: Timestamp) {
        while self.clock.now() < end {
            if !self.step(end.since(self.clock.now())) {
                self.clock.advance(end.since(self.clock.now()));
            }
        }
    }

    fn new(seed: u64) -> Self {
        let engines = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (mut rng, clock) = (Rng::with_seed(seed), TestClock::new(START, Sleeps::Last));
        let (platform, gate) =
            (platform(&clock, &Arc::default(), rng.u64(..)), Gate::new(clock.clone(), Duration::ZERO));
        let retries = rng.choice(["0", "1", "5", "5"]).unwrap();
        let settings = [("POSTROOM_STORE_MAX_RETRIES", retries)];
        let stack =
            engines.block_on(TestStack::start(&platform, url("https://rooms.example.net"), &settings));
        let wiring = gate.wiring(platform);
        Self {
            loses_steps: rng.bool(),
            racing_posts: rng.choice([0, 8]).unwrap(),
            rooms: engines.block_on(SimulatedRoom::create_all(&stack, &mut rng)),
            queues: Queues::new(&stack),
            workload: engines.block_on(Workload::new(&stack, &wiring, &gate)),
            fault_rate: rng.choice([0, 4, 8, 15]).unwrap(),
            stream: StreamReader::new(&stack),
            tasks: BTreeMap::new(),
            last_task: 0,
            waiting: Vec::new(),
            long_polls: Vec::new(),
            overtaken: None,
            http: http_connector(),
            report: Report { tally: Tally::new(), trace: Vec::new(), seed },
            rng,
            clock,
            stack,
            wiring,
            gate,
            engines,
        }
    }

    /// Says whether there is more to do. With nothing to do now, it waits for up to `longest_wait`.
    fn step(&mut self, longest_wait: Duration) -> bool {
        self.poll_tasks();
        let wants_more = self.waiting.is_empty() || self.rng.u8(..5) == 0;
        if wants_more && self.start_something() {
            return true;
        }
        let is_idle = self.waiting.is_empty();
        let has_waited = |(_, steps): &mut (_, usize)| {
            *steps -= 1;
            *steps == 0 || is_idle
        };
        if let Some(((task, request), _)) = self.overtaken.take_if(has_waited) {
            if !request.is_abandoned() {
                self.let_through(task, request, Duration::ZERO);
            }
            return true;
        }
        if is_idle {
            let next = self
                .clock
                .until_next_timer()
                .into_iter()
                .chain(self.queues.until_next_due(self.clock.now()))
                .chain(self.long_polls.iter().map(|(until, _)| until.since(self.clock.now())))
                .min();
            return next.map(|wait| self.clock.advance(wait.min(longest_wait))).is_some();
        }
        // Now and then a stall long enough to time the waiting calls out.
        let pause = if self.fault_rate > 0 && self.rng.u16(..500) == 0 { 5_000 } else { self.rng.u64(..20) };
        let pause = Duration::from_millis(pause);
        let (task, request) = self.waiting.swap_remove(self.rng.usize(..self.waiting.len()));
        if self.overtaken.is_none() && request.is_update() && self.rng.u8(..3) == 0 {
            if let Some(room) = self.queues.room_of_backlog(task).filter(|_| !request.mentions(r#""probe""#))
            {
                self.race_with_a_post(room);
            }
            self.overtaken = Some(((task, request), self.rng.usize(1..150)));
            return true;
        }
        let is_killed = self.rng.u16(..400) < u16::from(self.fault_rate);
        // A killed handler's call may or may not have got out.
        if !is_killed || self.rng.bool() {
            self.let_through(task, request, pause);
            if is_killed {
                self.kill(task);
            }
        } else {
            self.kill(task);
        }
        self.clock.advance(pause);
        true
    }

    pub(super) fn spawn(&mut self, work: Work, future: LocalBoxFuture<'static, Ended>) -> TaskId {
        self.last_task += 1;
        self.rooms.iter_mut().for_each(|room| room.model.task_started(self.last_task));
        self.report.trace.push(format!("task {} starts: {work}", self.last_task));
        self.tasks.insert(self.last_task, Task { work, future: Polled::new(future) });
        self.last_task
    }

    pub(super) fn running(&self, is_of_kind: impl Fn(&Work) -> bool) -> usize {
        self.tasks.values().filter(|task| is_of_kind(&task.work)).count()
    }

    pub(super) fn note(&mut self, what: &str) {
        *self.report.tally.entry(what.to_owned()).or_default() += 1;
    }

    pub(super) fn trace(&mut self, line: String) {
        self.report.trace.push(line);
    }

    fn doubt_own_keys(&mut self) {
        self.rooms.iter_mut().for_each(|room| room.model.own_key_doubted(self.clock.now().millis()));
    }

    fn poll_tasks(&mut self) {
        while let Some((id, polled)) =
            self.tasks.iter_mut().find_map(|(&id, task)| Some((id, task.future.poll_if_woken()?)))
        {
            for request in self.gate.take_arrivals() {
                match request.long_poll() {
                    Some(wait) => self.long_polls.push((self.clock.now() + wait, (id, request))),
                    None => self.waiting.push((id, request)),
                }
            }
            if let Poll::Ready(ended) = polled {
                let work = self.tasks.remove(&id).unwrap().work;
                self.ended(id, work, ended);
            }
        }
        let now = self.clock.now();
        let has_jobs = self.queues.has_due(QueueName::Job, now);
        let answered = self.long_polls.extract_if(.., |(until, _)| has_jobs || *until <= now);
        self.waiting.extend(answered.map(|(_, call)| call));

        if self.waiting.iter().any(|(_, request)| request.is_abandoned() && request.mentions(KEY_FAULT)) {
            self.doubt_own_keys();
        }
        self.waiting.retain(|(_, request)| !request.is_abandoned());
    }

    fn kill(&mut self, task: TaskId) {
        self.note("kill");
        self.report.trace.push(format!("task {task} is killed"));
        let work = self.tasks.remove(&task).unwrap().work;
        self.ended(task, work, Ended::Killed);
    }

    /// The task hears of it after `pause`.
    fn let_through(&mut self, task: TaskId, request: Request, pause: Duration) {
        self.note("call");
        let line = match request {
            Request::Aws(caller, request, reply) => {
                let (line, outcome) = self.call_aws(task, caller, *request);
                reply.send(outcome).unwrap();
                line
            }
            Request::Outbound(request, made_at, reply) => {
                let (line, answer) = self.call_outside(task, &request, made_at, pause);
                reply.send(answer).unwrap();
                line
            }
        };
        self.report.trace.push(format!("{} task {task}: {line}", self.clock.now().since(START).as_millis()));
    }

    fn call_outside(
        &mut self,
        task: TaskId,
        request: &postroom_outbound::Request,
        made_at: Timestamp,
        pause: Duration,
    ) -> (String, Delayed) {
        let now = self.clock.now();
        // A person's document is the same in every room.
        let index = self.rooms.iter().position(|room| room.members.is_called_by(request)).unwrap_or(0);
        let SimulatedRoom { members, model, url: room_url, .. } = &mut self.rooms[index];

        if request.method != Method::POST {
            let document = members.document(&url(&request.url));
            match document.status {
                _ if request.url != room_url.as_str() => {}
                200 => model.rooms_document_served(task),
                _ => model.own_key_doubted(now.millis()),
            }
            return (format!("fetches {}", request.url), (Duration::ZERO, Ok(document)));
        }

        let Received { member, id, content } = members.read(request, now);
        let (answer, said) = members.answer(&member, &mut self.rng);
        let delay = members.delay(&member, request, &answer, &mut self.rng);
        let span = made_at.millis()..(now + pause + delay).millis();
        model.member_answered(CallToMember {
            task,
            url: member.as_str(),
            post: &id,
            content: &content,
            said,
            span: span.clone(),
        });
        if said == AnswerKind::Unverified {
            let who = format!("{index} {member} {}", model.membership_of(member.as_str()));
            self.rooms.iter_mut().for_each(|room| room.model.someone_answered_401(&who, span.end));
        }
        (format!("{member} of room {index} answers {id} with {said:?} after {delay:?}"), (delay, answer))
    }

    fn call_aws(
        &mut self,
        task: TaskId,
        caller: Option<Function>,
        request: HttpRequest,
    ) -> (String, Outcome) {
        let call = Call::of(caller.unwrap_or(Function::Ingest), &request);
        assert_eq!(caller.and_then(|_| roles::denial(&call)), None);
        let fault = self.choose_fault(&call.operation);
        if fault.is_some() && call.body.to_string().contains(KEY_FAULT) {
            self.doubt_own_keys();
        }
        let is_for_our_queues = matches!(call.operation.as_str(), "ReceiveMessage" | "DeleteMessageBatch");
        let outcome = match fault {
            None | Some(AwsFault::AppliedThen500) if is_for_our_queues => {
                self.answer_as_queue(task, &call, fault)
            }
            Some(fault) => self.engines.block_on(fault.apply(&call, request, &self.http)),
            None => self.engines.block_on(call_buffered(&self.http, request)),
        };
        match call.operation.as_str() {
            "SendMessageBatch" => self.collect_messages(task, call.body["QueueUrl"].as_str().unwrap()),
            "PutItem" | "UpdateItem" | "DeleteItem" | "TransactWriteItems" => self.observe_commit(task),
            _ => {}
        }
        let status = outcome.as_ref().map(|answer| answer.status().as_u16()).ok();
        let is_throttled = matches!(fault, Some(THROTTLED | AwsFault::Cancelled("ThrottlingError")));
        // Reads of rooms and tokens wait out throttling.
        if status == Some(400)
            && (call.operation != "GetItem" || (is_throttled && call.body.to_string().contains('#')))
        {
            self.rooms.iter_mut().for_each(|room| room.model.was_turned_away(task));
        }
        (format!("{caller:?} {} with {fault:?} gives {status:?}", call.operation), outcome)
    }

    fn choose_fault(&mut self, operation: &str) -> Option<AwsFault> {
        if self.rng.u8(..100) >= self.fault_rate {
            return None;
        }
        let particular: &[AwsFault] = match operation {
            "TransactWriteItems" => &[
                AwsFault::AppliedThen500,
                AwsFault::Cancelled("TransactionConflict"),
                AwsFault::Cancelled("ThrottlingError"),
            ],
            "PutItem" | "UpdateItem" | "DeleteItem" => {
                &[AwsFault::AppliedThen500, AwsFault::Error(400, "TransactionConflictException")]
            }
            "SendMessageBatch" => &[AwsFault::AppliedThen500, AwsFault::PartialBatch],
            "ReceiveMessage" | "DeleteMessageBatch" => &[AwsFault::AppliedThen500],
            "BatchGetItem" => &[AwsFault::PartialBatch],
            "Query" => &[AwsFault::EmptyPage, AwsFault::ShortPage],
            _ => &[],
        };
        let fault = self
            .rng
            .choice([particular, particular, &[THROTTLED, SERVER_ERROR, AwsFault::ConnectionReset]].concat());
        self.note(&format!("{:?}", fault?));
        fault
    }

    /// Calls go through one at a time, so whatever is new in the stream is this call's doing.
    pub(super) fn observe_commit(&mut self, task: TaskId) {
        let records = self.engines.block_on(self.stream.read()).unwrap();
        // A token's id is not drawn from the seed.
        let changes = records.iter().map(|record| &record["dynamodb"]).filter(|change| {
            !["tokens", "used##tokens"].map(Value::from).contains(&change["Keys"]["pk"]["S"])
        });
        self.report.trace.extend(
            changes.map(|change| {
                format!("    {} becomes {}", plain(&change["Keys"]), plain(&change["NewImage"]))
            }),
        );
        self.rooms
            .iter_mut()
            .for_each(|room| room.model.committed(task, &records, self.clock.now().millis()));
        self.workload.take_records(records);
    }
}

/// An item without its types. Binaries and keys are left out, since they differ from run to run.
fn plain(item: &Value) -> Value {
    let attribute = |value: &Value| match value.as_object().and_then(|typed| typed.iter().next()) {
        Some((kind, inner)) if kind == "M" || kind == "L" => plain(inner),
        Some((kind, inner)) if kind != "B" => inner.clone(),
        _ => Value::Null,
    };
    match item {
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "keys")
            .map(|(name, value)| (name.clone(), attribute(value)))
            .collect(),
        Value::Array(entries) => entries.iter().map(attribute).collect(),
        other => other.clone(),
    }
}

impl Drop for Report {
    /// Keeps all that led to a broken promise.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let path = format!("{}/simulation-{}.log", env!("CARGO_TARGET_TMPDIR"), self.seed);
            if std::fs::write(&path, self.trace.join("\n")).is_ok() {
                println!("Each call and each change of the table is in {path}");
            }
        }
    }
}

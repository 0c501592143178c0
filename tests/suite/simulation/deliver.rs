//! The queues' part in a schedule: batches for deliver, within the template's limits, and the messages
//! that it takes itself. They come out of order, and some twice.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use aws_sdk_sqs::types;
use futures::FutureExt;
use postroom_core::delivery::job::Job;
use postroom_core::delivery::message::{BacklogJob, Message, Purpose};
use postroom_core::time::Timestamp;
use postroom_deliver::Deliver;
use postroom_runtime::clock::Clock;
use postroom_stack::lambda::QueueTrigger;
use postroom_store::QueueName;

use super::model::Subject;
use super::rooms::index_of;
use super::scheduler::Simulation;
use super::workload::{Ended, Work};
use crate::harness::due_time;
use crate::harness::faults::{AwsFault, Outcome};
use crate::harness::gate::{TaskId, all_done, received};
use crate::harness::stack::TestStack;
use crate::harness::tap::Call;

pub const POISON: &str = "not a job";

/// Under heavy faults, a job that fails again and again would otherwise multiply without end.
const MAX_REPEATS: usize = 4;

/// A message keeps its id when it comes again.
#[derive(Debug, Clone)]
pub struct Queued {
    id: usize,
    queue: QueueName,
    body: String,
}

impl Queued {
    fn backlog_job(&self) -> Option<BacklogJob> {
        if let Ok(Message::Backlog(job)) = Message::decode(&self.body) { Some(job) } else { None }
    }

    fn jobs(&self) -> Vec<Job> {
        Message::decode(&self.body).map(|message| message.jobs().to_vec()).unwrap_or_default()
    }

    /// Each with its room.
    fn subjects(&self) -> Vec<(usize, Subject)> {
        let backlog = self
            .backlog_job()
            .map(|job| (index_of(job.room.as_str()), Subject::Backlog(job.member.key.to_string())));
        self.jobs().iter().map(subject_of).chain(backlog).collect()
    }
}

fn subject_of(job: &Job) -> (usize, Subject) {
    (index_of(job.post.room.as_str()), Subject::Post(job.post.id.to_string()))
}

pub struct Invocation {
    queue: QueueName,
    instance: Rc<Deliver>,
    batch: Vec<Queued>,
    /// It took these itself, and has not deleted them.
    taken: Vec<Queued>,
    /// The jobs of all the packs that it has had, and the jobs that it has queued.
    packed: Vec<Job>,
    sent: Vec<Job>,
}

pub struct Queues {
    triggers: BTreeMap<QueueName, QueueTrigger>,
    messages: Vec<(Timestamp, Queued)>,
    last_id: usize,
    /// By body.
    repeats: BTreeMap<String, usize>,
    idle: Vec<Rc<Deliver>>,
    running: BTreeMap<TaskId, Invocation>,
}

impl Queues {
    pub fn new(stack: &TestStack) -> Self {
        let triggers =
            QueueName::WITH_TRIGGER.map(|queue| (queue, QueueTrigger::new(stack, queue).unwrap())).into();
        Self {
            triggers,
            messages: Vec::new(),
            last_id: 0,
            repeats: BTreeMap::new(),
            idle: Vec::new(),
            running: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, queue: QueueName, due: Timestamp, body: &str) {
        self.last_id += 1;
        self.messages.push((due, Queued { id: self.last_id, queue, body: body.to_owned() }));
    }

    pub fn until_next_due(&self, now: Timestamp) -> Option<Duration> {
        self.messages.iter().map(|(due, _)| due.since(now)).filter(|wait| !wait.is_zero()).min()
    }

    /// The room of a backlog that the task is serving.
    pub fn room_of_backlog(&self, task: TaskId) -> Option<usize> {
        let Invocation { batch, taken, .. } = self.running.get(&task)?;
        batch.iter().chain(taken).find_map(Queued::backlog_job).map(|job| index_of(job.room.as_str()))
    }

    fn can_invoke(&self, queue: QueueName, now: Timestamp) -> bool {
        let running = self.running.values().filter(|invocation| invocation.queue == queue).count();
        running < self.triggers[&queue].settings.concurrency && self.has_due(queue, now)
    }

    pub fn has_due(&self, queue: QueueName, now: Timestamp) -> bool {
        self.messages.iter().any(|(due, message)| *due <= now && message.queue == queue)
    }

    fn may_repeat(&mut self, message: &Queued) -> bool {
        let repeats = self.repeats.entry(message.body.clone()).or_default();
        *repeats += 1;
        *repeats <= MAX_REPEATS
    }
}

impl Simulation {
    pub(super) fn start_deliver(&mut self) -> bool {
        let now = self.clock.now();
        let Some(queue) =
            QueueName::WITH_TRIGGER.into_iter().find(|queue| self.queues.can_invoke(*queue, now))
        else {
            return false;
        };
        if queue == QueueName::Relief {
            self.note("relief");
        }

        let trigger = self.queues.triggers[&queue].clone();
        let batch = self.hand_out(queue, trigger.settings.batch_size);
        let idle = self.queues.idle.pop();
        let instance =
            idle.unwrap_or_else(|| Rc::new(self.engines.block_on(self.stack.deliver(&self.wiring)).unwrap()));

        let deliver = instance.clone();
        let message = |queued: &Queued| {
            types::Message::builder().message_id(queued.id.to_string()).body(&queued.body).build()
        };
        let messages: Vec<types::Message> = batch.iter().map(message).collect();
        let invocation = async move {
            let (_, failed) = trigger.invoke(&deliver, messages.clone()).await;
            Ended::Failed((0..messages.len()).filter(|index| failed.contains(&messages[*index])).collect())
        };

        let task = self.spawn(Work::Jobs, invocation.boxed_local());
        let running = Invocation {
            queue,
            instance,
            batch: batch.clone(),
            taken: Vec::new(),
            packed: Vec::new(),
            sent: Vec::new(),
        };
        self.queues.running.insert(task, running);
        self.note_received(task, &batch);
        true
    }

    /// Up to `most` of the messages that are due, and at least one if there is any.
    fn hand_out(&mut self, queue: QueueName, most: usize) -> Vec<Queued> {
        let now = self.clock.now();
        let messages = &mut self.queues.messages;
        self.rng.shuffle(messages);
        let due = messages.extract_if(.., |(due, message)| *due <= now && message.queue == queue);
        let batch: Vec<Queued> = due.take(self.rng.usize(1..=most)).map(|(_, message)| message).collect();

        if let Some(first) =
            batch.first().filter(|first| self.rng.u8(..8) == 0 && self.queues.may_repeat(first))
        {
            // SQS may hand the very same message out twice, or its sender may have sent it twice.
            if self.rng.u8(..3) == 0 {
                self.queues.messages.push((now, first.clone()));
            } else {
                self.queues.add(queue, now, &first.body);
            }
            self.note(if first.backlog_job().is_some() { "repeated probe" } else { "repeated job" });
        }
        batch
    }

    fn note_received(&mut self, task: TaskId, messages: &[Queued]) {
        for message in messages {
            self.trace(format!("    task {task} has message {}: {}", message.id, message.body));
            for (room, subject) in message.subjects() {
                self.rooms[room].model.received(task, message.id, subject);
            }
            if message.jobs().len() > 1 {
                self.note("pack");
                self.queues.running.get_mut(&task).unwrap().packed.extend(message.jobs());
            }
        }
    }

    /// For `ReceiveMessage` and `DeleteMessageBatch`.
    pub(super) fn answer_as_queue(&mut self, task: TaskId, call: &Call, fault: Option<AwsFault>) -> Outcome {
        let is_lost = fault == Some(AwsFault::AppliedThen500);
        let answer = if call.operation == "ReceiveMessage" {
            let most = call.body["MaxNumberOfMessages"].as_u64().unwrap() as usize;
            assert!(most <= self.queues.triggers[&QueueName::Job].settings.batch_size);
            self.take_messages(task, most, is_lost)
        } else {
            let entries = call.body["Entries"].as_array().unwrap().iter();
            for id in entries.map(|entry| entry["ReceiptHandle"].as_str().unwrap().parse::<usize>().unwrap())
            {
                let taken = &mut self.queues.running.get_mut(&task).unwrap().taken;
                // The same message may be here twice, and the other may not be done.
                let Some(index) = taken.iter().position(|message| message.id == id) else { continue };
                taken.remove(index);
                if taken.iter().all(|message| message.id != id) {
                    self.rooms.iter_mut().for_each(|room| room.model.deleted(task, id));
                }
            }
            all_done()
        };
        if is_lost { Ok(AwsFault::server_error()) } else { answer }
    }

    fn take_messages(&mut self, task: TaskId, most: usize, is_lost: bool) -> Outcome {
        let messages = self.hand_out(QueueName::Job, most);
        let answer = received(messages.iter().map(|message| (message.id, message.body.as_str())));
        if is_lost {
            self.bring_back_later(messages);
        } else if !messages.is_empty() {
            self.note("taken by deliver");
            self.note_received(task, &messages);
            self.queues.running.get_mut(&task).unwrap().taken.extend(messages);
        }
        answer
    }

    /// Takes what was just sent out of the queue engine, to hand it out in an order of our own.
    pub(super) fn collect_messages(&mut self, task: TaskId, queue_url: &str) {
        let Some(queue) = QueueName::WITH_TRIGGER
            .into_iter()
            .find(|queue| queue_url.ends_with(&format!("/{}", queue.resource())))
        else {
            return;
        };
        let trigger = self.queues.triggers[&queue].clone();
        loop {
            let messages = self.engines.block_on(trigger.receive(0)).unwrap();
            for message in &messages {
                self.queues.add(queue, due_time(message), message.body().unwrap());
                let (_, queued) = self.queues.messages.last().unwrap();
                if let Some(invocation) = self.queues.running.get_mut(&task) {
                    invocation.sent.extend(queued.jobs());
                }

                let step = queued.backlog_job().filter(|job| matches!(job.purpose, Purpose::Step { .. }));
                if let Some(step) = step.filter(|_| self.loses_steps && self.rng.u8(..6) == 0) {
                    self.queues.messages.pop();
                    self.workload.lost_steps.insert((index_of(step.room.as_str()), step.member.key));
                    self.note("lost probe");
                }
            }
            if messages.len() < trigger.settings.batch_size {
                return;
            }
        }
    }

    /// What failed comes again for as long as it takes, as if an operator redrove every dead letter but the poison.
    pub(super) fn invocation_ended(&mut self, task: TaskId, ended: &Ended) {
        let Invocation { instance, batch, taken, packed, sent, .. } =
            self.queues.running.remove(&task).unwrap();
        let failed = batch.into_iter().enumerate().filter(|(index, _)| ended.has_failed(*index));
        let mut again: Vec<Queued> = failed.map(|(_, message)| message).chain(taken).collect();
        again.retain(|message| message.body != POISON);

        let unpacked: Vec<&Job> = packed.iter().filter(|job| sent.contains(job)).collect();
        if !unpacked.is_empty() {
            self.note("unpacked");
        }
        let unfinished: Vec<(usize, Subject)> =
            again.iter().flat_map(Queued::subjects).chain(unpacked.into_iter().map(subject_of)).collect();
        for (index, room) in self.rooms.iter_mut().enumerate() {
            let ours =
                unfinished.iter().filter(|(room, _)| *room == index).map(|(_, subject)| subject.clone());
            room.model.acknowledged(task, &Vec::from_iter(ours));
        }

        let is_killed = matches!(ended, Ended::Killed);
        if is_killed && again.iter().any(|message| message.backlog_job().is_some()) {
            self.note("killed probe");
        }
        self.queues.idle.extend((!is_killed).then_some(instance));
        self.bring_back_later(again);
    }

    fn bring_back_later(&mut self, messages: Vec<Queued>) {
        let due = self.clock.now() + Duration::from_secs(self.rng.u64(1..540));
        self.queues.messages.extend(messages.into_iter().map(|message| (due, message)));
    }
}

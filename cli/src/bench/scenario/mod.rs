//! Plays rooms whose members behave as a script says, on a stack like `postroom dev`'s: with its data
//! on disk, and the template's default instances.

mod servers;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use futures::future::try_join_all;
use futures::stream::{self, StreamExt, TryStreamExt};
use postroom_core::rate_limit::RateLimit;
use postroom_core::room::Room;
use postroom_core::task::Task;
use postroom_ops::members::change::NewPosta;
use postroom_ops::members::change::NewWebhook;
use postroom_outbound::SystemResolver;
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_stack::engines::{DynamoDb, QueueMode};
use postroom_stack::http_server::Listener;
use postroom_stack::lambda::{Gateway, Pollers, Setup};
use postroom_stack::{Options, Stack, Wiring};
use postroom_store::http_connector;

use self::servers::Servers;
pub use self::servers::{Behaviour, Call};
use super::members::{Kind, PostShape};
use super::meter::Delayed;
use super::pipeline::create_open_room;
use super::publisher::Publisher;
use crate::http::{posting_client, system_tls};

const PUBLISHERS_AT_ONCE: usize = 32;
const SHAPE: PostShape = PostShape { bytes: 200, has_idempotency_key: false };

/// With no call for this long, the posts that are missing are not waited for.
const PATIENCE: Duration = Duration::from_secs(40);
const CHECK_EVERY: Duration = Duration::from_millis(50);

/// Rooms that are alike.
#[derive(Debug, Clone)]
pub struct Rooms {
    pub count: usize,
    pub members: Vec<Group>,
    /// To each room.
    pub posts: usize,
    /// To each room. Without it, they go as fast as they are accepted.
    pub per_second: Option<f64>,
}

/// Members of one room that are alike.
#[derive(Debug, Clone, Copy)]
pub struct Group {
    /// Figures are given by this name. A group without one is not waited for.
    pub name: Option<&'static str>,
    pub count: usize,
    /// Each room has this many of its own for them.
    pub hosts: usize,
    pub behaviour: Behaviour,
    pub rate_limit: Option<RateLimit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    AtOnce,
    /// The rooms are paused until all of their posts wait in backlogs.
    AfterPause,
    /// Fanout starts when all the posts are stored, and deliver never does.
    FanoutAlone,
}

#[derive(Debug, Clone)]
pub struct Scenario {
    pub kind: Kind,
    pub rooms: Vec<Rooms>,
    pub start: Start,
    /// Added to each of the functions' calls to AWS.
    pub aws_latency: Duration,
}

pub struct Played {
    pub started: Instant,
    pub ended: Instant,
    /// When each post was sent, by its id.
    pub sent: HashMap<String, Instant>,
    /// Those to the groups that have a name, in order of time.
    pub calls: Vec<Call>,
}

impl Scenario {
    pub async fn play(&self) -> Result<Played> {
        let platform = Platform::system(NoMetrics);
        let dir = tempfile::tempdir()?;
        let listener = Listener::bind(0)?;
        let options = Options::in_memory(dir.path(), listener.url()?)?;
        let options = Options { dynamodb: DynamoDb::OnDisk, queues: QueueMode::Journalled, ..options };
        let stack = Arc::new(Stack::start(options, &platform).await?);

        let http = SharedHttpConnector::new(Delayed { http: http_connector(), latency: self.aws_latency });
        let wiring = Wiring {
            aws_http: Arc::new(move |_| http.clone()),
            ..Wiring::new(&platform, system_tls()?, Arc::new(SystemResolver))
        };
        let gateway = Gateway::new(&stack, &wiring).await?;
        let _gateway = gateway.clone().serve(listener);

        let mut servers = Servers::default();
        let rooms = self.create_rooms(&stack, &mut servers).await?;
        if self.start == Start::FanoutAlone {
            let sent = self.publish(&stack, &rooms).await?;
            let setup =
                Setup { fanout: stack.fanout(&wiring).await?, scale: 0, invoked: Arc::new(|_, _| ()) };
            let started = Instant::now();
            let _pollers = Pollers::start_with(&stack, &wiring, &gateway, setup).await?;
            until("the jobs", async || Ok(stack.jobs.depth().await?.total() as usize), sent.len()).await?;
            return Ok(Played { started, ended: Instant::now(), sent, calls: Vec::new() });
        }

        let _pollers = Pollers::start(&stack, &wiring, &gateway).await?;
        let mut started = Instant::now();
        let sent = self.publish(&stack, &rooms).await?;
        if self.start == Start::AfterPause {
            stack.await_due_jobs().await?;
            until("the backlogs", async || count_waiting(&stack, &rooms).await, self.deliveries()).await?;
            started = Instant::now();
            for room in rooms.iter().flatten() {
                stack.ops.resume_room(&room.name).await?;
                stack.ops.finish_task(&room.name, &Task::Resume, &()).await?;
            }
        }

        until("the deliveries", async || Ok(servers.delivered()), self.deliveries()).await?;
        let calls = servers.calls();
        Ok(Played { started, ended: calls.last().map_or(started, |call| call.at), sent, calls })
    }

    /// To the groups that have a name.
    fn deliveries(&self) -> usize {
        let members = |rooms: &Rooms| -> usize {
            rooms.members.iter().filter(|group| group.name.is_some()).map(|group| group.count).sum()
        };
        self.rooms.iter().map(|rooms| rooms.count * rooms.posts * members(rooms)).sum()
    }

    async fn create_rooms(&self, stack: &Stack, servers: &mut Servers) -> Result<Vec<Vec<Room>>> {
        let mut all = Vec::new();
        for (kind, rooms) in self.rooms.iter().enumerate() {
            let mut alike = Vec::new();
            for number in 0..rooms.count {
                let room = create_open_room(stack, &format!("room-{kind}-{number}")).await?;
                for group in &rooms.members {
                    for url in servers.add(group.name, group.behaviour, group.count, group.hosts)? {
                        self.add_member(stack, &room, url, group.rate_limit).await?;
                    }
                }
                if self.start == Start::AfterPause {
                    stack.ops.pause_room(&room.name).await?;
                }
                alike.push(room);
            }
            all.push(alike);
        }
        Ok(all)
    }

    async fn add_member(
        &self,
        stack: &Stack,
        room: &Room,
        url: String,
        rate_limit: Option<RateLimit>,
    ) -> Result<()> {
        match self.kind {
            Kind::Posta => {
                stack.ops.add_posta(room, NewPosta { url, rate_limit, ..NewPosta::default() }).await?
            }
            Kind::Webhook => {
                stack.ops.add_webhook(room, NewWebhook { url, rate_limit, ..NewWebhook::default() }).await?
            }
        };
        Ok(())
    }

    async fn publish(&self, stack: &Stack, rooms: &[Vec<Room>]) -> Result<HashMap<String, Instant>> {
        let publisher = &Publisher::new(self.kind, stack).await?;
        let client = &posting_client(&system_tls()?)?;
        let start = tokio::time::Instant::now();

        let publish_to = async |(plan, rooms): (&Rooms, &Vec<Room>)| {
            let post = async |turn: usize| {
                if let Some(rate) = plan.per_second {
                    tokio::time::sleep_until(
                        start + Duration::from_secs_f64((turn / rooms.len()) as f64 / rate),
                    )
                    .await;
                }
                let sent_at = Instant::now();
                let post = publisher.post(&rooms[turn % rooms.len()].name, SHAPE, stack, client).await?;
                anyhow::Ok((post.to_string(), sent_at))
            };
            let posts = stream::iter(0..plan.posts * rooms.len()).map(&post);
            posts.buffer_unordered(PUBLISHERS_AT_ONCE).try_collect::<Vec<_>>().await
        };
        let sent = try_join_all(self.rooms.iter().zip(rooms).map(&publish_to)).await?;
        Ok(sent.into_iter().flatten().collect())
    }
}

async fn count_waiting(stack: &Stack, rooms: &[Vec<Room>]) -> Result<usize> {
    let mut waiting = 0;
    for room in rooms.iter().flatten() {
        waiting +=
            stack.ops.list_members(room, &()).await?.iter().map(|member| member.waiting).sum::<usize>();
    }
    Ok(waiting)
}

/// Waits until `count` has reached `wanted`, and fails if it stops rising.
async fn until(what: &str, count: impl AsyncFn() -> Result<usize>, wanted: usize) -> Result<()> {
    let mut reached = 0;
    let mut rose_at = Instant::now();
    while reached < wanted {
        tokio::time::sleep(CHECK_EVERY).await;
        let now = count().await?;
        if now > reached {
            reached = now;
            rose_at = Instant::now();
        }
        ensure!(rose_at.elapsed() < PATIENCE, "{what} stopped at {reached} of {wanted}");
    }
    Ok(())
}

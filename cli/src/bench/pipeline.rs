//! Runs posts through ingest, the stream, fanout, the queue and deliver.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use futures::future::try_join_all;
use futures::stream::{self, StreamExt, TryStreamExt};
use postroom_core::ids::PostId;
use postroom_core::limits::JOB_MEMBERS;
use postroom_core::post::{Post, PostKind};
use postroom_core::room::settings::RoomSettings;
use postroom_core::room::{Access, Room};
use postroom_core::time::MINUTE;
use postroom_fanout::Fanout;
use postroom_ops::members::change::NewPosta;
use postroom_ops::members::change::NewWebhook;
use postroom_ops::members::details::Condition;
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_stack::http_server::{Listener, Server};
use postroom_stack::lambda::{Gateway, Pollers, STREAM_POLL, Setup};
use postroom_stack::{Function, Options, Stack, Wiring};
use postroom_store::{Aws, http_connector};
use tempfile::TempDir;

use super::members::{Behaviour, Kind, Members, Verifier};
use super::meter::{Counts, Delayed, LogBytes, Meter, Metered};
use super::publisher::Publisher;
use super::timing::{Stopwatch, Timed};

const PUBLISHERS_AT_ONCE: usize = 16;

const STEADY_SECONDS: u32 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Design {
    Postroom,
    /// With so many more instances that it makes as many calls at once.
    OneMemberPerJob,
    /// The caller takes the jobs off the queue.
    WithoutDeliver,
}

pub struct Pipeline<'a> {
    members: &'a Members,
    logs: &'a LogBytes,
    meter: Meter,
    missing: AtomicUsize,
    pub rooms: Vec<Room>,
    publisher: Publisher,
    client: reqwest::Client,
    polls_as_lambda: Arc<AtomicBool>,
    _running: (Server, Pollers),
    pub stack: Arc<Stack>,
    _dir: TempDir,
}

#[derive(Debug)]
pub struct Measured {
    pub timed: Timed,
    pub counts: Counts,
    pub log_bytes: usize,
    pub request_bytes: usize,
    /// For each post, from its acceptance to each arrival.
    pub latencies: Vec<Vec<Duration>>,
}

/// A post, and when it was accepted.
pub type Sent = (PostId, Instant);

impl<'a> Pipeline<'a> {
    pub async fn start(members: &'a Members, design: Design, logs: &'a LogBytes) -> Result<Self> {
        let (platform, dir, meter, listener) =
            (Platform::system(NoMetrics), tempfile::tempdir()?, Meter::default(), Listener::bind(0)?);
        let stack = start_stack(Options::in_memory(dir.path(), listener.url()?)?, &platform).await?;
        let mut rooms = Vec::new();
        for index in 0..members.log.crowd.rooms {
            rooms.push(fill_room(&stack, members, index).await?);
        }

        let http = SharedHttpConnector::new(Delayed {
            http: http_connector(),
            latency: members.log.crowd.aws_latency,
        });
        let counted = meter.clone();
        let invoked = meter.clone();
        let wiring = Wiring {
            aws_http: Arc::new(move |function| {
                SharedHttpConnector::new(Metered { http: http.clone(), meter: counted.clone(), function })
            }),
            ..Wiring::new(&platform, members.tls.clone(), members.resolver.clone())
        };
        let gateway = Gateway::new(&stack, &wiring).await?;
        let (job_size, scale) = match design {
            Design::Postroom => (JOB_MEMBERS, 1),
            Design::OneMemberPerJob => (1, JOB_MEMBERS),
            Design::WithoutDeliver => (JOB_MEMBERS, 0),
        };
        let config =
            postroom_fanout::Config { job_size, ..postroom_fanout::Config::from_settings(&stack.settings)? };
        let aws = Aws::connect(&config.aws, &platform, (wiring.aws_http)(Function::Fanout)).await;
        let fanout = Fanout::new(&config, &aws);
        let setup = Setup {
            fanout,
            scale,
            invoked: Arc::new(move |function, bytes| invoked.invoked(function, bytes)),
        };
        let pollers = Pollers::start_with(&stack, &wiring, &gateway, setup).await?;
        Ok(Self {
            publisher: Publisher::new(members.log.crowd.kind, &stack).await?,
            client: members.tls.client().build()?,
            polls_as_lambda: gateway.polls_as_lambda.clone(),
            missing: AtomicUsize::default(),
            _running: (gateway.serve(listener), pollers),
            members,
            logs,
            meter,
            rooms,
            stack,
            _dir: dir,
        })
    }

    /// Measures each room's first post, which opens connections and finds out who hangs. Then it gets the dead held,
    /// and waits out their first probes, which come seconds apart and later ones minutes.
    pub async fn warm_up(&self) -> Result<Measured> {
        let first = self.all_at_once(1).await?;
        let dead = (0..self.members.log.crowd.members)
            .filter(|&member| self.members.log.behaviour(member) == Behaviour::Dead)
            .count();
        if dead > 0 {
            self.all_at_once(2).await?;
            for room in &self.rooms {
                let count_down = async || {
                    let members = self.stack.ops.list_members(room, &()).await?;
                    anyhow::Ok(
                        members
                            .iter()
                            .filter(|member| matches!(member.condition, Condition::Down { next_probe: Some(at), .. } if at > self.stack.ops.now() + MINUTE))
                            .count(),
                    )
                };
                while count_down().await? < dead {
                    tokio::time::sleep(8 * STREAM_POLL).await;
                }
            }
            self.await_jobs().await?;
        }
        Ok(first)
    }

    /// A room's usual life, for latency and cost. The rooms take turns.
    pub async fn one_at_a_time(&self, posts: usize) -> Result<Measured> {
        self.measure((0..posts).map(|turn| self.post_many(turn..turn + 1))).await
    }

    /// The same, but each post waits for the stream's next poll. They come at even steps between two polls.
    pub async fn as_on_lambda(&self, posts: usize) -> Result<Measured> {
        self.polls_as_lambda.store(true, Ordering::Relaxed);
        let round = |turn: usize| async move {
            tokio::time::sleep(STREAM_POLL.mul_f64(turn as f64 / posts as f64)).await;
            self.post_many(turn..turn + 1).await
        };
        self.measure((0..posts).map(round)).await
    }

    /// With the stream polled as Lambda polls it.
    pub async fn steady(&self, rate: u32) -> Result<Measured> {
        self.polls_as_lambda.store(true, Ordering::Relaxed);
        let post = |turn: u32| async move {
            tokio::time::sleep(Duration::from_secs(turn.into()) / rate).await;
            self.post(turn as usize).await
        };
        self.measure([try_join_all((0..rate * STEADY_SECONDS).map(post))]).await
    }

    /// `posts` to each room as fast as they are accepted, for throughput.
    pub async fn all_at_once(&self, posts: usize) -> Result<Measured> {
        self.measure([self.post_many(0..posts * self.rooms.len())]).await
    }

    /// A round ends when its last job has been recorded and deleted, not at its last arrival.
    async fn measure(
        &self,
        rounds: impl IntoIterator<Item = impl Future<Output = Result<Vec<Sent>>>>,
    ) -> Result<Measured> {
        // Fanout may still be noting the last round's types.
        tokio::time::sleep(STREAM_POLL).await;
        self.meter.take();
        self.logs.take();
        let (stopwatch, mut latencies) = (Stopwatch::start()?, Vec::<Vec<Duration>>::new());
        for round in rounds {
            for (post, accepted) in round.await? {
                let arrivals = self.members.log.arrivals(post.as_str()).await;
                self.missing.fetch_add(self.members.log.healthy - arrivals.len(), Ordering::Relaxed);
                latencies.push(
                    arrivals.iter().map(|arrived| arrived.saturating_duration_since(accepted)).collect(),
                );
            }
            self.await_jobs().await?;
        }
        Ok(Measured {
            timed: stopwatch.stop(latencies.iter().map(Vec::len).sum())?,
            counts: self.meter.take(),
            log_bytes: self.logs.take(),
            request_bytes: self.members.log.request_bytes.load(Ordering::Relaxed),
            latencies,
        })
    }

    /// With members that hang, some job is always under way.
    async fn await_jobs(&self) -> Result<()> {
        if self.members.log.crowd.hanging > 0.0 { Ok(()) } else { self.stack.await_due_jobs().await }
    }

    pub async fn post_many(&self, turns: std::ops::Range<usize>) -> Result<Vec<Sent>> {
        stream::iter(turns).map(|turn| self.post(turn)).buffered(PUBLISHERS_AT_ONCE).try_collect().await
    }

    async fn post(&self, turn: usize) -> Result<Sent> {
        let post = self
            .publisher
            .post(
                &self.rooms[turn % self.rooms.len()].name,
                self.members.log.crowd.posts,
                &self.stack,
                &self.client,
            )
            .await?;
        self.meter.invoked(Function::Ingest, 0);
        Ok((post, Instant::now()))
    }

    /// One of the posts, as it was stored.
    pub async fn sample(&self) -> Result<Post> {
        let kind = if self.members.log.crowd.kind == Kind::Posta { PostKind::Text } else { PostKind::Event };
        self.stack.table.latest_posts(&self.rooms[0].name, kind, 1).await?.pop().context("no post was stored")
    }

    /// Returns how many deliveries never arrived.
    pub fn stop(self) -> usize {
        self.missing.into_inner()
    }
}

/// With the instances of deliver that suit an account with the usual Lambda limit.
async fn start_stack(options: Options, platform: &Platform) -> Result<Arc<Stack>> {
    let mut stack = Stack::start(options, platform).await?;
    stack.template.set_parameter("DeliverConcurrency", "4");
    Ok(Arc::new(stack))
}

/// With no limit on its members or its posts.
pub async fn create_open_room(stack: &Stack, name: &str) -> Result<Room> {
    let unlimited = Some(NonZeroU32::MAX);
    let settings = RoomSettings {
        access: Some(Access::Open),
        max_members: unlimited,
        sender_rate: unlimited,
        host_rate: unlimited,
        ..RoomSettings::default()
    };
    Ok(stack.ops.create_room(&name.parse()?, &settings).await?)
}

async fn fill_room(stack: &Stack, Members { urls, log, .. }: &Members, index: usize) -> Result<Room> {
    let room = create_open_room(stack, &format!("room-{index}")).await?;
    let members = index * log.crowd.members..(index + 1) * log.crowd.members;
    for member in members {
        let verifier = match log.crowd.kind {
            Kind::Posta => {
                stack
                    .ops
                    .add_posta(&room, NewPosta { url: urls[member].to_string(), ..NewPosta::default() })
                    .await?;
                Verifier::Posta(room.keys[0].public_key)
            }
            Kind::Webhook => {
                let added = stack
                    .ops
                    .add_webhook(&room, NewWebhook { url: urls[member].to_string(), ..NewWebhook::default() })
                    .await?;
                Verifier::Webhook(added.secret.unwrap_or_default().parse()?)
            }
        };
        log.expect_signatures(member, verifier);
    }
    Ok(room)
}

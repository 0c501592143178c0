//! Runs posts through ingest, the stream, fanout, the queue and deliver.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use postroom_core::ids::{PostId, RoomName};
use postroom_core::post::{Post, PostKind};
use postroom_core::posta::keys::Encoded;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::room::{Room, RoomLimits};
use postroom_core::url::ParticipantUrl;
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_stack::http_server::{Listener, Server};
use postroom_stack::lambda::{Gateway, Pollers};
use postroom_stack::participant::{self, Participant};
use postroom_stack::template::Template;
use postroom_stack::{Function, Options, Stack, Wiring};
use postroom_store::http_connector;
use tempfile::TempDir;

use super::members::Members;
use super::meter::{Counts, LogBytes, Meter, Metered};
use super::timing::{Stopwatch, Timed};
use crate::args::DEFAULT_ROOM;

const TEXT_BYTES: usize = 200;

pub struct Pipeline<'a> {
    members: &'a Members,
    logs: &'a LogBytes,
    meter: Meter,
    missing: AtomicUsize,
    room: RoomName,
    room_url: ParticipantUrl,
    author: Arc<Participant>,
    client: reqwest::Client,
    _running: (Server, Server, Pollers),
    stack: Arc<Stack>,
    _dir: TempDir,
}

#[derive(Debug)]
pub struct Measured {
    pub timed: Timed,
    pub counts: Counts,
    pub log_bytes: usize,
    pub request_bytes: usize,
    /// For each post, from its 204 to each arrival.
    pub latencies: Vec<Vec<Duration>>,
}

impl<'a> Pipeline<'a> {
    /// Sends a first post that is not measured: it opens connections and finds out who hangs.
    pub async fn start(members: &'a Members, job_size: usize, logs: &'a LogBytes) -> Result<Self> {
        let (platform, dir, meter) = (Platform::system(NoMetrics), tempfile::tempdir()?, Meter::default());
        let (listener, authors_listener) = (Listener::bind(0)?, Listener::bind(0)?);
        let stack =
            Arc::new(Stack::start(Options::in_memory(dir.path(), listener.url()?)?, &platform).await?);
        let room: RoomName = DEFAULT_ROOM.parse()?;
        let room_url = stack.ensure_room(&room).await?;
        let unlimited = |room: &mut Room| {
            room.limits = RoomLimits { max_members: u32::MAX, sender_rate: u32::MAX, host_rate: u32::MAX };
            anyhow::Ok(())
        };
        let settings = stack.table.change_room(&room, unlimited).await?.context("the room is gone")?;
        *members.log.room_key.write() = settings.keys.first().map(|key| key.public_key);
        stack.table.seed_members(&room, &members.urls).await?;

        let (http, counted, invoked) = (http_connector(), meter.clone(), meter.clone());
        let wiring = Wiring {
            aws_http: Arc::new(move |function| {
                SharedHttpConnector::new(Metered { http: http.clone(), meter: counted.clone(), function })
            }),
            ..Wiring::new(&platform, members.tls.clone(), members.resolver.clone())
        };
        let (gateway, fanout) =
            (Gateway::new(&stack, &wiring).await?, stack.fanout(&wiring).await?.with_job_size(job_size));
        let invoked = Arc::new(move |function, bytes| invoked.invoked(function, bytes));
        let pollers = Pollers::start_with(&stack, &wiring, &gateway, fanout, invoked).await?;

        let author =
            Arc::new(Participant::new(authors_listener.url()?, "Author", Encoded::generate()?.bytes())?);
        let _running = (gateway.serve(listener), author.clone().serve(authors_listener), pollers);
        let (client, missing) = (members.tls.client().build()?, AtomicUsize::default());
        let pipeline = Self {
            members,
            logs,
            meter,
            missing,
            room,
            room_url,
            author,
            client,
            _running,
            stack,
            _dir: dir,
        };
        pipeline.one_at_a_time(1).await?;
        Ok(pipeline)
    }

    /// A room's usual life, for latency and cost.
    pub async fn one_at_a_time(&self, posts: u32) -> Result<Measured> {
        self.measure(posts, 1).await
    }

    /// A backlog, for throughput.
    pub async fn all_at_once(&self, posts: u32) -> Result<Measured> {
        self.measure(1, posts).await
    }

    /// A round ends when its last job has been recorded and deleted, not at its last arrival.
    async fn measure(&self, rounds: u32, posts_a_round: u32) -> Result<Measured> {
        self.meter.take();
        self.logs.take();
        let (stopwatch, mut latencies) = (Stopwatch::start()?, Vec::<Vec<Duration>>::new());
        for _ in 0..rounds {
            let mut sent = Vec::new();
            for _ in 0..posts_a_round {
                sent.push((self.post().await?, Instant::now()));
            }
            for (post, accepted) in sent {
                let arrivals = self.members.log.arrivals(post.as_str()).await;
                self.missing.fetch_add(self.members.log.healthy - arrivals.len(), Ordering::Relaxed);
                latencies.push(
                    arrivals.iter().map(|arrived| arrived.saturating_duration_since(accepted)).collect(),
                );
            }
            self.stack.await_first_attempts().await?;
        }
        Ok(Measured {
            timed: stopwatch.stop(latencies.iter().map(Vec::len).sum())?,
            counts: self.meter.take(),
            log_bytes: self.logs.take(),
            request_bytes: self.members.log.request_bytes.load(Ordering::Relaxed),
            latencies,
        })
    }

    async fn post(&self) -> Result<PostId> {
        let platform = self.stack.aws.platform();
        let (id, text) = (platform.random.token(), PayloadJson::text(&"m".repeat(TEXT_BYTES)));
        participant::post(
            &self.client,
            &self.room_url,
            self.author.sign(&self.room_url, &id, &text, platform.now()),
        )
        .await?;
        self.meter.invoked(Function::Ingest, 0);
        Ok(PostId::derive(&self.room, &self.author.url, &id))
    }

    pub fn template(&self) -> Template {
        self.stack.template.clone()
    }

    /// One of the posts, as it was stored, and the room that it was sent from.
    pub async fn sample(&self) -> Result<(ParticipantUrl, Post)> {
        let posts = self.stack.table.latest_posts(&self.room, PostKind::Text, 1).await?;
        Ok((self.room_url.clone(), posts.into_iter().next().context("no post was stored")?))
    }

    /// Returns how many deliveries never arrived.
    pub fn stop(self) -> usize {
        self.missing.into_inner()
    }
}

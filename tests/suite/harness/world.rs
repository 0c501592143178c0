//! One stack with one room.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures::FutureExt;
use http::Request;
use parking_lot::Mutex;
use postroom_core::delivery::outcome::Outcome;
use postroom_core::ids::{PostId, RoomName};
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_runtime::clock::Clock;
use postroom_stack::Wiring;
use postroom_stack::http_server::{Listener, Server, respond};
use postroom_stack::lambda::Gateway;
use serde_json::Value;

use super::answer::Answer;
use super::clock::{Sleeps, TestClock};
use super::internet::Internet;
use super::observed::{RecordedMetrics, capture_logs};
use super::peer::{Peer, Reply};
use super::people::People;
use super::pipeline::Pipeline;
use super::stack::{TestStack, platform};
use super::tap::Tap;

pub struct World {
    pub stack: TestStack,
    pub clock: Arc<TestClock>,
    pub metrics: Arc<RecordedMetrics>,
    pub tap: Arc<Tap>,
    pub internet: Arc<Internet>,
    pub wiring: Wiring,
    pub gateway: Gateway,
    pub room: RoomName,
    pub room_url: ParticipantUrl,
    pub client: reqwest::Client,
    pub(super) pipeline: Pipeline,
    /// Answers in place of ingest for every GET, as a broken proxy would.
    front: Arc<Mutex<Option<Reply>>>,
    pub(super) admin_token: tokio::sync::OnceCell<String>,
    pub(super) people: Arc<People>,
    _loopback: Option<Server>,
}

pub fn url(text: &str) -> ParticipantUrl {
    ParticipantUrl::parse(text, UrlPolicy::PublicAndLoopback).unwrap()
}

impl World {
    /// As deployed: the room is at an HTTPS name, and loopback participants are refused.
    pub async fn new() -> Self {
        Self::with(&[]).await
    }

    pub async fn with(settings: &[(&str, &str)]) -> Self {
        Self::start(None, settings).await
    }

    /// The room is on a loopback port, where another process can reach it.
    pub async fn on_loopback() -> Self {
        Self::start(Some(Listener::bind(0).unwrap()), &[]).await
    }

    async fn start(listener: Option<Listener>, settings: &[(&str, &str)]) -> Self {
        capture_logs();
        let (clock, metrics) = (TestClock::new(SystemTime::now().into(), Sleeps::AreSkipped), Arc::default());
        let (platform, internet, tap) =
            (platform(&clock, &metrics, 0), Internet::start(), Arc::new(Tap::default()));
        let base_url =
            listener.as_ref().map_or(url("https://rooms.example.net"), |listener| listener.url().unwrap());
        let stack = TestStack::start(&platform, base_url, settings).await;
        stack.dir.write_environment(&stack.settings).unwrap();

        let tapped = tap.clone();
        let wiring = Wiring {
            aws_http: Arc::new(move |function| tapped.client(function)),
            ..Wiring::new(&platform, internet.tls.clone(), internet.clone())
        };
        let (gateway, front) =
            (Gateway::new(&stack, &wiring).await.unwrap(), Arc::new(Mutex::new(None::<Reply>)));
        let (served, broken) = (gateway.clone(), front.clone());
        let handler = move |request: Request<Bytes>| match broken
            .lock()
            .as_ref()
            .filter(|_| request.method().is_safe())
        {
            Some(reply) => reply.send(),
            None => served.clone().handle(request).boxed(),
        };
        internet.host(&stack.base_url, Arc::new(handler.clone()));

        let room = "feedback".parse().unwrap();
        Self {
            room_url: stack.ensure_room(&room).await.unwrap(),
            client: internet.client_for(&stack.base_url),
            admin_token: Default::default(),
            pipeline: Pipeline::new(&stack, &wiring).await,
            people: Arc::new(People {
                by_url: Mutex::default(),
                client: (wiring.outbound)(UrlPolicy::PublicAndLoopback).unwrap(),
            }),
            _loopback: listener.map(|listener| listener.serve(None, handler)),
            stack,
            clock,
            metrics,
            tap,
            internet,
            wiring,
            gateway,
            room,
            front,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// A DynamoDB endpoint that passes requests on to this world's, unless `intercept` answers them.
    pub fn dynamodb_proxy(
        &self,
        intercept: impl Fn(&str, Value) -> Option<(u16, Value)> + Clone + Send + Sync + 'static,
    ) -> (String, Server) {
        let (listener, client, engine) = (
            Listener::bind(0).unwrap(),
            self.client.clone(),
            self.stack.setting("AWS_ENDPOINT_URL_DYNAMODB"),
        );
        let endpoint = format!("http://127.0.0.1:{}", listener.port);
        let json = [("content-type", "application/x-amz-json-1.0")];
        let server = listener.serve(None, move |request: Request<Bytes>| {
            let operation = request.headers()["x-amz-target"].to_str().unwrap().rsplit('.').next().unwrap();
            let intercepted = intercept(operation, serde_json::from_slice(request.body()).unwrap());
            let passed_on = client.post(&engine).headers(request.headers().clone()).body(request.into_body());
            async move {
                if let Some((status, body)) = intercepted {
                    return respond(status, &json, body.to_string());
                }
                let answer = Answer::of(passed_on.send().await.unwrap()).await;
                respond(answer.status, &json, answer.body)
            }
        });
        (endpoint, server)
    }

    pub async fn get(&self, accept: &str) -> Answer {
        Answer::of(self.client.get(self.room_url.as_str()).header("accept", accept).send().await.unwrap())
            .await
    }

    /// `None` mends the room's URL.
    pub fn serve_as_room_document(&self, reply: Option<Reply>) {
        *self.front.lock() = reply;
    }

    pub async fn change_room(&self, change: impl Fn(&mut Room)) -> Room {
        let change = |room: &mut Room| {
            change(room);
            anyhow::Ok(())
        };
        self.stack.table.change_room(&self.room, change).await.unwrap().unwrap()
    }

    pub async fn stored_room(&self) -> Room {
        self.stack.ops.room(&self.room).await.unwrap()
    }

    pub async fn member(&self, peer: &Peer) -> Option<Member> {
        self.stack.table.member(&self.room, &peer.key()).await.unwrap()
    }

    /// `None` if it is not a member.
    pub async fn failures(&self, peer: &Peer) -> Option<u8> {
        self.member(peer).await.map(|member| member.consecutive_perm_failures)
    }

    pub async fn member_count(&self) -> u64 {
        self.stack.table.member_count(&self.room).await.unwrap()
    }

    /// What the records say of `post` and `peer`, oldest first.
    pub async fn outcomes(&self, post: &PostId, peer: &Peer) -> Vec<Outcome> {
        let records = self.stack.table.records(&self.room, post).await.unwrap();
        records
            .iter()
            .flat_map(|record| record.outcomes())
            .filter(|(url, _)| **url == peer.url)
            .map(|(_, outcome)| outcome)
            .collect()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.internet.close();
        self.people.by_url.lock().clear();
        if !std::thread::panicking() {
            self.tap.assert_roles_allow_every_call();
        }
    }
}

//! A participant whose answers are scripted. Like a real one, it fetches the room's keys and
//! refuses a broadcast that it cannot verify.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, pending, ready};
use http::{Request, Response};
use parking_lot::Mutex;
use postroom_core::member_key::MemberKey;
use postroom_core::posta::envelope::VerifiedEnvelope;
use postroom_core::posta::keys::{Encoded, SigningKey};
use postroom_core::posta::payload::Payload;
use postroom_core::posta::refusal::{Code, Refusal};
use postroom_core::time::Timestamp;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_outbound::HttpClient;
use postroom_outbound::posta::Directory;
use postroom_runtime::clock::Clock;
use postroom_stack::http_server::{Body, empty, refuse, respond};
use postroom_stack::participant::{Inbox, Participant};
use serde_json::Value;
use tokio::sync::watch;

use super::patiently;

#[derive(Clone)]
pub struct Reply(Arc<dyn Fn() -> BoxFuture<'static, Response<Body>> + Send + Sync>);

/// Holds replies or requests back until it is opened.
#[derive(Debug, Clone, Default)]
pub struct Latch(watch::Sender<bool>);

impl Latch {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub async fn opened(&self) {
        self.0.subscribe().wait_for(|open| *open).await.unwrap();
    }
}

impl Reply {
    pub fn with(response: impl Fn() -> Response<Body> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move || ready(response()).boxed()))
    }

    pub fn code(status: u16, code: &'static str) -> Self {
        Self::with(move || respond(status, &[], format!(r#"{{"error":"{code}"}}"#)))
    }

    pub fn header(status: u16, name: &'static str, value: &str) -> Self {
        let value = value.to_owned();
        Self::with(move || respond(status, &[(name, &value)], ""))
    }

    pub fn never() -> Self {
        Self(Arc::new(|| pending().boxed()))
    }

    pub fn after(self, latch: &Latch) -> Self {
        let latch = latch.clone();
        Self(Arc::new(move || {
            let (latch, reply) = (latch.clone(), self.clone());
            Box::pin(async move {
                latch.opened().await;
                reply.send().await
            })
        }))
    }

    pub fn send(&self) -> BoxFuture<'static, Response<Body>> {
        self.0()
    }
}

impl From<u16> for Reply {
    fn from(status: u16) -> Self {
        Self::with(move || empty(status))
    }
}

/// One POST that reached a peer.
#[derive(Debug, Clone)]
pub struct Arrival {
    pub at: Timestamp,
    pub envelope: Value,
    /// The author's envelope, if both signatures verified.
    pub authored: Option<VerifiedEnvelope>,
}

#[derive(Clone)]
pub struct Peer {
    pub url: ParticipantUrl,
    state: Arc<State>,
}

struct State {
    me: Mutex<Arc<Participant>>,
    client: Arc<dyn HttpClient>,
    /// Knows this peer's authors by heart, so that only the room's fetches are counted.
    authors: Arc<dyn HttpClient>,
    clock: Arc<dyn Clock>,
    script: Mutex<VecDeque<Reply>>,
    usual: Mutex<Reply>,
    refused_texts: Mutex<Vec<Payload>>,
    document: Mutex<Option<Reply>>,
    fetches: Mutex<usize>,
    arrivals: watch::Sender<Vec<Arrival>>,
}

impl Peer {
    pub fn new(
        url: ParticipantUrl,
        name: &str,
        client: Arc<dyn HttpClient>,
        authors: Arc<dyn HttpClient>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let me = Participant::new(url.clone(), name, Encoded::generate().unwrap().bytes()).unwrap();
        let (script, document, fetches, arrivals) = Default::default();
        Self {
            url,
            state: Arc::new(State {
                me: Arc::new(me).into(),
                client,
                authors,
                clock,
                script,
                usual: Reply::from(204).into(),
                refused_texts: Mutex::default(),
                document,
                fetches,
                arrivals,
            }),
        }
    }

    pub fn key(&self) -> MemberKey {
        (&self.url).into()
    }

    pub fn me(&self) -> Arc<Participant> {
        self.state.me.lock().clone()
    }

    pub fn rotate_key(&self, id: &str) {
        let key = SigningKey::from_seed(id, Encoded::generate().unwrap().bytes()).unwrap();
        *self.state.me.lock() =
            Arc::new(Participant { url: self.url.clone(), name: self.me().name.clone(), key });
    }

    /// After these it goes back to its usual answer.
    pub fn answer_next(&self, replies: impl IntoIterator<Item = impl Into<Reply>>) {
        self.state.script.lock().extend(replies.into_iter().map(Into::into));
    }

    pub fn answer_always(&self, reply: impl Into<Reply>) {
        *self.state.usual.lock() = reply.into();
    }

    /// It answers 500 to these, whatever else it is told.
    pub fn refuse_texts(&self, texts: &[&str]) {
        *self.state.refused_texts.lock() = texts.iter().map(|&text| Payload::Text(text.to_owned())).collect();
    }

    /// `None` serves the real document again.
    pub fn serve_as_document(&self, reply: Option<Reply>) {
        *self.state.document.lock() = reply;
    }

    pub fn fetches(&self) -> usize {
        *self.state.fetches.lock()
    }

    pub fn arrivals(&self) -> Vec<Arrival> {
        self.state.arrivals.borrow().clone()
    }

    /// The text of every arrival that verified, whatever was answered.
    pub fn texts(&self) -> Vec<String> {
        let text = |arrival: Arrival| {
            if let Payload::Text(text) = arrival.authored?.payload() { Some(text.clone()) } else { None }
        };
        self.arrivals().into_iter().filter_map(text).collect()
    }

    pub async fn await_arrivals(&self, count: usize) {
        let mut arrivals = self.state.arrivals.subscribe();
        patiently("an arrival", arrivals.wait_for(|arrivals| arrivals.len() >= count))
            .await
            .map(drop)
            .unwrap();
    }

    pub async fn answer(self, request: Request<Bytes>) -> Response<Body> {
        let state = &self.state;
        if request.method().is_safe() {
            *state.fetches.lock() += 1;
            let scripted = state.document.lock().clone();
            return if let Some(reply) = scripted { reply.send().await } else { self.me().serve_document() };
        }
        let inbox = |client: &Arc<dyn HttpClient>| Inbox {
            directory: Directory::new(client.clone(), state.clock.clone()),
            url_policy: UrlPolicy::PublicAndLoopback,
        };
        let at = state.clock.now();
        let (authored, reply) = match inbox(&state.client).open(&self.url, &request, at).await {
            Ok(broadcast) => {
                let authored = inbox(&state.authors).unwrap(&broadcast).await.ok();
                let is_refused =
                    authored.as_ref().is_some_and(|text| state.refused_texts.lock().contains(text.payload()));
                let scripted = if is_refused { Some(500.into()) } else { state.script.lock().pop_front() };
                (authored, scripted.unwrap_or_else(|| state.usual.lock().clone()))
            }
            // As peers do that follow the revision of the protocol without a 502.
            Err(refusal) if refusal.code == Code::ActorDocUnavailable => {
                (None, Reply::with(|| refuse(&Refusal::new(Code::UnknownKey, ""))))
            }
            Err(refusal) => (None, Reply::with(move || refuse(&refusal))),
        };
        let envelope = serde_json::from_slice(request.body()).unwrap();
        state.arrivals.send_modify(|arrivals| arrivals.push(Arrival { at, envelope, authored }));
        reply.send().await
    }
}

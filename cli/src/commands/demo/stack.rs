//! What the demo is played on: a throw-away stack, and members whose answers can be scripted.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::Request;
use parking_lot::Mutex;
use postroom_core::ids::RoomName;
use postroom_core::member_key::MemberKey;
use postroom_core::member_state::State;
use postroom_core::posta::keys::Encoded;
use postroom_core::posta::payload::{Payload, PayloadJson};
use postroom_core::room::settings::RoomSettings;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_outbound::SystemResolver;
use postroom_outbound::posta::Directory;
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_stack::http_server::{Listener, Server, empty};
use postroom_stack::lambda::{Gateway, Pollers};
use postroom_stack::participant::{self, Inbox, Participant};
use postroom_stack::{Options, Stack, Wiring};
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::args::DEFAULT_ROOM;
use crate::http::system_tls;

pub struct DemoStack {
    pub room_url: ParticipantUrl,
    pub room: RoomName,
    pub client: reqwest::Client,
    wiring: Wiring,
    _running: (Server, Pollers),
    pub stack: Arc<Stack>,
    _dir: TempDir,
}

pub struct DemoMember {
    state: Arc<MemberState>,
    heard: UnboundedReceiver<Result<Heard>>,
    _server: Server,
}

struct MemberState {
    me: Participant,
    inbox: Inbox,
    platform: Platform,
    script: Mutex<VecDeque<u16>>,
    is_down: AtomicBool,
    heard: UnboundedSender<Result<Heard>>,
}

pub struct Heard {
    pub author: String,
    pub text: String,
    pub answered: u16,
}

impl DemoStack {
    pub async fn start() -> Result<Self> {
        let (platform, dir, listener, tls) =
            (Platform::system(NoMetrics), tempfile::tempdir()?, Listener::bind(0)?, system_tls()?);
        let mut options = Options::in_memory(dir.path(), listener.url()?)?;
        options.settings.insert("POSTROOM_RETRY_SCHEDULE".to_owned(), "1s".to_owned());
        let (stack, room) = (Arc::new(Stack::start(options, &platform).await?), DEFAULT_ROOM.parse()?);
        let (client, wiring) = (tls.client().build()?, Wiring::new(&platform, tls, Arc::new(SystemResolver)));
        let gateway = Gateway::new(&stack, &wiring).await?;
        let pollers = Pollers::start(&stack, &wiring, &gateway).await?;
        let room_url = stack.ensure_room(&room).await?;
        stack
            .ops
            .update_room(&room, &RoomSettings { hold: Some("1h".parse()?), ..RoomSettings::default() })
            .await?;
        Ok(Self {
            room_url,
            room,
            client,
            wiring,
            _running: (gateway.serve(listener), pollers),
            stack,
            _dir: dir,
        })
    }

    pub fn member(&self, name: &str) -> Result<DemoMember> {
        let (listener, (sender, heard), url_policy) =
            (Listener::bind(0)?, unbounded_channel(), UrlPolicy::PublicAndLoopback);
        let platform = self.wiring.platform.clone();
        let state = Arc::new(MemberState {
            me: Participant::new(listener.url()?, name, Encoded::generate()?.bytes())?,
            inbox: Inbox {
                directory: Directory::new((self.wiring.outbound)(url_policy)?, platform.clock.clone()),
                url_policy,
            },
            platform,
            script: Mutex::default(),
            is_down: false.into(),
            heard: sender,
        });
        let served = state.clone();
        let server = listener.serve(None, move |request| {
            let state = served.clone();
            async move {
                if request.method().is_safe() {
                    return state.me.serve_document();
                }
                if state.is_down.load(Ordering::Relaxed) {
                    return empty(503);
                }
                let heard = state.hear(&request).await;
                let answer = empty(heard.as_ref().map_or(400, |heard| heard.answered));
                // The demo may be over, with nobody left to tell.
                let _ = state.heard.send(heard);
                answer
            }
        });
        Ok(DemoMember { state, heard, _server: server })
    }

    pub async fn join(&self, member: &DemoMember) -> Result<()> {
        self.post(member, &PayloadJson::join()).await
    }

    pub async fn say(&self, member: &DemoMember, text: &str) -> Result<()> {
        self.post(member, &PayloadJson::text(text)).await
    }

    async fn post(&self, member: &DemoMember, payload: &PayloadJson) -> Result<()> {
        let platform = &self.wiring.platform;
        let signed = member.state.me.sign(&self.room_url, &platform.random.token(), payload, platform.now());
        participant::post(&self.client, &self.room_url, signed).await.map(drop)
    }

    /// Waits until `member` is in this state, with this many posts in its backlog.
    pub async fn await_state(&self, member: &DemoMember, state: State, waiting: usize) -> Result<()> {
        let room = self.stack.ops.room(&self.room).await?;
        loop {
            let details = self.stack.ops.member_report(&room, &member.url().into()).await?.details;
            if (details.state, details.waiting) == (state, waiting) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Waits until the table has this failure count for `member`, or no member at all for `None`.
    pub async fn await_count(&self, member: impl Into<MemberKey>, count: Option<u8>) -> Result<()> {
        let member = member.into();
        while self
            .stack
            .table
            .member(&self.room, &member)
            .await?
            .map(|member| member.consecutive_perm_failures)
            != count
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        // A success that is still being handled would clear a failure of the next post.
        self.stack.await_due_jobs().await
    }
}

impl DemoMember {
    pub fn name(&self) -> &str {
        &self.state.me.name
    }

    pub fn url(&self) -> &ParticipantUrl {
        &self.state.me.url
    }

    /// While it is down, it answers every broadcast with 503 and reports none.
    pub fn set_down(&self, is_down: bool) {
        self.state.is_down.store(is_down, Ordering::Relaxed);
    }

    /// After these, it answers 204 again.
    pub fn answer_next(&self, statuses: &[u16]) {
        self.state.script.lock().extend(statuses);
    }

    pub async fn next_broadcast(&mut self) -> Result<Heard> {
        self.heard.recv().await.context("the member's server stopped")?
    }
}

impl MemberState {
    async fn hear(&self, request: &Request<Bytes>) -> Result<Heard> {
        let authored =
            self.inbox.unwrap(&self.inbox.open(&self.me.url, request, self.platform.now()).await?).await?;
        let Payload::Text(text) = authored.payload() else { bail!("a broadcast held no text") };
        let answered = self.script.lock().pop_front().unwrap_or(204);
        Ok(Heard {
            author: authored.sender_name().unwrap_or_default().to_owned(),
            text: text.clone(),
            answered,
        })
    }
}

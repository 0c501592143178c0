//! Serves a chat participant's actor document, and prints the broadcasts that verify.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use postroom_core::posta::envelope::VerifiedEnvelope;
use postroom_core::posta::payload::Payload;
use postroom_core::posta::refusal::{Code, Refusal};
use postroom_core::url::ParticipantUrl;
use postroom_runtime::platform::Platform;
use postroom_stack::http_server::{Body, empty, refuse};
use postroom_stack::participant::{Inbox, Participant};

use super::terminal::Screen;

pub struct BroadcastReceiver {
    me: Arc<Participant>,
    room: ParticipantUrl,
    inbox: Inbox,
    platform: Platform,
    screen: Arc<Screen>,
    received: Mutex<HashSet<String>>,
}

impl BroadcastReceiver {
    pub fn new(
        me: Arc<Participant>,
        room: ParticipantUrl,
        inbox: Inbox,
        platform: Platform,
        screen: Arc<Screen>,
    ) -> Self {
        Self { me, room, inbox, platform, screen, received: Mutex::default() }
    }

    pub async fn answer(self: Arc<Self>, request: Request<Bytes>) -> Response<Body> {
        if request.method().is_safe() {
            return self.me.serve_document();
        }
        self.receive(&request).await.map_or_else(|refusal| refuse(&refusal), |()| empty(204))
    }

    async fn receive(&self, request: &Request<Bytes>) -> Result<(), Refusal> {
        let broadcast = self.inbox.open(&self.me.url, request, self.platform.now()).await?;
        if !broadcast.sender().is_same_room(&self.room) {
            return Err(Refusal::new(
                Code::Forbidden,
                format!("this participant listens only to {}", self.room),
            ));
        }
        let authored = match self.inbox.unwrap(&broadcast).await {
            // The author may be back in time for the room's next attempt.
            Err(refusal) if refusal.code == Code::ActorDocUnavailable => return Err(refusal),
            authored => authored,
        };
        if !self.received.lock().insert(broadcast.id().to_owned()) {
            return Err(Refusal::new(Code::DuplicateId, "this broadcast has arrived before"));
        }
        // A 401 would count against us, and the room's own signature was good.
        match authored {
            Ok(authored) if print(&self.screen, &authored).is_ok() => {}
            Ok(_) => {
                self.received.lock().remove(broadcast.id());
                self.platform.shutdown.cancel();
                return Err(Refusal::new(Code::Internal, "the terminal is gone"));
            }
            Err(refusal) => self.screen.note(&format!(
                "A text was not shown, because its author's envelope did not verify: {}",
                refusal.message
            )),
        }
        Ok(())
    }
}

/// Later lines are indented, so that none can pass for another author's.
fn print(screen: &Screen, authored: &VerifiedEnvelope) -> anyhow::Result<()> {
    let text = match authored.payload() {
        Payload::Text(text) => text,
        // The room's own text may be that one word.
        Payload::Leave => "leave",
        _ => return Ok(()),
    };
    let mut lines = text.lines();
    screen.say(&format!(
        "<{}> {}: {}",
        authored.sender(),
        authored.sender_name().unwrap_or("(no name)"),
        lines.next().unwrap_or_default()
    ))?;
    lines.try_for_each(|line| screen.say(&format!("    {line}")))
}

//! The other side of a room: someone who posts to it and receives its broadcasts.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http::{Request, Response};
use postroom_core::delivery::removal::REMOVED_HEADER;
use postroom_core::delivery::schedule::parse_retry_after;
use postroom_core::posta::actor::ActorDocument;
use postroom_core::posta::envelope::{Envelope, VerifiedEnvelope, signature_from};
use postroom_core::posta::keys::SigningKey;
use postroom_core::posta::outgoing::{Draft, Signed};
use postroom_core::posta::payload::{Payload, PayloadJson};
use postroom_core::posta::refusal::{Code, Refusal};
use postroom_core::posta::{MEDIA_TYPE, SIGNATURE_HEADER};
use postroom_core::text::one_line;
use postroom_core::time::Timestamp;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_outbound::posta::Directory;

use crate::http_server::{Body, Listener, Server, respond};

#[derive(Debug)]
pub struct Participant {
    pub url: ParticipantUrl,
    pub name: String,
    pub key: SigningKey,
}

impl Participant {
    pub fn new(url: ParticipantUrl, name: &str, seed: &[u8; 32]) -> Result<Self> {
        Ok(Self { url, name: name.to_owned(), key: SigningKey::from_seed("1", seed)? })
    }

    pub fn document(&self) -> ActorDocument {
        ActorDocument::person(&self.url, &self.name, &self.key)
    }

    pub fn serve_document(&self) -> Response<Body> {
        respond(200, &[("content-type", MEDIA_TYPE)], self.document().to_json())
    }

    /// Answers every request with its actor document.
    pub fn serve(self: Arc<Self>, listener: Listener) -> Server {
        listener.serve(None, move |_| std::future::ready(self.serve_document()))
    }

    pub fn sign(&self, room: &ParticipantUrl, id: &str, payload: &PayloadJson, now: Timestamp) -> Signed {
        Draft::new(&self.url, &self.key, id, payload).sign(room, now)
    }
}

/// POSTs an envelope.
pub async fn send(
    client: &reqwest::Client,
    to: &ParticipantUrl,
    signed: Signed,
) -> Result<reqwest::Response> {
    let request = client
        .post(to.as_str())
        .header("content-type", MEDIA_TYPE)
        .header(SIGNATURE_HEADER, signed.signature.to_string());
    request.body(signed.body).send().await.with_context(|| format!("cannot reach {to}"))
}

/// POSTs an envelope, and makes anything but a 2xx an error that quotes the refusal.
/// If it made a removed sender a member again, the result says when and why it was removed.
pub async fn post(client: &reqwest::Client, to: &ParticipantUrl, signed: Signed) -> Result<Option<String>> {
    let response = send(client, to, signed).await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response
            .headers()
            .get(REMOVED_HEADER)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()));
    }
    ensure!(!status.is_redirection(), "{to} answered {status}; redirects are not followed");
    let asked = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
    let retry_after = asked.and_then(|value| parse_retry_after(value, SystemTime::now().into()));
    let refusal: serde_json::Value =
        serde_json::from_slice(&response.bytes().await.unwrap_or_default()).unwrap_or_default();
    let message = format!(
        "{to} answered {status}: {}",
        one_line(refusal["message"].as_str().unwrap_or("no reason given"))
    );
    Err(if status == 429 { RateLimited { message, retry_after }.into() } else { anyhow!(message) })
}

/// The error of [`post`] that waiting can mend.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct RateLimited {
    message: String,
    pub retry_after: Option<Duration>,
}

/// Checks what a member receives.
pub struct Inbox {
    pub directory: Directory,
    pub url_policy: UrlPolicy,
}

impl Inbox {
    /// The envelope that was POSTed to `me`, if its sender signed it.
    pub async fn open(
        &self,
        me: &ParticipantUrl,
        request: &Request<Bytes>,
        now: Timestamp,
    ) -> Result<VerifiedEnvelope, Refusal> {
        let envelope = Envelope::parse(request.body())?;
        let signature =
            signature_from(request.headers().get_all(SIGNATURE_HEADER).iter().map(|value| value.as_bytes()))?;
        self.directory.verify(&envelope.addressed_to(me, signature, now, self.url_policy)?).await
    }

    /// The envelope inside a broadcast, if its author signed it and sent it to that room.
    pub async fn unwrap(&self, broadcast: &VerifiedEnvelope) -> Result<VerifiedEnvelope, Refusal> {
        let Payload::Broadcast(wrapped) = broadcast.payload() else {
            return Err(Refusal::new(Code::MalformedEnvelope, "the payload is not a broadcast"));
        };
        let inner = Envelope::parse(&wrapped.envelope)?;
        self.directory
            .verify(&inner.passed_on_by(broadcast.sender(), wrapped.signature, self.url_policy)?)
            .await
    }
}

//! Payloads, sorted by what a room does with them.

use base64::Engine;
use serde_json::json;

use super::assumed::BASE64;
use super::json::{JsonError, Object};
use super::keys::{Signature, decode_base64};

const TEXT_KIND: &str = "posta.text/v1";
const ROOM_KIND: &str = "posta.room/v1";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Payload {
    Text(String),
    /// The leave action, or a text that says only "leave".
    Leave,
    /// A room passing on someone's text. A room never passes one on again, so rooms that are
    /// members of each other cannot loop.
    Broadcast(Wrapped),
    Other,
}

/// An author's envelope inside a broadcast.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wrapped {
    pub envelope: Vec<u8>,
    pub signature: Signature,
}

impl Payload {
    pub(super) fn parse(json: &str) -> Result<Self, JsonError> {
        if !json.starts_with('{') {
            return Ok(Self::Other);
        }
        let object = Object::parse(json.as_bytes())?;
        let field = |name| object.string(name).ok();
        Ok(match (field("kind").as_deref(), field("action").as_deref()) {
            (Some(TEXT_KIND), _) => match object.string("body")? {
                body if says_leave(&body) => Self::Leave,
                body => Self::Text(body),
            },
            (Some(ROOM_KIND), Some("leave")) => Self::Leave,
            (Some(ROOM_KIND), Some("broadcast")) => {
                unwrap_broadcast(&object).map_or(Self::Other, Self::Broadcast)
            }
            _ => Self::Other,
        })
    }
}

pub fn says_leave(text: &str) -> bool {
    text.trim().to_lowercase() == "leave"
}

fn unwrap_broadcast(object: &Object<'_>) -> Option<Wrapped> {
    let envelope = decode_base64(&object.string("envelopeBytes").ok()?)?;
    Some(Wrapped { envelope, signature: object.string("signature").ok()?.parse().ok()? })
}

/// A payload ready to send. It is encoded once, however many envelopes carry it.
#[derive(Debug, Clone)]
pub struct PayloadJson(String);

impl PayloadJson {
    pub fn text(body: &str) -> Self {
        json!({"kind": TEXT_KIND, "body": body}).into()
    }

    pub fn leave() -> Self {
        json!({"kind": ROOM_KIND, "action": "leave"}).into()
    }

    /// Joins without saying anything: a room keeps this and sends it to nobody.
    pub fn join() -> Self {
        json!({"kind": ROOM_KIND, "action": "join"}).into()
    }

    pub fn broadcast(envelope: &[u8], signature: Signature) -> Self {
        let bytes = BASE64.encode(envelope);
        json!({"kind": ROOM_KIND, "action": "broadcast", "envelopeBytes": bytes, "signature": signature})
            .into()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<serde_json::Value> for PayloadJson {
    fn from(value: serde_json::Value) -> Self {
        Self(value.to_string())
    }
}

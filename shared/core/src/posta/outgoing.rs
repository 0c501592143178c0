//! Writing and signing envelopes.

use super::assumed::{KEY_ID_FIELD, TIMESTAMP_FIELD, VERSION_FIELD};
use super::json::to_string as quoted;
use super::keys::{Signature, SigningKey};
use super::payload::PayloadJson;
use crate::time::Timestamp;
use crate::url::ParticipantUrl;

/// A request body and the signature of exactly those bytes.
#[derive(Debug, Clone)]
pub struct Signed {
    pub body: Vec<u8>,
    pub signature: Signature,
}

/// An envelope that lacks only its recipient and its time.
#[derive(Debug)]
pub struct Draft<'a> {
    key: &'a SigningKey,
    head: String,
    tail: String,
}

impl<'a> Draft<'a> {
    pub fn new(sender: &ParticipantUrl, key: &'a SigningKey, id: &str, payload: &PayloadJson) -> Self {
        let (sender, id, key_id, payload) =
            (quoted(sender), quoted(&id), quoted(&key.id()), payload.as_str());
        Self {
            key,
            head: format!(r#"{{"{VERSION_FIELD}":1,"sender":{sender},"recipient":"#),
            tail: format!(r#","id":{id},"{KEY_ID_FIELD}":{key_id},"payload":{payload}}}"#),
        }
    }

    pub fn sign(&self, recipient: &ParticipantUrl, now: Timestamp) -> Signed {
        let address = format!(r#"{},"{TIMESTAMP_FIELD}":"{now}""#, quoted(recipient));
        let body = [self.head.as_bytes(), address.as_bytes(), self.tail.as_bytes()].concat();
        Signed { signature: self.key.sign(&body), body }
    }
}

//! Posts: what a room keeps of an accepted envelope.

use serde::{Deserialize, Serialize};

use crate::format::{Kind, Versioned};
use crate::ids::{PostId, RoomName};
use crate::posta::envelope::{Envelope, VerifiedEnvelope};
use crate::posta::keys::Signature;
use crate::posta::payload::Payload;
use crate::time::Timestamp;
use crate::url::ParticipantUrl;

/// Enough to find a text in the table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostRef {
    pub room: RoomName,
    pub id: PostId,
    pub received_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PostKind {
    /// Sent on to the other members.
    Text,
    /// Only kept.
    Other,
}

impl PostKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Other => "other",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub room: RoomName,
    pub id: PostId,
    pub received_at: Timestamp,
    #[serde(rename = "type")]
    pub kind: PostKind,
    pub sender: ParticipantUrl,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender_name: Option<String>,
    /// The author's bytes, untouched.
    #[serde(with = "serde_bytes")]
    pub envelope: Vec<u8>,
    pub signature: Signature,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
}

impl Versioned for Post {
    const KIND: Kind = Kind::Post;
}

impl Post {
    /// The post that an envelope makes, unless it is a leave.
    pub fn of(room: &RoomName, verified: &VerifiedEnvelope, received_at: Timestamp) -> Self {
        let kind =
            if matches!(verified.payload(), Payload::Text(_)) { PostKind::Text } else { PostKind::Other };
        Self {
            room: room.clone(),
            id: verified.post_id(room),
            received_at,
            kind,
            sender: verified.sender().clone(),
            sender_name: verified.sender_name().map(str::to_owned),
            envelope: verified.bytes().to_vec(),
            signature: verified.signature(),
            hidden: false,
        }
    }

    pub fn reference(&self) -> PostRef {
        PostRef { room: self.room.clone(), id: self.id.clone(), received_at: self.received_at }
    }

    pub fn text(&self) -> Option<String> {
        match Envelope::parse(&self.envelope).ok()?.into_payload() {
            Payload::Text(text) => Some(text),
            _ => None,
        }
    }
}

//! Posts: what a room keeps of an accepted envelope.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::{PostId, RoomName};
use crate::member::Member;
use crate::posta::envelope::{Envelope, VerifiedEnvelope};
use crate::posta::keys::Signature;
use crate::posta::payload::Payload;
use crate::time::Timestamp;
use crate::url::ParticipantUrl;

/// A post is stamped before it commits, on another instance's clock than a member's joining.
/// This covers ingest's time-out and the skew, erring towards sending.
const JOINING_SLACK: Duration = Duration::from_mins(1);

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

impl Post {
    /// The post that an envelope makes. A leave makes none.
    pub fn of(room: &RoomName, verified: &VerifiedEnvelope, received_at: Timestamp) -> Option<Self> {
        let kind = match verified.payload() {
            Payload::Leave => return None,
            Payload::Text(_) => PostKind::Text,
            Payload::Broadcast(_) | Payload::Other => PostKind::Other,
        };
        Some(Self {
            room: room.clone(),
            id: verified.post_id(room),
            received_at,
            kind,
            sender: verified.sender().clone(),
            sender_name: verified.sender_name().map(str::to_owned),
            envelope: verified.bytes().to_vec(),
            signature: verified.signature(),
            hidden: false,
        })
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

/// Sending a text to the members of its room, or to those that sort after a cursor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FanOut {
    pub post: PostRef,
    pub author: ParticipantUrl,
    /// The last URL that an earlier share handled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

impl FanOut {
    pub fn of(post: &Post) -> Self {
        Self { post: post.reference(), author: post.sender.clone(), after: None }
    }

    /// Everyone but the author who may have been a member when the post was stored.
    pub fn includes(&self, member: &Member) -> bool {
        member.url != self.author && member.joined_at <= self.post.received_at + JOINING_SLACK
    }
}

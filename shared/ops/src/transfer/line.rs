//! The lines of an export.

use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

/// A field that is not known is passed over, so that a later release can add some.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Line {
    Room(RoomLine),
    Ban(BanLine),
    Member(MemberLine),
    Post(PostLine),
    /// Without it, the file has been cut short.
    End,
}

#[derive(Serialize, Deserialize)]
pub struct RoomLine {
    pub format: u32,
    pub room: String,
    pub name: String,
    pub about: String,
    pub created_at: String,
    pub access: String,
    pub notices: Option<String>,
    pub keep_seconds: Option<u64>,
    pub hold_seconds: Option<u64>,
    pub grace_seconds: Option<u64>,
    pub remove_unreachable_after_seconds: Option<u64>,
    pub paused: bool,
    pub max_members: u32,
    pub sender_rate: u32,
    pub host_rate: u32,
}

/// It has `url` or `host`.
#[derive(Serialize, Deserialize)]
pub struct BanLine {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub banned_at: String,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct MemberLine {
    pub id: String,
    pub url: String,
    pub joined_at: String,
    pub types: Vec<String>,
    pub author: bool,
    pub paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// Each is `name:value`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<String>,
}

/// It has an envelope, a body, or only a text.
#[derive(Serialize, Deserialize)]
pub struct PostLine {
    pub id: String,
    pub received_at: String,
    pub hidden: bool,
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender_name: Option<String>,
    /// In base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub envelope: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

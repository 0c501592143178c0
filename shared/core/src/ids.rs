//! Names and ids. Derived ids are part of the stored format and must never change.

use std::str::FromStr;

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::newtype::string_newtype;
use crate::url::ParticipantUrl;

string_newtype! {
    /// The last segment of a room's URL.
    RoomName
}
string_newtype! {
    /// Names a post, and is the `id` of every broadcast of it.
    PostId
}
string_newtype! {
    /// Names a job and its record.
    JobId
}
string_newtype! {
    /// Made at each joining, so that an outcome cannot outlive the membership it is about.
    MembershipId
}
string_newtype! {
    /// Names one of a room's keys.
    KeyId
}

#[derive(Debug, thiserror::Error)]
#[error("a room's name is 1 to 64 letters, digits, '-' or '_', and starts with a letter or digit")]
pub struct InvalidRoomName;

impl FromStr for RoomName {
    type Err = InvalidRoomName;

    /// Case is ignored.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = name.trim().to_ascii_lowercase();
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let valid = name.len() <= 64
            && name.starts_with(plain)
            && name.chars().all(|c| plain(c) || c == '-' || c == '_');
        valid.then_some(Self(name)).ok_or(InvalidRoomName)
    }
}

impl RoomName {
    /// The room's URL on the stack whose rooms are under `base_url`.
    pub fn url_under(&self, base_url: &ParticipantUrl) -> ParticipantUrl {
        base_url.join(self.as_str())
    }
}

impl PostId {
    /// The sender's own `id` is unique only for that sender.
    pub fn derive(room: &RoomName, sender: &ParticipantUrl, id: &str) -> Self {
        Self(digest(["post", room.as_str(), sender.as_str(), id]))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a post's id is 32 hexadecimal digits")]
pub struct InvalidPostId;

impl FromStr for PostId {
    type Err = InvalidPostId;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        let valid = id.len() == 32 && id.chars().all(|c| c.is_ascii_hexdigit());
        valid.then(|| Self(id.to_ascii_lowercase())).ok_or(InvalidPostId)
    }
}

impl JobId {
    pub(crate) fn derive<'a>(parts: impl IntoIterator<Item = &'a str>) -> Self {
        Self(digest(["job"].into_iter().chain(parts)))
    }
}

impl MembershipId {
    pub fn new(random: u64) -> Self {
        Self(format!("{random:016x}"))
    }
}

impl From<String> for MembershipId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

impl From<String> for KeyId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

/// 128 bits of SHA-256. Each part is prefixed by its length, so parts cannot run together.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.as_ref().len() as u64).to_be_bytes());
        context.update(part.as_ref());
    }
    hex::encode(&context.finish().as_ref()[..16])
}

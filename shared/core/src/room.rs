//! A room's settings and its published keys.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ban::Domain;
use crate::format::{Kind, Versioned};
use crate::ids::{KeyId, RoomName};
use crate::member_key::MemberKey;
use crate::posta::actor::{ActorDocument, ListedKey};
use crate::posta::keys::{CryptoError, PublicKey};
use crate::secret::StackSecret;
use crate::task::{KeepChange, ResumeProgress, SweepProgress, Task};
use crate::time::{DAY, Timestamp};
use crate::url::ParticipantUrl;

/// A new key is published this long before it signs: twice the time for which a peer may
/// cache the document that lacks it.
pub const KEY_LEAD: Duration = crate::posta::MAX_DOCUMENT_AGE.saturating_mul(2);

/// How long ingest serves a room from memory: short enough that a person sees a change at once.
pub const ROOM_FRESH_FOR: Duration = Duration::from_secs(2);

/// Jobs refer to their post, so it has to outlive their retries.
pub const MIN_KEEP: Duration = DAY;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    pub name: RoomName,
    /// The name that people see.
    pub title: String,
    pub about: String,
    pub created_at: Timestamp,
    #[serde(default, skip_serializing_if = "Access::is_open")]
    pub access: Access,
    /// The room that is told when a member is removed, goes down or comes back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notices: Option<RoomName>,
    /// From this time on the room is gone for everything but its own deletion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Timestamp>,
    /// How long new posts are kept; for ever if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_seconds: Option<u64>,
    /// Present until the stored posts all agree with `keep_seconds`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_change: Option<KeepChange>,
    /// How long a post waits for a member; the retry schedule's total if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold_seconds: Option<u64>,
    /// The least time that removal for permanent failures takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remove_unreachable_after_seconds: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_since: Option<Timestamp>,
    /// Present until every held member has been told that the room is no longer paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resuming: Option<ResumeProgress>,
    pub limits: RoomLimits,
    /// Oldest first.
    pub keys: Vec<RoomKey>,
    /// Banned domains whose members may not all have been removed yet. Listing them here
    /// spares every job a read of the room's bans.
    pub sweeping: Vec<Domain>,
    /// A domain that is being swept and is missing here starts from the beginning.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sweep_progress: BTreeMap<Domain, SweepProgress>,
    /// Raised by every change, so that two operators cannot undo each other's.
    pub revision: u64,
}

impl Versioned for Room {
    const KIND: Kind = Kind::Room;

    /// The first release would ignore these, and so give up, remove, send or show when it must not.
    fn version(&self) -> u32 {
        let has_holding =
            self.hold_seconds.is_some() || self.grace_seconds.is_some() || self.paused_since.is_some();
        if has_holding || !self.access.is_open() || self.deleted_at.is_some() { 2 } else { 1 }
    }
}

/// Who may take part in a room. A token may always publish.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Anyone may join and post.
    #[default]
    Open,
    /// Anyone may join, and only authors may post texts.
    Announce,
    /// Only members that were added take part, and there is no page.
    Private,
}

impl Access {
    pub fn is_open(&self) -> bool {
        *self == Self::Open
    }
}

#[derive(Debug, thiserror::Error)]
#[error("access is open, announce or private")]
pub struct InvalidAccess;

impl FromStr for Access {
    type Err = InvalidAccess;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let is_it = |access: &Self| typed.trim().eq_ignore_ascii_case(&access.to_string());
        [Self::Open, Self::Announce, Self::Private].into_iter().find(is_it).ok_or(InvalidAccess)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoomLimits {
    pub max_members: u32,
    /// Posts a minute from one URL.
    pub sender_rate: u32,
    /// Posts a minute from one host.
    pub host_rate: u32,
}

impl Default for RoomLimits {
    fn default() -> Self {
        Self { max_members: 100_000, sender_rate: 60, host_rate: 600 }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoomKey {
    pub id: KeyId,
    pub public_key: PublicKey,
    pub signs_from: Timestamp,
}

impl RoomKey {
    /// The random part of the id keeps a retired key from ever being derived again.
    pub fn new(
        secret: &StackSecret,
        room: &RoomName,
        signs_from: Timestamp,
        random: u32,
    ) -> Result<Self, CryptoError> {
        let id = KeyId::from(format!("{:.10}-{random:08x}", signs_from.to_string()));
        let public_key = secret.room_key(room, &id)?.public_key();
        Ok(Self { id, public_key, signs_from })
    }
}

impl Room {
    pub fn new(name: RoomName, key: RoomKey, now: Timestamp) -> Self {
        Self {
            title: name.to_string(),
            name,
            about: String::new(),
            created_at: now,
            access: Access::Open,
            notices: None,
            deleted_at: None,
            keep_seconds: None,
            keep_change: None,
            hold_seconds: None,
            grace_seconds: None,
            remove_unreachable_after_seconds: None,
            paused_since: None,
            resuming: None,
            limits: RoomLimits::default(),
            keys: vec![key],
            sweeping: Vec::new(),
            sweep_progress: BTreeMap::new(),
            revision: 0,
        }
    }

    /// The newest key whose time has come, or else the oldest.
    pub fn signing_key(&self, now: Timestamp) -> Option<&RoomKey> {
        self.keys.iter().rfind(|key| key.signs_from <= now).or(self.keys.first())
    }

    pub fn keep(&self) -> Option<Duration> {
        self.keep_seconds.map(Duration::from_secs)
    }

    /// When a post received at this time is to be deleted.
    pub fn expiry(&self, received_at: Timestamp) -> Option<Timestamp> {
        self.keep().map(|keep| received_at + keep)
    }

    /// How long every stored post is sure to be kept. It is less than `keep_seconds` until a
    /// change to a longer time has reached them all.
    pub fn assured_keep_seconds(&self) -> Option<u64> {
        self.keep_change.as_ref().map_or(self.keep_seconds, |change| change.assured_seconds)
    }

    /// Starts to apply `keep_seconds` to the stored posts, unless that is under way already.
    pub fn start_keep_change(&mut self, keep_seconds: Option<u64>, id: &str) {
        if self.keep_change.is_none() || self.keep_seconds != keep_seconds {
            let assured_seconds = self.assured_keep_seconds().into_iter().chain(keep_seconds).min();
            self.keep_change = Some(KeepChange { id: id.to_owned(), assured_seconds, after: None });
            self.keep_seconds = keep_seconds;
        }
    }

    /// `None` if the domain is not being swept.
    pub fn sweep_of(&self, domain: &Domain) -> Option<SweepProgress> {
        self.sweeping.contains(domain).then(|| self.sweep_progress.get(domain).cloned().unwrap_or_default())
    }

    /// A sweep that is under way goes on from where it is.
    pub fn start_sweep(&mut self, domain: &Domain, id: &str) {
        let fresh = || SweepProgress { id: id.to_owned(), ..SweepProgress::default() };
        self.set_sweep(domain, Some(self.sweep_of(domain).unwrap_or_else(fresh)));
    }

    /// `None` ends the sweep.
    pub fn set_sweep(&mut self, domain: &Domain, progress: Option<SweepProgress>) {
        self.sweeping.retain(|listed| listed != domain);
        self.sweep_progress.remove(domain);
        if let Some(progress) = progress {
            self.sweeping.push(domain.clone());
            self.sweep_progress.insert(domain.clone(), progress);
        }
    }

    pub fn unfinished_tasks(&self) -> Vec<Task> {
        if self.deleted_at.is_some() {
            return vec![Task::Delete];
        }
        let keep = self.keep_change.iter().map(|_| Task::Keep { keep_seconds: self.keep_seconds });
        keep.chain(self.resuming.iter().map(|_| Task::Resume))
            .chain(self.sweeping.iter().map(|domain| Task::Sweep { host: domain.clone() }))
            .collect()
    }

    /// Bans are of Posta participants, and never of webhook members.
    pub fn is_sweeping(&self, member: &MemberKey) -> bool {
        member.posta_url().is_some_and(|url| self.sweeping.iter().any(|domain| domain.covers(url)))
    }

    pub fn actor_document(&self, base: &ParticipantUrl) -> ActorDocument {
        let is_public = self.access != Access::Private;
        ActorDocument {
            url: self.name.url_under(base),
            name: is_public.then(|| self.title.clone()),
            about: Some(self.about.clone()).filter(|about| is_public && !about.is_empty()),
            kind: Some("room".to_owned()),
            keys: self.keys.iter().map(|key| ListedKey::new(key.id.as_str(), key.public_key)).collect(),
            unusable_keys: Vec::new(),
        }
    }
}

//! Changes to a room that take many steps. Each leaves a marker in the room's item until it is
//! done, so it can be stopped at any point and taken up again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ban::Domain;

/// Ingest reads a room and then stores a post with that room's expiry. A change of `keep`, or a deletion, waits
/// this long before it looks at the posts, and ingest checks any post that took longer to store.
/// So no post slips through with the old expiry.
pub const ROOM_CHANGE_DELAY: Duration = Duration::from_secs(1);

/// Work that has been started on a room and is not finished.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "task", rename_all = "snake_case")]
pub enum Task {
    /// Giving the stored posts a new expiry; `None` is for ever.
    Keep { keep_seconds: Option<u64> },
    /// Removing the members of a banned domain.
    Sweep { host: Domain },
    /// Starting the catching up of a room's members after a pause.
    Resume,
    /// Removing those who joined by themselves, from a room that has become private.
    RemoveStrangers,
    /// Adding what an earlier release stored to the index and to the counts.
    Index,
    /// Deleting all that the room has stored, and then the room.
    Delete,
}

/// How far a [`Task::Index`] has come. Each stage has the sort key of the last item that is done.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Indexing {
    /// A room of version 1 or 2.
    #[default]
    NotBegun,
    Members(String),
    Removals(Option<String>),
    Posts(Option<String>),
    Done,
}

/// The marker of [`Task::Keep`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeepChange {
    /// Random. A step writes only while the room still has the marker with this id.
    pub id: String,
    /// The shortest time that any stored post may still be kept for; for ever if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assured_seconds: Option<u64>,
    /// The sort key of the last post that is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

/// How far a [`Task::Sweep`] has come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SweepProgress {
    /// Random, so that a step of an earlier ban of the same domain cannot move this one on.
    pub id: String,
    /// The members come first, and then the removals on record.
    pub members_done: bool,
    /// The last URL that is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

/// How far a task that goes once through the members has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// Random, so that a step of an earlier such task cannot move this one on.
    pub id: String,
    /// The last member that is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

impl Cursor {
    pub fn new(id: &str) -> Self {
        Self { id: id.to_owned(), after: None }
    }

    /// Moves the room's `marker` on to `next`, or ends it, provided that it is still this one.
    pub fn move_on(&self, marker: &mut Option<Self>, next: Option<&String>) {
        if marker.as_ref() == Some(self) {
            *marker = next.map(|after| Self { id: self.id.clone(), after: Some(after.clone()) });
        }
    }
}

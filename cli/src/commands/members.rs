//! `postroom members`

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Subcommand;
use postroom_core::delivery::removal::{Removal, RemovalCause};
use postroom_core::ids::PostId;
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::url::ParticipantUrl;
use postroom_store::Restoration;
use serde::Serialize;
use serde_json::json;

use crate::args::RoomArg;
use crate::operator::{Operator, typed_url};
use crate::output::{self, Row};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List a room's members and their failure counts
    List { room: RoomArg },
    /// Remove a member, who may join again by posting
    Remove {
        room: RoomArg,
        #[arg(value_parser = typed_url)]
        url: ParticipantUrl,
    },
    /// Show who was removed in the last 30 days, when and why
    Removed { room: RoomArg },
    /// Undo automatic removals, never a leave or a ban
    Restore {
        room: RoomArg,
        #[arg(value_parser = typed_url, required_unless_present = "since")]
        url: Option<ParticipantUrl>,
        /// Restore everyone removed within this time, such as 2h
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, conflicts_with = "url")]
        since: Option<Duration>,
    },
}

#[derive(Serialize)]
pub struct MemberRow {
    url: ParticipantUrl,
    joined_at: String,
    consecutive_perm_failures: u8,
}

impl From<Member> for MemberRow {
    fn from(member: Member) -> Self {
        Self {
            url: member.url,
            joined_at: member.joined_at.to_string(),
            consecutive_perm_failures: member.consecutive_perm_failures,
        }
    }
}

impl Row for MemberRow {
    const HEADINGS: &'static [&'static str] = &["URL", "JOINED", "FAILURES"];

    fn cells(&self) -> Vec<String> {
        vec![self.url.to_string(), self.joined_at.clone(), self.consecutive_perm_failures.to_string()]
    }
}

#[derive(Serialize)]
struct RemovalRow {
    url: ParticipantUrl,
    removed_at: String,
    automatic: bool,
    reason: String,
    posts: Vec<PostId>,
}

impl From<Removal> for RemovalRow {
    fn from(removal: Removal) -> Self {
        let automatic = removal.is_automatic();
        let (reason, posts) = match removal.cause {
            RemovalCause::Failures { posts, last } => {
                (format!("three posts failed; the last time it {last}"), posts)
            }
            RemovalCause::Operator => ("removed by an operator".to_owned(), Vec::new()),
        };
        Self { url: removal.url, removed_at: removal.removed_at.to_string(), automatic, reason, posts }
    }
}

impl Row for RemovalRow {
    const HEADINGS: &'static [&'static str] = &["URL", "REMOVED", "WHY"];

    fn cells(&self) -> Vec<String> {
        vec![self.url.to_string(), self.removed_at.clone(), self.reason.clone()]
    }
}

#[derive(Serialize)]
struct RestoreRow {
    url: ParticipantUrl,
    restored: bool,
    result: &'static str,
}

impl Row for RestoreRow {
    const HEADINGS: &'static [&'static str] = &["URL", "RESULT"];

    fn cells(&self) -> Vec<String> {
        vec![self.url.to_string(), self.result.to_owned()]
    }
}

impl Command {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let (Self::List { room }
        | Self::Remove { room, .. }
        | Self::Removed { room }
        | Self::Restore { room, .. }) = &self;
        let room = operator.room(room).await?;
        match self {
            Self::List { .. } => {
                let members = operator.members(&room.name, |_| true).await?;
                operator
                    .out
                    .list(&members.into_iter().map(MemberRow::from).collect::<Vec<_>>(), "No members.")
            }
            Self::Remove { url, .. } => {
                operator.out.confirm(&format!("Remove {url} from {}?", room.name))?;
                ensure!(
                    operator.table.remove_member(&room.name, &url).await?,
                    "{url} is not a member of {}",
                    room.name
                );
                operator.out.done(
                    &json!({"removed": url}),
                    &format!("Removed {url}. Its next post joins it again, unless you ban it."),
                )
            }
            Self::Removed { .. } => {
                let mut removals = operator.table.removals(&room.name).await?;
                removals.sort_by_key(|removal| std::cmp::Reverse(removal.removed_at));
                let rows: Vec<RemovalRow> = removals.into_iter().map(RemovalRow::from).collect();
                operator.out.list(&rows, "Nobody was removed in the last 30 days.")
            }
            Self::Restore { url: Some(url), .. } => match restore(operator, &room, url).await? {
                row if row.restored => operator.out.list(&[row], ""),
                row => bail!("{} was not restored: {}", row.url, row.result),
            },
            Self::Restore { since, .. } => restore_since(operator, &room, since.unwrap_or_default()).await,
        }
    }
}

async fn restore_since(operator: &Operator, room: &Room, since: Duration) -> Result<()> {
    let mut removals = operator.table.removals(&room.name).await?;
    removals.retain(|removal| removal.is_automatic() && removal.removed_at >= operator.now() - since);
    let mut rows = Vec::new();
    for removal in output::progress("Restoring", Some(removals.len() as u64)).wrap_iter(removals.into_iter())
    {
        rows.push(restore(operator, room, removal.url).await?);
    }
    operator.out.list(&rows, "Nobody was removed automatically in that time.")
}

async fn restore(operator: &Operator, room: &Room, url: ParticipantUrl) -> Result<RestoreRow> {
    let restoration = operator.table.restore(room, &url).await?;
    let result = match restoration {
        Restoration::Restored => "restored",
        Restoration::AlreadyMember => "it is a member already",
        Restoration::Banned => "it is banned",
        Restoration::RoomFull => "the room is full",
        Restoration::NotRestorable => "no automatic removal of it is on record; a leave or a ban cancels one",
    };
    Ok(RestoreRow { url, restored: restoration == Restoration::Restored, result })
}

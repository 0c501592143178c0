//! `postroom members`

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Subcommand;
use postroom_core::url::ParticipantUrl;
use postroom_ops::members::{MemberDetails, RemovalDetails, RestoreResult};

use crate::args::{RoomArg, typed_url};
use crate::operator::{Access, Operator};
use crate::output::{ProgressBars, Row};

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

impl Row for MemberDetails {
    const HEADINGS: &'static [&'static str] = &["URL", "JOINED", "FAILURES"];

    fn cells(&self) -> Vec<String> {
        vec![self.url.to_string(), self.joined_at.clone(), self.consecutive_perm_failures.to_string()]
    }
}

impl Row for RemovalDetails {
    const HEADINGS: &'static [&'static str] = &["URL", "REMOVED", "WHY"];

    fn cells(&self) -> Vec<String> {
        vec![self.url.to_string(), self.removed_at.clone(), self.reason.clone()]
    }
}

impl Row for RestoreResult {
    const HEADINGS: &'static [&'static str] = &["URL", "RESULT"];

    fn cells(&self) -> Vec<String> {
        vec![self.url.to_string(), self.result.to_owned()]
    }
}

impl Command {
    pub fn access(&self) -> Access {
        if matches!(self, Self::List { .. } | Self::Removed { .. }) { Access::Read } else { Access::Write }
    }

    pub async fn run(self, operator: &Operator) -> Result<()> {
        let (Self::List { room }
        | Self::Remove { room, .. }
        | Self::Removed { room }
        | Self::Restore { room, .. }) = &self;
        let (room, Operator { ops, out, .. }) = (operator.room(room).await?, operator);
        match self {
            Self::List { .. } => {
                let members = ops.list_members(&room, &ProgressBars::default()).await?;
                out.list(&members, "No members.")
            }
            Self::Remove { url, .. } => {
                out.confirm(&format!("Remove {url} from {}?", room.name))?;
                let done = ops.remove_member(&room, url).await?;
                out.done(
                    &done,
                    &format!("Removed {}. Its next post joins it again, unless you ban it.", done.removed),
                )
            }
            Self::Removed { .. } => {
                out.list(&ops.list_removals(&room).await?, "Nobody was removed in the last 30 days.")
            }
            Self::Restore { url: Some(url), .. } => match ops.restore(&room, url).await? {
                done if done.restored => out.list(&[done], ""),
                refused => bail!("{} was not restored: {}", refused.url, refused.result),
            },
            Self::Restore { since, .. } => {
                let results =
                    ops.restore_since(&room, since.unwrap_or_default(), &ProgressBars::default()).await?;
                out.list(&results, "Nobody was removed automatically in that time.")
            }
        }
    }
}

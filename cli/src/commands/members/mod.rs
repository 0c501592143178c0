//! `postroom members`

mod print;

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_ops::resend::Which;
use postroom_ops::restore::CatchUp;

use crate::args::{RoomArg, typed_url};
use crate::operator::{Access, Operator};
use crate::output::{self, ProgressBars, count};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List a room's members, and who is failing, held or paused
    List { room: RoomArg },
    /// Show one member: its state, its recent posts, and its removals and leaves
    Show {
        room: RoomArg,
        #[arg(value_parser = typed_url)]
        url: ParticipantUrl,
    },
    /// Let a member's posts wait instead of sending them
    Pause {
        room: RoomArg,
        #[arg(value_parser = typed_url)]
        url: ParticipantUrl,
    },
    /// Send a paused or held member what waits for it, now
    Resume {
        room: RoomArg,
        #[arg(value_parser = typed_url)]
        url: ParticipantUrl,
    },
    /// Send a member every text since a time, whether it had them or not
    Resend {
        room: RoomArg,
        #[arg(value_parser = typed_url)]
        url: ParticipantUrl,
        /// A time such as 2027-01-04T09:30:00Z, a date, or how long ago, such as 2h
        #[arg(long, value_name = "TIME", value_parser = past_time)]
        since: Timestamp,
    },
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
        /// Also send the posts that failed, and those posted since
        #[arg(long)]
        catch_up: bool,
    },
}

/// A date, or a time without an offset, is in UTC, like every time that postroom prints.
fn past_time(typed: &str) -> Result<Timestamp> {
    let typed = typed.trim();
    let exact =
        ["", "Z", ":00Z", "T00:00:00Z"].iter().find_map(|rest| Timestamp::parse(&format!("{typed}{rest}")));
    let ago = || Some(Timestamp::from(SystemTime::now()) - humantime::parse_duration(typed).ok()?);
    exact
        .or_else(ago)
        .context("give a time such as 2027-01-04T09:30:00Z, a date, or how long ago, such as 2h")
}

impl Command {
    pub fn access(&self) -> Access {
        if matches!(self, Self::List { .. } | Self::Show { .. } | Self::Removed { .. }) {
            Access::Read
        } else {
            Access::Write
        }
    }

    pub async fn run(self, operator: &Operator) -> Result<()> {
        let (Self::List { room }
        | Self::Show { room, .. }
        | Self::Pause { room, .. }
        | Self::Resume { room, .. }
        | Self::Resend { room, .. }
        | Self::Remove { room, .. }
        | Self::Removed { room }
        | Self::Restore { room, .. }) = &self;
        let (room, Operator { ops, out, .. }) = (operator.room(room).await?, operator);
        let catch_up =
            if matches!(self, Self::Restore { catch_up: true, .. }) { CatchUp::Yes } else { CatchUp::No };
        match self {
            Self::List { .. } => {
                let members = ops.list_members(&room, &ProgressBars::default()).await?;
                out.list(&members, "No members.")
            }
            Self::Show { url, .. } => {
                let report = ops.member_report(&room, &url).await?;
                if out.json { output::json(&report) } else { print::report(report) }
            }
            Self::Pause { url, .. } => out.done(
                &ops.pause_member(&room, &url).await?,
                &format!("Paused {url}. Its posts wait until you resume it."),
            ),
            Self::Resume { url, .. } => {
                let member = ops.resume_member(&room, &url).await?;
                let next = if room.paused_since.is_some() {
                    "The room is still paused."
                } else {
                    "Anything that waited is on its way."
                };
                out.done(&member, &format!("Resumed {url}. {next}"))
            }
            Self::Resend { url, since, .. } => {
                let resent = ops.resend(&room, &url, since, Which::All, &ProgressBars::default()).await?;
                out.done(
                    &resent,
                    &format!("Queued {} since {since} for {url}.", count(resent.queued, "post")),
                )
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
            Self::Restore { url: Some(url), .. } => match ops.restore(&room, url, catch_up).await? {
                done if done.restored || done.queued.is_some() => out.list(&[done], ""),
                refused => bail!("{} was not restored: {}", refused.url, refused.result),
            },
            Self::Restore { since, .. } => {
                let results = ops
                    .restore_since(&room, since.unwrap_or_default(), catch_up, &ProgressBars::default())
                    .await?;
                out.list(&results, "Nobody was removed automatically in that time.")
            }
        }
    }
}

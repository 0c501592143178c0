//! `postroom members`

mod endpoint;
mod lists;
mod print;

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use postroom_core::room;
use postroom_core::time::Timestamp;

use postroom_ops::members::restore::CatchUp;
use postroom_runtime::shutdown;

use self::endpoint::{Add, Put, RotateSecret, Test, Update};
use crate::args::{MemberArg, RoomArg, past_time};
use crate::commands::resend::SelectionFlags;
use crate::hints::RUN_IT_AGAIN;
use crate::labels::hide_external_id;
use crate::operator::{Intent, Operator};
use crate::output::{self, ProgressBars};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Add a webhook member and print its secret, or add a Posta member
    Add(Add),
    /// Change the member that has this external id, or else add a webhook member with it
    #[command(mut_args(hide_external_id))]
    Put(Put),
    /// List a room's members with their states, or those of all rooms that are not active
    List(lists::List),
    /// List a member's posts, newest first, with their attempts
    Deliveries(lists::Deliveries),
    /// Show one member: its state, its recent posts, and its removals and leaves
    Show(MemberArg),
    /// Change a webhook member's URL, filter or headers, or make a Posta member an author
    Update(Update),
    /// Print a webhook member's secret
    Secret(MemberArg),
    /// Give a webhook member a new secret
    RotateSecret(RotateSecret),
    /// Send a webhook member a test event, and show its answer
    Test(Test),
    /// Let a member's posts wait instead of sending them
    Pause(MemberArg),
    /// Send a paused or held member what waits for it, now
    Resume(MemberArg),
    /// Send a member nothing, and let nothing wait for it
    Disable(MemberArg),
    /// Send a disabled member the posts from now on
    Enable(MemberArg),
    /// Send a member the posts of a time again
    Resend {
        #[command(flatten)]
        member: MemberArg,
        #[command(flatten)]
        posts: SelectionFlags,
    },
    /// Remove a member; a Posta member may join again by posting
    Remove(MemberArg),
    /// Show who was removed in the last 30 days, when and why
    Removed { room: RoomArg },
    /// Undo automatic removals, never a leave or a ban
    Restore {
        room: RoomArg,
        /// The member's id, external id or URL
        #[arg(required_unless_present = "since")]
        member: Option<String>,
        /// Restore everyone removed since a time, a date, or how long ago, such as 2h
        #[arg(long, value_name = "TIME", value_parser = past_time, conflicts_with = "member")]
        since: Option<Timestamp>,
        /// Also send the posts that failed, and those posted since [default: for a webhook member]
        #[arg(long)]
        catch_up: bool,
        /// Send nothing of what it missed
        #[arg(long, conflicts_with = "catch_up")]
        no_catch_up: bool,
    },
}

impl Command {
    pub fn intent(&self) -> Intent {
        match self {
            Self::List(_) | Self::Secret(_) | Self::Removed { .. } => Intent::Read,
            _ => Intent::Write,
        }
    }

    pub async fn run(self, operator: &Operator) -> Result<()> {
        let Operator { ops, out, .. } = operator;
        match self {
            Self::Add(add) => add.run(operator).await,
            Self::Update(update) => update.run(operator).await,
            Self::Secret(member) => endpoint::show_secret(&member, operator).await,
            Self::RotateSecret(rotate) => rotate.run(operator).await,
            Self::Test(member) => endpoint::test(&member, operator).await,
            Self::Put(put) => put.run(operator).await,
            Self::List(list) => list.run(operator).await,
            Self::Deliveries(deliveries) => deliveries.run(operator).await,
            Self::Disable(member) => {
                let (room, key) = operator.member(&member).await?;
                let sentence = format!("Disabled {key}. It gets no posts, and none wait for it.");
                out.done(&ops.disable_member(&room, &key).await?, &sentence)
            }
            Self::Enable(member) => {
                let (room, key) = operator.member(&member).await?;
                out.done(
                    &ops.enable_member(&room, &key).await?,
                    &format!("Enabled {key}. It gets the posts from now on."),
                )
            }
            Self::Show(member) => {
                let (room, key) = operator.member(&member).await?;
                let report = ops.member_report(&room, &key).await?;
                if out.json { output::json(&report) } else { print::report(report) }
            }
            Self::Pause(member) => {
                let (room, key) = operator.member(&member).await?;
                out.done(
                    &ops.pause_member(&room, &key).await?,
                    &format!("Paused {key}. Its posts wait until you resume it."),
                )
            }
            Self::Resume(member) => {
                let (room, key) = operator.member(&member).await?;
                let next = if room.paused_since.is_some() {
                    "The room is still paused."
                } else {
                    "Anything that waited is on its way."
                };
                out.done(&ops.resume_member(&room, &key).await?, &format!("Resumed {key}. {next}"))
            }
            Self::Resend { member, posts } => posts.send_to_member(&member, operator).await,
            Self::Remove(member) => {
                let (room, key) = operator.member(&member).await?;
                out.confirm(&format!("Remove {key} from {}?", room.name))?;
                let can_rejoin = !key.is_webhook() && room.access != room::Access::Private;
                let next = if can_rejoin { " Its next post joins it again, unless you ban it." } else { "" };
                out.done(&ops.remove_member(&room, key.clone()).await?, &format!("Removed {key}.{next}"))
            }
            Self::Removed { room } => out.list(
                &ops.list_removals(&operator.room(&room).await?).await?,
                "Nobody was removed in the last 30 days.",
            ),
            Self::Restore { room, member, since, catch_up, no_catch_up } => {
                let room = operator.room(&room).await?;
                let catch_up = (catch_up || no_catch_up).then_some(catch_up);
                // Ctrl-C then ends the catching up with an error that says how to go on.
                shutdown::cancel_on_signal(&operator.aws.platform().shutdown)?;
                let Some(member) = member else {
                    let results = ops
                        .restore_since(&room, since.unwrap_or(ops.now()), catch_up, &ProgressBars::default())
                        .await
                        .context(RUN_IT_AGAIN)?;
                    return out.list(&results, "Nobody was removed automatically in that time.");
                };
                let key = ops.find_member(&room, &member).await?;
                let catch_up = CatchUp::Yes.if_wanted(catch_up, &key);
                match ops.restore(&room, &key, catch_up, &ProgressBars::default()).await? {
                    done if done.restored || done.queued.is_some() => out.list(&[done], ""),
                    refused => bail!("{key} was not restored: {}", refused.result),
                }
            }
        }
    }
}

//! `postroom resend`, and `postroom members resend`, which is the same for one member.

use anyhow::Result;
use clap::Args;
use postroom_core::event_type::TypeFilter;
use postroom_core::time::Timestamp;
use postroom_core::work::{ResendAction, Selection, Which};
use postroom_ops::background::WorkDetails;
use postroom_ops::members::resend::Recipients;
use serde_json::json;

use crate::args::{MemberArg, RoomArg, end_time, past_time};
use crate::operator::Operator;
use crate::output::count;

#[derive(Debug, Args)]
pub struct Resend {
    #[arg(required_unless_present = "all_rooms")]
    room: Option<RoomArg>,
    /// Only this member: its id, external id or URL
    member: Option<String>,
    /// To the members of every room
    #[arg(long, conflicts_with = "room")]
    all_rooms: bool,
    #[command(flatten)]
    posts: SelectionFlags,
}

#[derive(Debug, Args)]
pub struct SelectionFlags {
    /// A time such as 2027-01-04T09:30:00Z, a date, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    since: Timestamp,
    /// The same; a date includes all of that day [default: now]
    #[arg(long, value_name = "TIME", value_parser = end_time)]
    until: Option<Timestamp>,
    /// Only these types and prefixes, such as 'invoice.*,user.created'
    #[arg(long, alias = "type", value_name = "LIST")]
    types: Option<TypeFilter>,
    /// Only what has failed; otherwise posts are sent whether the member had them or not
    #[arg(long, alias = "failed")]
    only_failed: bool,
    /// Count, and send nothing
    #[arg(long)]
    dry_run: bool,
}

impl Resend {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let Self { room, member, posts, .. } = self;
        let work = match (room, member) {
            (Some(room), Some(member)) => {
                return posts.send_to_member(&MemberArg { room, member }, operator).await;
            }
            (Some(room), None) => {
                posts.send(Recipients::Room(&operator.room(&room).await?), operator).await?
            }
            (None, _) => {
                if !posts.dry_run {
                    operator.out.confirm("Send those posts again in every room? --dry-run counts them.")?;
                }
                posts.send(Recipients::AllRooms, operator).await?
            }
        };
        let rooms =
            if work.room.is_none() { format!(" in {}", count(work.rooms, "room")) } else { String::new() };
        operator
            .out
            .done(&work, &format!("{}, counting each once for each member{rooms}.", posts.summary(&work)))
    }
}

impl SelectionFlags {
    pub async fn send_to_member(&self, member: &MemberArg, operator: &Operator) -> Result<()> {
        let (room, key) = operator.member(member).await?;
        let work = self.send(Recipients::Member(&room, &key), operator).await?;
        let member = operator.ops.show_member(&room, &key).await?;
        let result = json!({"id": member.id, "url": member.url, "queued": work.queued, "work": work.id});
        operator.out.done(&result, &format!("{} for {key}.", self.summary(&work)))
    }

    async fn send(&self, to: Recipients<'_>, operator: &Operator) -> Result<WorkDetails> {
        let which = if self.only_failed { Which::Failed } else { Which::All };
        let selection = Selection {
            until: self.until,
            types: self.types.clone().unwrap_or_default(),
            action: if self.dry_run { ResendAction::Count } else { ResendAction::Send },
            ..Selection::new(self.since, which, operator.ops.now())
        };
        operator.finish_work(operator.ops.plan_resend(to, selection).await?).await
    }

    fn summary(&self, work: &WorkDetails) -> String {
        let verb = if self.dry_run { "Would queue" } else { "Queued" };
        let until = self.until.map(|until| format!(" and until {until}")).unwrap_or_default();
        format!("{verb} {} since {}{until}", count(work.queued, "post"), self.since)
    }
}

//! `postroom work` and `postroom migrate`

use anyhow::{Result, ensure};
use clap::Args;
use postroom_core::ids::WorkId;
use postroom_ops::background::WorkDetails;

use crate::operator::Operator;
use crate::output::{self, count};

#[derive(Debug, Args)]
pub struct WorkArgs {
    /// From the API's answer, or from the command that was stopped
    id: WorkId,
    /// Do the rest of it here; for work that a command has left, since the API's goes on by itself
    #[arg(long)]
    finish: bool,
}

impl WorkArgs {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let rest = if self.finish { operator.ops.unfinished_work(&self.id).await? } else { None };
        let work = match rest {
            Some(planned) => operator.finish_work(planned).await?,
            None => operator.ops.work_details(&self.id).await?,
        };
        if operator.out.json { output::json(&work) } else { print(&work) }
    }
}

pub async fn migrate(operator: &Operator) -> Result<()> {
    let work = operator.finish_work(operator.ops.plan_migration()).await?;
    operator
        .out
        .done(&work, &format!("The lists and the counts are complete, for {}.", count(work.rooms, "room")))
}

/// Prints the result of a change of all rooms, and fails if any refused it.
pub fn report_change(operator: &Operator, work: &WorkDetails) -> Result<()> {
    operator.out.done(work, &format!("Changed {}.", count(work.rooms - work.refused, "room")))?;
    work.refusals.iter().for_each(|refusal| output::note(&format!("{}: {}", refusal.room, refusal.reason)));
    ensure!(work.refused == 0, "{} refused the change", count(work.refused, "room"));
    Ok(())
}

fn print(work: &WorkDetails) -> Result<()> {
    let above_zero = |number: usize| (number > 0).then(|| number.to_string());
    let queued = if work.kind == "dry-run" { "Would be queued" } else { "Queued" };
    let facts = [
        ("Id", Some(work.id.to_string())),
        ("Kind", Some(work.kind.clone())),
        ("Room", Some(work.room.as_ref().map_or("(all)".to_owned(), ToString::to_string))),
        ("State", Some(if work.finished { "finished" } else { "not finished" }.to_owned())),
        ("As of", Some(work.updated_at.clone())),
        ("Rooms", above_zero(work.rooms)),
        ("Looked at", Some(work.looked_at.to_string())),
        (queued, above_zero(work.queued)),
        ("Rooms that refused", above_zero(work.refused)),
    ];
    let refusals = work
        .refusals
        .iter()
        .map(|refusal| ("Refused", Some(format!("{}: {}", refusal.room, refusal.reason))));
    output::facts(facts.into_iter().chain(refusals))
}

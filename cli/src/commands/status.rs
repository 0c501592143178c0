//! `postroom status`

use anyhow::Result;
use clap::Args;
use postroom_core::member_state::State;
use postroom_ops::prometheus::Metrics;
use postroom_ops::status::{DeadLetters, RoomStatus, Status};
use postroom_store::QueueDepth;

use crate::hints;
use crate::operator::Operator;
use crate::output::{self, count, say};

/// With more rooms than this, only those that need attention are shown.
const ALL_SHOWN_UP_TO: usize = 20;

#[derive(Debug, Args)]
pub struct StatusArgs {
    /// Print it in Prometheus's format
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,
}

impl StatusArgs {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let status = operator.ops.full_status(operator.failed_batches.as_ref()).await?;
        match (self.prometheus, operator.out.json) {
            (true, _) => Metrics(&status).to_string().lines().try_for_each(say),
            (false, true) => output::json(&status),
            (false, false) => print(&status),
        }
    }
}

fn print(Status { queues, dead_letters, rooms, .. }: &Status) -> Result<()> {
    let row = |name: &str, depth: QueueDepth| {
        vec![
            name.to_owned(),
            depth.waiting.to_string(),
            depth.in_flight.to_string(),
            depth.delayed.to_string(),
        ]
    };
    let headings = ["QUEUE", "WAITING", "IN FLIGHT", "DELAYED"].map(str::to_owned).to_vec();
    output::columns([headings, row("jobs", queues.jobs), row("relief", queues.relief)])?;
    say("")?;
    let DeadLetters { jobs, records, batches } = *dead_letters;
    match (jobs, records, batches.unwrap_or(0)) {
        (0, 0, 0) => say("Dead letters: none.")?,
        (jobs, records, batches) => say(&format!(
            "Dead letters: jobs {jobs}, stream records {records}, stream batches {batches}. `postroom redrive` puts them back to work."
        ))?,
    }
    let is_shown = |room: &&RoomStatus| rooms.len() <= ALL_SHOWN_UP_TO || !room.is_well();
    let (shown, quiet): (Vec<_>, Vec<_>) = rooms.iter().partition(is_shown);
    if !quiet.is_empty() {
        let members = quiet.iter().map(|room| room.members as usize).sum();
        say("")?;
        say(&format!("All is well in {}, with {}.", count(quiet.len(), "room"), count(members, "member")))?;
    }
    for RoomStatus { room, external_id, members, paused, members_not_active: troubled, unfinished, .. } in
        shown
    {
        let number_in = |state: State| troubled.iter().filter(|member| member.state == state).count();
        let usual: &[State] =
            if *paused { &[] } else { &[State::Failing, State::Held, State::Behind, State::Paused] };
        let rare = [State::Disabled, State::Removed].into_iter().filter(|state| number_in(*state) > 0);
        let states = usual.iter().copied().chain(rare).map(|state| format!("{} {state}", number_in(state)));
        let states =
            Vec::from_iter(states.chain(paused.then(|| "and the room is paused".to_owned()))).join(", ");

        let name = external_id.as_ref().map_or(room.to_string(), |id| format!("{room} ({id})"));
        let waiting = count(troubled.iter().map(|member| member.waiting).sum(), "post");
        let over = if troubled.iter().any(|member| member.more_are_waiting) { "over " } else { "" };
        say("")?;
        say(&format!(
            "{name}: {}, {states}; {over}{waiting} in backlogs.",
            count(*members as usize, "member")
        ))?;
        for task in unfinished {
            say(&format!("Unfinished: {}.", hints::for_unfinished(room, task)))?;
        }
        if !troubled.is_empty() {
            output::table(troubled)?;
        }
    }
    Ok(())
}

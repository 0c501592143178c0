//! `postroom status`

use anyhow::Result;
use postroom_ops::status::{DeadLetters, RoomStatus, Status};
use postroom_store::QueueDepth;

use crate::hints;
use crate::operator::Operator;
use crate::output::{self, ProgressBars, count, say};

pub async fn run(operator: &Operator) -> Result<()> {
    let status = operator.ops.status(operator.failed_batches.as_ref(), &ProgressBars::default()).await?;
    if operator.out.json { output::json(&status) } else { print(&status) }
}

fn print(Status { queues, dead_letters, rooms }: &Status) -> Result<()> {
    let row = |name: &str, depth: QueueDepth| {
        vec![
            name.to_owned(),
            depth.waiting.to_string(),
            depth.in_flight.to_string(),
            depth.delayed.to_string(),
        ]
    };
    let headings = ["QUEUE", "WAITING", "IN FLIGHT", "DELAYED"].map(str::to_owned).to_vec();
    output::columns([headings, row("jobs", queues.jobs), row("retries", queues.retries)])?;
    say("")?;
    match *dead_letters {
        DeadLetters { jobs: 0, records: 0, batches: 0 } => say("Dead letters: none.")?,
        DeadLetters { jobs, records, batches } => say(&format!(
            "Dead letters: jobs {jobs}, stream records {records}, stream batches {batches}. `postroom redrive` puts them back to work."
        ))?,
    }
    for RoomStatus { room, members, members_with_failures: failing, unfinished } in rooms {
        say("")?;
        say(&format!("{room}: {}, {} with failures.", count(*members as usize, "member"), failing.len()))?;
        for task in unfinished {
            say(&format!("Unfinished: {}.", hints::for_unfinished(room, task)))?;
        }
        if !failing.is_empty() {
            output::table(failing)?;
        }
    }
    Ok(())
}

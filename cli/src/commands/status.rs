//! `postroom status`

use anyhow::Result;
use postroom_core::delivery::job::Lane;
use postroom_core::ids::RoomName;
use postroom_store::QueueDepth;
use serde::Serialize;

use super::members::MemberRow;
use crate::operator::Operator;
use crate::output::{self, count, say};

#[derive(Serialize)]
struct Status {
    queues: Queues,
    dead_letters: DeadLetters,
    rooms: Vec<RoomStatus>,
}

#[derive(Serialize)]
struct Queues {
    jobs: QueueDepth,
    retries: QueueDepth,
}

#[derive(Serialize)]
struct DeadLetters {
    jobs: u64,
    records: u64,
    batches: u64,
}

#[derive(Serialize)]
struct RoomStatus {
    room: RoomName,
    members: u64,
    members_with_failures: Vec<MemberRow>,
}

pub async fn run(operator: &Operator) -> Result<()> {
    let mut status = Status {
        queues: Queues {
            jobs: operator.queues.lane(Lane::First).depth().await?,
            retries: operator.queues.lane(Lane::Retry).depth().await?,
        },
        dead_letters: DeadLetters {
            jobs: operator.dead_jobs.depth().await?.total(),
            records: operator.dead_records.depth().await?.total(),
            batches: operator.failed_batches.list().await?.len() as u64,
        },
        rooms: Vec::new(),
    };
    for room in operator.table.rooms().await? {
        let failing = operator.members(&room.name, |member| member.consecutive_perm_failures > 0).await?;
        status.rooms.push(RoomStatus {
            members: operator.table.member_count(&room.name).await?,
            members_with_failures: failing.into_iter().map(MemberRow::from).collect(),
            room: room.name,
        });
    }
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
    for RoomStatus { room, members, members_with_failures: failing } in rooms {
        say("")?;
        say(&format!("{room}: {}, {} with failures.", count(*members as usize, "member"), failing.len()))?;
        if !failing.is_empty() {
            output::table(failing)?;
        }
    }
    Ok(())
}

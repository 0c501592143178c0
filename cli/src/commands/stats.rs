//! `postroom stats`

use anyhow::Result;
use clap::Args;
use postroom_core::time::Timestamp;
use postroom_ops::history::counts::{Numbers, Stats};

use crate::args::{RoomArg, past_time};
use crate::operator::Operator;
use crate::output;

#[derive(Debug, Args)]
pub struct StatsArgs {
    room: RoomArg,
    /// Only this webhook member: its id, external id or URL
    member: Option<String>,
    /// A time, a date, or how long ago, such as 24h [default and most: 30d]
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    since: Option<Timestamp>,
}

impl StatsArgs {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let room = operator.room(&self.room).await?;
        let member = match &self.member {
            Some(typed) => Some(operator.ops.find_member(&room, typed).await?),
            None => None,
        };
        let stats = operator.ops.stats(&room, member.as_ref(), self.since).await?;
        if operator.out.json { output::json(&stats) } else { print(stats) }
    }
}

fn print(Stats { since, total, hours }: Stats) -> Result<()> {
    let row = |label: String, Numbers { delivered, failed, waiting }| {
        vec![label, delivered.to_string(), failed.to_string(), waiting.to_string()]
    };
    let headings = ["HOUR", "DELIVERED", "FAILED", "WAITING"].map(str::to_owned).to_vec();
    let hours = hours.into_iter().map(|hour| row(hour.hour, hour.numbers));
    output::columns([headings].into_iter().chain(hours).chain([row(format!("since {since}"), total)]))
}

//! `postroom export`

use std::io::Write;
use std::pin::pin;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use postroom_ops::transfer::{ExportCursor, Secrets};
use postroom_ops::{Config, Ops};

use crate::args::RoomArg;
use crate::operator::Operator;
use crate::output::{count, progress, safe_json};

#[derive(Debug, Args)]
pub struct Export {
    room: RoomArg,
    /// Also write webhook members' secrets and their own headers, in the clear
    #[arg(long)]
    with_secrets: bool,
    /// Read this table, which is a restored copy of the stack's own
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Write only the rest of an export that was stopped
    #[arg(long, value_name = "WORD")]
    from: Option<ExportCursor>,
}

impl Export {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let secrets = if self.with_secrets { Secrets::Included } else { Secrets::LeftOut };
        let table = self.table.unwrap_or_else(|| operator.config.table.clone());
        let ops = Ops::new(&Config { table, ..operator.config.clone() }, &operator.aws);
        let (room, bar) = (ops.room(operator.room_name(&self.room)?).await?, progress("Exporting", None));
        // One wait for all the steps, so that a Ctrl-C while a page is being written is not lost.
        let (mut rest, mut interrupt) = (Some(self.from.unwrap_or_default()), pin!(tokio::signal::ctrl_c()));
        while let Some(cursor) = rest {
            let step = tokio::select! {
                biased;
                _ = &mut interrupt => Err(anyhow!("interrupted")),
                step = ops.export_step(&room, cursor.clone(), secrets) => step.map_err(Into::into),
            };
            let lines;
            (lines, rest) = step.with_context(|| format!("the export is not finished; to append the rest, run it again with `--from {cursor}` and >>"))?;
            let mut out = std::io::stdout().lock();
            for line in &lines {
                writeln!(out, "{}", safe_json(&serde_json::to_string(line)?))?;
            }
            bar.inc(lines.len() as u64);
        }
        let left_out = ops.left_out_of_export();
        ensure!(
            left_out == 0,
            "the export lacks {} that cannot be read; a newer postroom may read them",
            count(left_out, "item")
        );
        Ok(())
    }
}

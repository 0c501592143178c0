//! `postroom export` and `backup`

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::pin::pin;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use postroom_ops::transfer::{ExportCursor, Line, Secrets};
use postroom_ops::{Config, Ops};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::args::RoomArg;
use crate::operator::{Operator, interruptible};
use crate::output::{count, progress, safe_json};

#[derive(Debug, Args)]
pub struct Export {
    room: RoomArg,
    /// Also write webhook members' secrets and their own headers, in the clear
    #[arg(long)]
    with_secrets: bool,
    #[command(flatten)]
    source: Source,
    /// Write only the rest of an export that was stopped
    #[arg(long, value_name = "WORD")]
    from: Option<ExportCursor>,
}

#[derive(Debug, Args)]
pub struct Backup {
    /// The file, which only you can read and which is replaced only by a whole backup; or - for standard output
    file: PathBuf,
    #[command(flatten)]
    source: Source,
}

#[derive(Debug, Args)]
struct Source {
    /// Read this table, which is a restored copy of the stack's own
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
}

impl Source {
    fn open(self, operator: &Operator) -> Ops {
        let table = self.table.unwrap_or_else(|| operator.config.table.clone());
        Ops::new(&Config { table, ..operator.config.clone() }, &operator.aws)
    }
}

impl Export {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let secrets = if self.with_secrets { Secrets::Included } else { Secrets::LeftOut };
        let ops = self.source.open(operator);
        let room = ops.find_room(operator.room_name(&self.room)?).await?;
        if self.with_secrets {
            keep_output_private()?;
        }

        let bar = progress("Exporting", None);
        // One wait for all the steps, so that a Ctrl-C while a page is being written is not lost.
        let mut interrupt = pin!(tokio::signal::ctrl_c());
        let mut rest = Some(self.from.unwrap_or_default());
        while let Some(cursor) = rest {
            let step = tokio::select! {
                biased;
                _ = &mut interrupt => Err(anyhow!("interrupted")),
                step = ops.export_step(&room, cursor.clone(), secrets) => step.map_err(Into::into),
            };
            let lines;
            (lines, rest) = step.with_context(|| format!("the export is not finished; to append the rest, run it again with `--from {cursor}` and >>"))?;
            write_lines(&mut io::stdout().lock(), &lines)?;
            bar.inc(lines.len() as u64);
        }
        require_nothing_left_out(&ops)
    }
}

impl Backup {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let ops = self.source.open(operator);
        if self.file == Path::new("-") {
            keep_output_private()?;
            return interruptible(write_backup(&ops, &mut io::stdout())).await.map(drop);
        }

        let name = self.file.display();
        let rooms = replace(&self.file, async |file| interruptible(write_backup(&ops, file)).await)
            .await
            .with_context(|| format!("no backup was made, and {name} is as it was"))?;
        let sentence =
            format!("Backed up {} to {name}. It holds secrets in the clear.", count(rooms, "room"));
        operator.out.done(&json!({"file": name.to_string(), "rooms": rooms}), &sentence)
    }
}

/// Returns the number of rooms.
async fn write_backup(ops: &Ops, out: &mut impl Write) -> Result<usize> {
    let (first_lines, rooms) = ops.start_backup().await?;
    write_lines(out, &first_lines)?;
    let bar = progress("Backing up rooms", Some(rooms.len() as u64));
    for room in &rooms {
        let mut rest = Some(ExportCursor::default());
        while let Some(cursor) = rest {
            let lines;
            (lines, rest) = ops.export_step(room, cursor, Secrets::Included).await?;
            write_lines(out, &lines)?;
        }
        bar.inc(1);
    }
    require_nothing_left_out(ops)?;
    write_lines(out, &[Line::StackEnd])?;
    Ok(rooms.len())
}

/// Writes a file beside `path` that only its owner can read, and gives it that name once it is whole and on the disk.
async fn replace<T>(path: &Path, write: impl AsyncFnOnce(&mut BufWriter<&File>) -> Result<T>) -> Result<T> {
    // A link stays, and what it leads to is replaced.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    ensure!(path.is_file() || !path.exists(), "give the name of a file");
    let folder = path.parent().context("give the name of a file")?;
    let partial = NamedTempFile::with_prefix_in(".postroom-backup-", folder)?;

    let mut buffered = BufWriter::new(partial.as_file());
    let written = write(&mut buffered).await?;
    buffered.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
    partial.persist(&path)?;
    Ok(written)
}

/// A shell's `>` makes a file that everyone can read.
fn keep_output_private() -> Result<()> {
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if output.metadata()?.is_file() {
        output
            .set_permissions(Permissions::from_mode(0o600))
            .context("cannot make the output file private")?;
    }
    Ok(())
}

fn write_lines(out: &mut impl Write, lines: &[Line]) -> Result<()> {
    for line in lines {
        writeln!(out, "{}", safe_json(&serde_json::to_string(line)?))?;
    }
    Ok(())
}

fn require_nothing_left_out(ops: &Ops) -> Result<()> {
    let left_out = ops.left_out_of_export();
    ensure!(
        left_out == 0,
        "the export lacks {} that cannot be read; the lines above name what is damaged",
        count(left_out, "item")
    );
    Ok(())
}

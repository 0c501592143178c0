//! `postroom import`

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use postroom_core::ids::RoomName;
use postroom_ops::Ops;
use postroom_ops::transfer::{Entry, Imported};
use serde::Serialize;

use crate::hints::RUN_IT_AGAIN;
use crate::operator::{Operator, interruptible};
use crate::output::{count, note, progress};

#[derive(Debug, Args)]
pub struct Import {
    /// What `postroom export` wrote, or - for standard input
    file: PathBuf,
    /// The name that the room gets here [default: the one that it had]
    #[arg(long = "as", value_name = "ROOM")]
    name: Option<RoomName>,
}

#[derive(Serialize)]
struct Done {
    room: RoomName,
    #[serde(flatten)]
    imported: Imported,
}

impl Import {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let (ops, mut file) =
            (&operator.ops, self.open().with_context(|| format!("cannot read {}", self.file.display()))?);
        let (mut lines, mut room, mut has_ended) = (0, None, false);
        for entry in self.entries(&mut file, ops)? {
            match entry.context("nothing was imported")? {
                Entry::Room(found) => {
                    ensure!(room.replace(found).is_none(), "the file has two rooms; nothing was imported")
                }
                entry => has_ended = matches!(entry, Entry::End),
            }
            lines += 1;
        }
        let Some(wanted) = room.filter(|_| has_ended) else {
            bail!("the file has been cut short, since it lacks its last line; nothing was imported")
        };

        let (room, bar, mut imported) =
            (ops.import_room(&wanted).await?, progress("Importing", Some(lines)), Imported::default());
        let import = async {
            for entry in self.entries(&mut file, ops)? {
                ops.import_entry(&room, entry?, &mut imported).await?;
                bar.inc(1);
            }
            anyhow::Ok(())
        };
        interruptible(import).await.context(RUN_IT_AGAIN)?;
        drop(bar);
        for task in ops.room(&room.name).await?.unfinished_tasks() {
            operator.finish(&room.name, &task).await?;
        }

        if wanted.wants_notices() && room.notices.is_none() {
            note(
                "The room for its notices is not in this stack, so they are off. `rooms update --notices` sets them.",
            );
        }
        if imported.posts_too_old > 0 {
            note(&format!(
                "Left out: {} older than the room's --keep.",
                count(imported.posts_too_old, "post")
            ));
        }
        if imported.bans_of_members > 0 {
            note(&format!(
                "Left out: {} of someone who is a member now.",
                count(imported.bans_of_members, "ban")
            ));
        }
        if imported.new_secrets > 0 {
            let members = count(imported.new_secrets, "webhook member");
            note(&format!(
                "The file has no secrets, so {members} got a new one and no headers. `members secret` prints it."
            ));
        }
        let counts = [(imported.members, "member"), (imported.bans, "ban"), (imported.posts, "post")]
            .map(|(number, noun)| count(number, noun));
        operator.out.done(
            &Done { room: room.name.clone(), imported },
            &format!("Imported {}: {}.", room.name, counts.join(", ")),
        )
    }

    /// It is read twice, so a pipe is copied first.
    fn open(&self) -> std::io::Result<File> {
        let mut copy = match self.file.to_str() {
            Some("-") => None,
            _ if self.file.is_file() => return File::open(&self.file),
            _ => Some(File::open(&self.file)?),
        };
        let mut file = tempfile::tempfile()?;
        match &mut copy {
            Some(pipe) => std::io::copy(pipe, &mut file)?,
            None => std::io::copy(&mut std::io::stdin(), &mut file)?,
        };
        Ok(file)
    }

    fn entries<'a>(
        &'a self,
        file: &'a mut File,
        ops: &'a Ops,
    ) -> Result<impl Iterator<Item = Result<Entry>> + 'a> {
        file.rewind()?;
        let mut name = None;
        let lines = BufReader::new(file)
            .lines()
            .zip(1..)
            .filter(|(line, _)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
        Ok(lines.map(move |(line, number): (_, u64)| {
            let read = || anyhow::Ok(ops.read_line(line?.trim_start_matches('\u{feff}'), name.as_ref())?);
            let mut entry = read().with_context(|| format!("line {number} of {}", self.file.display()))?;
            if let Entry::Room(room) = &mut entry {
                room.name = self.name.clone().unwrap_or(room.name.clone());
                name = Some(room.name.clone());
            }
            Ok(entry)
        }))
    }
}

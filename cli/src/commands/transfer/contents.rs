//! The first reading of a file, which checks all of it and stores nothing.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use postroom_core::ids::RoomName;
use postroom_core::token::Token;
use postroom_ops::Ops;
use postroom_ops::transfer::{Entry, ImportedRoom};

use super::file::ExportFile;

#[derive(Default)]
pub struct Contents {
    /// Only a backup has one.
    pub stack_id: Option<String>,
    pub tokens: Vec<Token>,
    /// The catalogue's types, and the portal's settings.
    pub of_stack: Vec<Entry>,
    pub rooms: Vec<ImportedRoom>,
    /// The webhook members that are new here, and whose secret the file does not have.
    pub without_secret: usize,
    pub lines: u64,
}

impl Contents {
    pub async fn of(file: &mut ExportFile<'_>, ops: &Ops) -> Result<Self> {
        let mut contents = Self::default();
        let mut names = BTreeSet::new();
        let mut open_room: Option<RoomName> = None;
        let mut has_ended = false;
        while let Some(entry) = file.next_entry()? {
            let is_backup = contents.stack_id.is_some();
            match (entry, &open_room) {
                (Entry::Stack { id }, None) if contents.lines == 0 => contents.stack_id = Some(id),
                (Entry::Token(token), None) if is_backup && !has_ended => contents.tokens.push(token),
                (entry @ (Entry::EventType(_) | Entry::Portal(_)), None) if is_backup && !has_ended => {
                    contents.of_stack.push(entry);
                }
                (Entry::Room(_), _) if !is_backup && !names.is_empty() => bail!("the file has two rooms"),
                (Entry::Room(room), None) if !has_ended && names.insert(room.name.clone()) => {
                    open_room = Some(room.name.clone());
                    contents.rooms.push(room);
                }
                (
                    entry @ (Entry::Ban(_) | Entry::Member(_) | Entry::Post(_) | Entry::Waiting(_)),
                    Some(room),
                ) => {
                    contents.without_secret += usize::from(ops.needs_new_secret(room, &entry).await?);
                }
                (Entry::End, Some(_)) => {
                    open_room = None;
                    has_ended = !is_backup;
                }
                (Entry::StackEnd, None) if is_backup => has_ended = true,
                _ => bail!("line {} is out of place", file.line_number),
            }
            contents.lines += 1;
        }
        ensure!(has_ended, "the file has been cut short, since it lacks its last line");
        Ok(contents)
    }
}

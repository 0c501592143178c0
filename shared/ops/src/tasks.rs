//! Long operations, one bounded step at a time. A step reads the room's marker, does the next piece
//! of work and moves the marker on. It may be stopped, repeated, or run beside another.

use postroom_core::ban::Domain;
use postroom_core::ids::RoomName;
use postroom_core::room::Room;
use postroom_core::task::{Cursor, KeepChange, ROOM_CHANGE_DELAY, SweepProgress, Task};
use postroom_store::Page;

use crate::error::{Error, Result};
use crate::ops::Ops;
use crate::progress::Progress;

/// A step of a sweep looks at this many members, and stops early once it has removed the second number.
const SWEEP_PAGE: usize = 2_000;
const SWEEP_REMOVALS: usize = 50;

/// Each ten of these may be a request to the queue, and all are made at once.
const RESUME_PAGE: usize = 500;

/// What some steps did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TaskProgress {
    pub looked_at: usize,
    pub members_removed: usize,
}

impl Ops {
    /// Takes steps until the room no longer has the task's marker.
    pub async fn finish_task(
        &self,
        room: &RoomName,
        task: &Task,
        progress: &dyn Progress,
    ) -> Result<TaskProgress> {
        match task {
            Task::Keep { .. } => progress.start("Updating stored posts", None),
            Task::Index => progress.start("Indexing posts", None),
            Task::Delete => progress.start("Deleting items", None),
            Task::Resume => progress.start("Resuming members", Some(self.table.member_count(room).await?)),
            Task::Sweep { .. } | Task::RemoveStrangers => {
                progress.start("Sweeping members", Some(self.table.member_count(room).await?))
            }
        }
        let mut total = TaskProgress::default();
        while let Some(done) = self.step(room, task).await? {
            progress.advance(done.looked_at);
            total.looked_at += done.looked_at;
            total.members_removed += done.members_removed;
        }
        Ok(total)
    }

    /// `None` if there was nothing left to do. If another change of `keep` has taken the place of
    /// `task`, the step is one of that change.
    pub async fn step(&self, room: &RoomName, task: &Task) -> Result<Option<TaskProgress>> {
        let room = match self.table.room_even_if_deleted(room).await? {
            Some(room) if room.deleted_at.is_none() || *task == Task::Delete => room,
            None if *task == Task::Delete => return Ok(None),
            _ => return Err(Error::NoSuchRoom(room.clone())),
        };
        match task {
            Task::Delete => self.delete_step(&room).await,
            Task::Index if room.is_indexed() => Ok(None),
            Task::Index => self.index_step(&room).await.map(Some),
            Task::Keep { .. } => match &room.keep_change {
                Some(change) => self.keep_step(&room, change).await.map(Some),
                None => Ok(None),
            },
            Task::Resume => match &room.resuming {
                Some(progress) => self.resume_step(&room.name, progress).await.map(Some),
                None => Ok(None),
            },
            Task::RemoveStrangers => match &room.removing_strangers {
                Some(cursor) => self.strangers_step(&room, cursor).await.map(Some),
                None => Ok(None),
            },
            Task::Sweep { host } => match room.sweep_of(host) {
                Some(progress) => self.sweep_step(&room.name, host, &progress).await.map(Some),
                None => Ok(None),
            },
        }
    }

    async fn delete_step(&self, room: &Room) -> Result<Option<TaskProgress>> {
        let Some(deleted_at) = room.deleted_at else { return Ok(None) };
        self.platform()
            .clock
            .sleep((deleted_at + ROOM_CHANGE_DELAY).since(self.now()).min(ROOM_CHANGE_DELAY))
            .await;
        Ok(Some(TaskProgress { looked_at: self.table.delete_some_of(room).await?, members_removed: 0 }))
    }

    async fn keep_step(&self, room: &Room, change: &KeepChange) -> Result<TaskProgress> {
        if change.after.is_none() {
            self.platform().clock.sleep(ROOM_CHANGE_DELAY).await;
        }
        let Some(Page { items: posts, next }) = self.table.apply_keep(room, change).await? else {
            return Ok(TaskProgress::default());
        };
        let move_on = |room: &mut Room| {
            if room.keep_change.as_ref() == Some(change) {
                room.keep_change =
                    next.is_some().then(|| KeepChange { after: next.clone(), ..change.clone() });
            }
            Ok(())
        };
        self.change_room(&room.name, move_on).await?;
        Ok(TaskProgress { looked_at: posts.len(), members_removed: 0 })
    }

    async fn resume_step(&self, room: &RoomName, progress: &Cursor) -> Result<TaskProgress> {
        let (members, next) = self.table.members_after(room, progress.after.clone(), RESUME_PAGE).await?;
        self.start_catching_up(room, &members.readable).await?;
        let move_on = |room: &mut Room| {
            progress.move_on(&mut room.resuming, next.as_ref());
            Ok(())
        };
        self.change_room(room, move_on).await?;
        Ok(TaskProgress { looked_at: members.readable.len(), members_removed: 0 })
    }

    async fn strangers_step(&self, room: &Room, cursor: &Cursor) -> Result<TaskProgress> {
        if cursor.after.is_none() {
            self.platform().clock.sleep(ROOM_CHANGE_DELAY).await;
        }
        let (members, mut next) =
            self.table.members_after(&room.name, cursor.after.clone(), SWEEP_PAGE).await?;
        let mut done = TaskProgress::default();
        for member in &members.readable {
            done.looked_at += 1;
            if room.shuts_out(member) && self.table.remove_stranger(&room.name, member).await? {
                done.members_removed += 1;
            }
            if done.members_removed == SWEEP_REMOVALS {
                next = Some(member.key.to_string());
                break;
            }
        }
        let move_on = |room: &mut Room| {
            cursor.move_on(&mut room.removing_strangers, next.as_ref());
            Ok(())
        };
        self.change_room(&room.name, move_on).await?;
        Ok(done)
    }

    /// The removals on record are swept too, or an unban would make them restorable again.
    async fn sweep_step(
        &self,
        room: &RoomName,
        domain: &Domain,
        progress: &SweepProgress,
    ) -> Result<TaskProgress> {
        let Page { items: mut keys, mut next } = if progress.members_done {
            self.table.removal_keys_after(room, progress.after.clone(), SWEEP_PAGE).await?
        } else {
            let (members, next) = self.table.members_after(room, progress.after.clone(), SWEEP_PAGE).await?;
            Page { items: members.keys().cloned().collect(), next }
        };
        keys.sort();
        let (mut done, mut evictions) = (TaskProgress::default(), 0);
        for key in &keys {
            done.looked_at += usize::from(!progress.members_done);
            if let Some(url) = key.posta_url().filter(|url| domain.covers(url)) {
                done.members_removed += usize::from(self.table.evict_banned(room, url, domain).await?);
                evictions += 1;
            }
            if evictions == SWEEP_REMOVALS {
                next = Some(key.to_string());
                break;
            }
        }
        let rest = match next {
            Some(_) => Some(SweepProgress { after: next, ..progress.clone() }),
            None if progress.members_done => None,
            None => Some(SweepProgress { members_done: true, after: None, ..progress.clone() }),
        };
        let move_on = |room: &mut Room| {
            if room.sweep_of(domain).as_ref() == Some(progress) {
                room.set_sweep(domain, rest.clone());
            }
            Ok(())
        };
        self.change_room(room, move_on).await?;
        Ok(done)
    }
}

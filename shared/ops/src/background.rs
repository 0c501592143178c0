//! Work that may outlast a request. What is left of it is stored, comes back through the stream,
//! and goes on a step at a time.

use postroom_core::ids::RoomName;
use postroom_core::time::Timestamp;
use postroom_core::work::{RoomWork, Work};
use postroom_store::Image;

use crate::error::{Error, Result};
use crate::ops::Ops;

impl Ops {
    /// Starts steps until `until`, and leaves the rest to the background. Says whether it is finished.
    pub async fn start_work(&self, room: &RoomName, work: Work, until: Timestamp) -> Result<bool> {
        let rest = self.work_until(room, work, until).await?;
        self.hand_over(room, rest).await
    }

    /// Says whether there was nothing to hand over.
    pub async fn hand_over(&self, room: &RoomName, rest: Option<Work>) -> Result<bool> {
        let Some(work) = rest else { return Ok(true) };
        self.table.put_work(&RoomWork { room: room.clone(), work }).await?;
        Ok(false)
    }

    /// Goes on with the work that came through the stream, if it is still to be done.
    pub async fn continue_work(&self, image: &Image, until: Timestamp) -> Result<()> {
        let Some(stored) = self.table.pending_work(image).await? else { return Ok(()) };
        let RoomWork { room, work } = stored.work.clone();
        let rest = self.work_until(&room, work, until).await?.map(|work| RoomWork { room, work });
        Ok(self.table.finish_work(stored, rest.as_ref()).await?)
    }

    /// Takes at least one step.
    async fn work_until(&self, room: &RoomName, mut work: Work, until: Timestamp) -> Result<Option<Work>> {
        loop {
            match self.work_step(room, work).await {
                Ok(Some(rest)) if self.now() < until => work = rest,
                // What it was for has gone.
                Err(Error::NoSuchRoom(_) | Error::NotAMember { .. } | Error::NoSuchPost { .. }) => {
                    return Ok(None);
                }
                rest => return rest,
            }
        }
    }

    async fn work_step(&self, name: &RoomName, work: Work) -> Result<Option<Work>> {
        Ok(match work {
            Work::Tasks => {
                let room = self.table.room_even_if_deleted(name).await?;
                let Some(task) = room.and_then(|room| room.unfinished_tasks().pop()) else { return Ok(None) };
                self.step(name, &task).await?;
                Some(Work::Tasks)
            }
            Work::Resend(resend) => {
                self.resend_step(&self.room(name).await?, &resend).await?.rest.map(Work::Resend)
            }
            Work::Replay(replay) => {
                let post = self.post(&self.room(name).await?, &replay.post.id).await?;
                self.replay_step(&post, &replay).await?.1.map(Work::Replay)
            }
            Work::DeleteRecords(post) => {
                self.table.delete_records(name, &post).await?.then_some(Work::DeleteRecords(post))
            }
        })
    }
}

//! Sending one member a run of posts again. They go through its backlog, so they arrive oldest first.

use futures::{StreamExt, TryStreamExt, stream};
use postroom_core::delivery::backlog::Waiting;
use postroom_core::delivery::job::Marks;
use postroom_core::format::Kind;
use postroom_core::member::Member;
use postroom_core::post::Post;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use serde::Serialize;

use crate::error::Result;
use crate::ops::Ops;
use crate::progress::Progress;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Which {
    All,
    /// Those that no record shows as delivered to the member.
    Missed,
}

#[derive(Debug, Serialize)]
pub struct Resent {
    pub url: ParticipantUrl,
    pub queued: usize,
}

impl Ops {
    /// Queues the texts from `since` on, but for the member's own.
    pub async fn resend(
        &self,
        room: &Room,
        url: &ParticipantUrl,
        since: Timestamp,
        which: Which,
        progress: &dyn Progress,
    ) -> Result<Resent> {
        self.table.require_format(Kind::Job, 2)?;
        let member = self.member(room, url).await?;
        let marks = Marks { replayed_at: Some(self.now()), ..Marks::default() };
        let (mut pages, mut queued) = (self.table.texts_since(&room.name, since), 0);
        progress.start("Queueing posts", None);
        while let Some(posts) = pages.try_next().await? {
            let added = stream::iter(&posts)
                .map(|post| self.add_to_backlog(&member, post, marks, which))
                .buffered(16);
            let added = added.try_fold(0, async |count, is_added| Ok(count + usize::from(is_added))).await?;
            if added > 0 {
                // After each page, so that what is in the backlog goes out even if we are stopped.
                let held = self.change_health(room, url, |health, now| _ = health.start_hold(now)).await?;
                self.start_catching_up(&room.name, [&held]).await?;
            }
            queued += added;
            progress.advance(posts.len());
        }
        Ok(Resent { url: url.clone(), queued })
    }

    async fn add_to_backlog(&self, member: &Member, post: &Post, marks: Marks, which: Which) -> Result<bool> {
        let (is_own, post) = (post.sender == member.url, post.reference());
        let has_it = async || {
            let records = self.table.records_naming(&post, &member.url).await?;
            Result::Ok(records.iter().any(|record| record.delivered.contains(&member.url)))
        };
        if is_own || (which == Which::Missed && has_it().await?) {
            return Ok(false);
        }
        let entry = Waiting { post, attempt: 1, marks, stamp: self.platform().random.token() };
        self.table.backlog(&entry.post.room, &member.membership).put(&entry).await?;
        Ok(true)
    }
}

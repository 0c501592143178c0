//! Publishing, hiding and deleting posts.

use futures::stream::TryStreamExt;
use postroom_core::ids::PostId;
use postroom_core::post::Post;
use postroom_core::publication::Publication;
use postroom_core::room::Room;
use postroom_core::url::ParticipantUrl;
use postroom_core::work::Work;
use postroom_store::Published;
use serde::Serialize;

use super::find::PostFilter;
use crate::background::Planned;
use crate::error::{Error, Result};
use crate::ops::Ops;
use crate::progress::Progress;

#[derive(Debug, Serialize)]
pub struct Visibility {
    pub id: PostId,
    pub hidden: bool,
}

impl Ops {
    /// As ingest does it, but on an operator's authority instead of a token's.
    pub async fn publish(&self, room: &Room, publication: Publication) -> Result<PostId> {
        match self.table.publish(room, publication).await? {
            Published::Stored(post) => Ok(post.id),
            Published::Repeated(post) => Ok(post),
            Published::KeyReused => Err(Error::KeyReused),
            Published::ExternalIdTaken => Err(Error::PostIdTaken),
        }
    }

    pub async fn set_hidden(&self, post: &Post, hidden: bool) -> Result<Visibility> {
        self.table.set_hidden(post, hidden).await?;
        Ok(Visibility { id: post.id.clone(), hidden })
    }

    /// Returns how many texts that changed. If it is cut short, it can be done again.
    pub async fn set_hidden_by(
        &self,
        room: &Room,
        sender: &ParticipantUrl,
        hidden: bool,
        progress: &dyn Progress,
    ) -> Result<usize> {
        let filter = PostFilter { sender: Some(sender.clone()), only_sent_on: true, ..PostFilter::default() };
        let (mut pages, mut changed) = (self.all_posts(room, &filter, progress), 0);
        while let Some(posts) = pages.try_next().await? {
            for post in posts.iter().filter(|post| post.hidden != hidden) {
                self.table.set_hidden(post, hidden).await?;
                changed += 1;
            }
        }
        Ok(changed)
    }

    /// It is then no longer sent on. The work of deleting its records is stored with that, since nothing else
    /// leads to them. It is also returned, for a caller that has time for it now.
    pub async fn delete_post(&self, post: &Post) -> Result<Planned> {
        let planned = self.plan(Some(&post.room), Work::DeleteRecords(post.id.clone()));
        self.let_external_id_expire(post).await?;
        self.table.delete_post_with_work(&post.reference(), &planned.long).await?;
        Ok(planned)
    }

    async fn let_external_id_expire(&self, post: &Post) -> Result<()> {
        let Some(id) = &post.tags.external_id else { return Ok(()) };
        let Some(room) = self.table.room_even_if_deleted(&post.room).await? else { return Ok(()) };
        Ok(self
            .table
            .let_guard_expire(&room.name, &PostId::of_external_id(&room.name, room.created_at, id))
            .await?)
    }

    /// Returns how many there were. If it is cut short, it can be done again.
    pub async fn delete_posts_by(
        &self,
        room: &Room,
        sender: &ParticipantUrl,
        progress: &dyn Progress,
    ) -> Result<usize> {
        let filter = PostFilter { sender: Some(sender.clone()), ..PostFilter::default() };
        let (mut pages, mut deleted) = (self.all_posts(room, &filter, progress), 0);
        while let Some(posts) = pages.try_next().await? {
            for post in &posts {
                self.delete_post_and_records(post).await?;
            }
            deleted += posts.len();
        }
        Ok(deleted)
    }

    /// Its records go first, since only the post leads to them, and then those that were written meanwhile.
    pub async fn delete_post_and_records(&self, post: &Post) -> Result<()> {
        while self.table.delete_records(&post.room, &post.id).await? {}
        self.let_external_id_expire(post).await?;
        self.table.delete_post(&post.reference()).await?;
        while self.table.delete_records(&post.room, &post.id).await? {}
        Ok(())
    }
}

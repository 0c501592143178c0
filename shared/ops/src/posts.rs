//! Finding, listing and hiding posts.

use std::cmp::Reverse;

use postroom_core::ids::PostId;
use postroom_core::post::{Post, PostKind};
use postroom_core::room::Room;
use postroom_core::url::ParticipantUrl;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ops::Ops;

#[derive(Debug, Serialize)]
pub struct PostDetails {
    pub id: PostId,
    pub received_at: String,
    pub sender: ParticipantUrl,
    pub sender_name: Option<String>,
    pub text: Option<String>,
    pub hidden: bool,
}

impl From<Post> for PostDetails {
    fn from(post: Post) -> Self {
        Self {
            text: post.text(),
            received_at: post.received_at.to_string(),
            id: post.id,
            sender: post.sender,
            sender_name: post.sender_name,
            hidden: post.hidden,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct LatestPosts {
    /// Newest first.
    pub posts: Vec<PostDetails>,
    pub has_older: bool,
}

#[derive(Debug, Serialize)]
pub struct Visibility {
    pub id: PostId,
    pub hidden: bool,
}

impl Ops {
    pub async fn post(&self, room: &Room, id: &PostId) -> Result<Post> {
        let post = self.table.post(&room.name, id).await?;
        post.ok_or_else(|| Error::NoSuchPost { room: room.name.clone(), post: id.clone() })
    }

    pub async fn latest_posts(&self, room: &Room, limit: usize) -> Result<LatestPosts> {
        let mut posts = Vec::new();
        for kind in [PostKind::Text, PostKind::Other] {
            posts.extend(self.table.latest_posts(&room.name, kind, limit.saturating_add(1)).await?);
        }
        posts.sort_by_key(|post| Reverse(post.received_at));
        let has_older = posts.len() > limit;
        Ok(LatestPosts { posts: posts.into_iter().take(limit).map(PostDetails::from).collect(), has_older })
    }

    pub async fn set_hidden(&self, post: &Post, hidden: bool) -> Result<Visibility> {
        self.table.set_hidden(post, hidden).await?;
        Ok(Visibility { id: post.id.clone(), hidden })
    }
}

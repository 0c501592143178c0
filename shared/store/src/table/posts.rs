//! Stored posts and their duplicate guards.

use aws_sdk_dynamodb::types::AttributeValue;
use futures::TryStreamExt;
use postroom_core::format::{Kind, Versioned};
use postroom_core::ids::{PostId, RoomName};
use postroom_core::limits::HISTORY;
use postroom_core::post::{Post, PostKind, PostRef};
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::item::Item;
use super::read::{Pages, Query, SortKeys};
use super::write::{Condition, EXISTS};
use super::{Table, keys};
use crate::error::StoreError;

/// Says that `(sender, id)` was accepted, and where its post is.
#[derive(Serialize, Deserialize)]
struct Guard {
    received_at: Timestamp,
    /// Absent for a leave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<PostKind>,
}

impl Versioned for Guard {
    const KIND: Kind = Kind::Guard;
}

/// A guard lasts as long as its post, and at least as long as the post's job records.
pub(super) fn guard_expiry(room: &Room, received_at: Timestamp) -> Option<Timestamp> {
    room.expiry(received_at).map(|expiry| expiry.max(received_at + HISTORY))
}

impl Table {
    pub(super) fn guard_item(
        &self,
        room: &Room,
        post: &PostId,
        kind: Option<PostKind>,
        received_at: Timestamp,
    ) -> Result<Item, StoreError> {
        // A leave has no post for its guard to last as long as.
        let expiry =
            if kind.is_some() { guard_expiry(room, received_at) } else { Some(received_at + HISTORY) };
        self.encode(keys::guard(&room.name, post), &Guard { received_at, kind }, expiry)
    }

    pub(super) async fn has_guard(&self, room: &RoomName, post: &PostId) -> Result<bool, StoreError> {
        Ok(self.get_item(keys::guard(room, post)).await?.is_some())
    }

    pub async fn post(&self, room: &RoomName, id: &PostId) -> Result<Option<Post>, StoreError> {
        match self.get(keys::guard(room, id)).await? {
            Some(Guard { received_at, kind: Some(kind) }) => {
                self.get(keys::post(&PostRef { room: room.clone(), id: id.clone(), received_at }, kind)).await
            }
            _ => Ok(None),
        }
    }

    /// Newest first.
    pub fn posts(&self, room: &RoomName, kind: PostKind, per_page: usize) -> Pages<'_, Post> {
        let sort_keys = SortKeys::StartingWith(keys::post_prefix(kind));
        self.pages(Query {
            sort_keys,
            descending: true,
            limit: Some(per_page),
            ..Query::of(keys::posts(room))
        })
    }

    /// Up to `limit` posts of one kind, newest first.
    pub async fn latest_posts(
        &self,
        room: &RoomName,
        kind: PostKind,
        limit: usize,
    ) -> Result<Vec<Post>, StoreError> {
        let (mut posts, mut pages) = (Vec::new(), self.posts(room, kind, limit));
        while posts.len() < limit
            && let Some(page) = pages.try_next().await?
        {
            posts.extend(page);
        }
        posts.truncate(limit);
        Ok(posts)
    }

    /// The texts from `since` on, oldest first.
    pub fn texts_since(&self, room: &RoomName, since: Timestamp) -> Pages<'_, Post> {
        let prefix = keys::post_prefix(PostKind::Text);
        let sort_keys = SortKeys::Between(format!("{prefix}{:015}", since.millis()), format!("{prefix}~"));
        self.pages(Query { sort_keys, limit: Some(100), ..Query::of(keys::posts(room)) })
    }

    /// The posts of one kind that came in one millisecond.
    pub async fn posts_at(
        &self,
        room: &RoomName,
        kind: PostKind,
        time: Timestamp,
    ) -> Result<Vec<Post>, StoreError> {
        let sort_keys = SortKeys::StartingWith(format!("{}{:015}", keys::post_prefix(kind), time.millis()));
        self.all(Query { sort_keys, ..Query::of(keys::posts(room)) }).await
    }

    pub async fn set_hidden(&self, post: &Post, hidden: bool) -> Result<(), StoreError> {
        let condition = Condition::new(EXISTS).bind(":hidden", AttributeValue::Bool(hidden));
        self.update(keys::post(&post.reference(), post.kind), "SET #hidden = :hidden", condition)
            .await
            .map(drop)
    }
}

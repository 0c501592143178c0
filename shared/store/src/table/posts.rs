//! Stored posts and their duplicate guards.

use aws_sdk_dynamodb::types::AttributeValue;
use futures::TryStreamExt;
use futures::future::try_join_all;
use postroom_core::ids::{PostId, RoomName};
use postroom_core::limits::HISTORY;
use postroom_core::post::{Post, PostKind, PostRef};
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::item::{self, Item, number};
use super::keys::ItemKey;
use super::read::{Pages, Query, SortKeys};
use super::write::{Condition, EXISTS};
use super::{Table, keys};
use crate::error::StoreError;

/// Posts whose expiry is rewritten at once.
const RETIME_PAGE: usize = 25;

/// Says that `(sender, id)` was accepted, and where its post is.
#[derive(Serialize, Deserialize)]
struct Guard {
    received_at: Timestamp,
    /// Absent for a leave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<PostKind>,
}

pub(super) fn guard_item(
    room: &Room,
    post: &PostId,
    kind: Option<PostKind>,
    received_at: Timestamp,
) -> Result<Item, StoreError> {
    // No rate limit holds a leave back, so its guard must not last for ever.
    let expiry = if kind.is_some() { guard_expiry(room, received_at) } else { Some(received_at + HISTORY) };
    item::encode(keys::guard(&room.name, post), &Guard { received_at, kind }, expiry)
}

/// A guard lasts as long as its post, and at least as long as the post's job records.
fn guard_expiry(room: &Room, received_at: Timestamp) -> Option<Timestamp> {
    room.expiry(received_at).map(|expiry| expiry.max(received_at + HISTORY))
}

impl Table {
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

    pub async fn set_hidden(&self, post: &Post, hidden: bool) -> Result<(), StoreError> {
        let condition = Condition::new(EXISTS).bind(":hidden", AttributeValue::Bool(hidden));
        self.update(keys::post(&post.reference(), post.kind), "SET #hidden = :hidden", condition)
            .await
            .map(drop)
    }

    /// Gives the posts already stored the expiry that `room` now sets. `progress` is told how many more are done.
    pub async fn retime_posts(&self, room: &Room, progress: impl Fn(usize)) -> Result<(), StoreError> {
        let mut pages =
            self.pages::<Post>(Query { limit: Some(RETIME_PAGE), ..Query::of(keys::posts(&room.name)) });
        while let Some(posts) = pages.try_next().await? {
            let updates = posts.iter().flat_map(|post| {
                [
                    self.set_expiry(keys::post(&post.reference(), post.kind), room.expiry(post.received_at)),
                    self.set_expiry(keys::guard(&room.name, &post.id), guard_expiry(room, post.received_at)),
                ]
            });
            try_join_all(updates).await?;
            progress(posts.len());
        }
        Ok(())
    }

    async fn set_expiry(&self, key: ItemKey, expiry: Option<Timestamp>) -> Result<bool, StoreError> {
        match expiry {
            Some(at) => {
                self.update(
                    key,
                    "SET #expires_at = :at",
                    Condition::new(EXISTS).bind(":at", number(at.seconds())),
                )
                .await
            }
            None => self.update(key, "REMOVE #expires_at", Condition::new(EXISTS)).await,
        }
    }
}

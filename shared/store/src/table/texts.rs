//! The reads behind a room's public pages. Each is of a bounded size, and is one that ingest may make.

use std::fmt;

use postroom_core::ids::{PostId, RoomName};
use postroom_core::post::{Post, PostKind, PostRef};

use super::posts::Guard;
use super::read::{Query, SortKeys};
use super::{Table, keys};
use crate::error::StoreError;

/// A place among a room's texts. It prints in a form that a URL can hold.
#[derive(Debug, Clone)]
pub struct TextCursor {
    sort_key: String,
}

impl TextCursor {
    pub fn of(text: &Post) -> Self {
        Self { sort_key: keys::post(&text.reference()).sk }
    }

    pub fn parse(printed: &str) -> Option<Self> {
        let (time, id) = printed.split_once('-')?;
        let (time, id): (u64, PostId) = (time.parse().ok()?, id.parse().ok()?);
        Some(Self { sort_key: format!("{}{time:015}#{id}", keys::post_prefix(PostKind::Text)) })
    }
}

impl fmt::Display for TextCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let position = self.sort_key.trim_start_matches(&keys::post_prefix(PostKind::Text));
        f.write_str(&position.trim_start_matches('0').replace('#', "-"))
    }
}

impl Table {
    /// One read of up to `limit` texts, newest first, and where to go on if there may be more.
    pub async fn texts_before(
        &self,
        room: &RoomName,
        before: Option<TextCursor>,
        limit: usize,
    ) -> Result<(Vec<Post>, Option<TextCursor>), StoreError> {
        let sort_keys = SortKeys::StartingWith(keys::post_prefix(PostKind::Text));
        let query = Query { sort_keys, descending: true, limit: Some(limit), ..Query::of(keys::posts(room)) };
        let page = self.page(&query, before.map(|cursor| cursor.sort_key)).await?;
        Ok((page.items, page.next.map(|sort_key| TextCursor { sort_key })))
    }

    /// `None` also if the post is of another kind.
    pub async fn text(&self, room: &RoomName, id: &PostId) -> Result<Option<Post>, StoreError> {
        let guard: Option<Guard> = self.get(keys::guard(room, id)).await?;
        let Some(received_at) = guard.map(|guard| guard.received_at).or(id.time()) else { return Ok(None) };
        self.get(keys::post(&PostRef {
            room: room.clone(),
            id: id.clone(),
            received_at,
            kind: PostKind::Text,
        }))
        .await
    }
}

//! Notices. Each is written in the transaction that makes the change which it tells of.

use postroom_core::ids::{PostId, RoomName};
use postroom_core::notice::{Notice, NoticeTarget};
use postroom_core::post::Post;

use super::Table;
use super::write::{Action, Condition};
use crate::error::StoreError;

impl Table {
    /// `None` if there is nothing to say, or nowhere to say it. A room that is gone or unreadable
    /// must not keep the change from being made.
    pub(super) async fn put_notice(
        &self,
        from: &RoomName,
        notice: Option<Notice>,
        target: Option<NoticeTarget<'_>>,
    ) -> Result<Option<Action>, StoreError> {
        let Some((notice, target)) = notice.zip(target) else { return Ok(None) };
        let room = match self.room(target.room).await {
            Ok(Some(room)) if room.id.as_deref() == target.room_id => room,
            Ok(_) | Err(StoreError::Format(_)) => {
                tracing::warn!(room = %from, notices = %target.room, "the room for notices is gone or unreadable");
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let now = self.now();
        let id = PostId::at(now, self.retrier.platform.random.u128());
        let post = Post { hops: target.hops, ..Post::new(&room.name, id, now, notice.to_event(from, now)) };
        Ok(Some(Action::Put(self.post_item(&post, room.expiry(now))?, Condition::none())))
    }
}

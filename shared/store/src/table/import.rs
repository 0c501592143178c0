//! Storing a post that another stack has sent on already.

use postroom_core::post::{Content, Post};
use postroom_core::publication::fingerprint;
use postroom_core::room::Room;

use super::item::number;
use super::posts::Guard;
use super::write::{ABSENT, Action, Condition};
use super::{Table, keys};
use crate::error::StoreError;

impl Table {
    /// Says whether it was new. Its guard comes with it, so that a repeat of it is still known as one.
    pub async fn import_post(&self, room: &Room, post: Post) -> Result<bool, StoreError> {
        let post = Post { imported: true, ..post };
        let item = self.encode(keys::post(&post.reference()), &post, room.expiry(post.received_at))?;
        if post.id.time() == Some(post.received_at) {
            return self.put(item, Condition::new(ABSENT)).await;
        }
        let fingerprint = if let Content::Event { event_type, body } = &post.content {
            Some(fingerprint(event_type, body))
        } else {
            None
        };
        let guard = self.guard_item(
            room,
            &post.id,
            Guard { received_at: post.received_at, kind: Some(post.kind), fingerprint },
        )?;
        // A deleted post's guard outlives it.
        let is_its_own = Condition::new("attribute_not_exists(pk) OR #received_at = :at")
            .bind(":at", number(post.received_at.millis()));
        self.commit(vec![Action::Put(guard, is_its_own), Action::Put(item, Condition::new(ABSENT))]).await
    }
}

//! Ways in that no function has: for the tests, the benchmark and the sample events.

use postroom_core::ids::RoomName;
use postroom_core::member::Member;
use postroom_core::post::Post;
use postroom_core::url::ParticipantUrl;

use super::members::change_member_count;
use super::write::Condition;
use super::{Table, keys};
use crate::error::StoreError;

impl Table {
    /// Adds members who are not yet there, without a post from each.
    pub async fn seed_members(&self, room: &RoomName, urls: &[ParticipantUrl]) -> Result<(), StoreError> {
        // A transaction holds 100 actions, and one is the member count.
        for urls in urls.chunks(99) {
            let mut actions = urls
                .iter()
                .map(|url| {
                    self.put_new_member(room, &Member::new(url.into(), self.now(), self.new_membership()))
                })
                .collect::<Result<Vec<_>, _>>()?;
            actions.push(change_member_count(room, urls.len() as i8, Condition::none()));
            self.commit(actions).await?.then_some(()).ok_or(StoreError::Contended("seeding members"))?;
        }
        Ok(())
    }

    /// A post as the stream would show it.
    pub fn stream_image_of(&self, post: &Post) -> Result<serde_dynamo::Item, StoreError> {
        Ok(self.encode(keys::post(&post.reference()), post, None)?.into())
    }
}

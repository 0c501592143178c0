//! Erasing one member. It can be stopped and done again.

use futures::TryStreamExt;
use postroom_core::member_key::MemberKey;
use postroom_core::post::PostKind;
use postroom_core::room::Room;
use serde::Serialize;

use crate::error::Result;
use crate::ops::Ops;
use crate::posts::PostFilter;
use crate::progress::Progress;

#[derive(Debug, Serialize)]
pub struct Erased {
    /// A Posta member's URL, or a webhook member's id.
    pub erased: MemberKey,
    pub was_member: bool,
    pub posts: usize,
    /// The records of others' posts that named it.
    pub records: usize,
}

impl Ops {
    pub async fn erase(&self, room: &Room, member: MemberKey, progress: &dyn Progress) -> Result<Erased> {
        let was_member = self.table.erase_membership(&room.name, &member).await?;
        let (mut pages, mut posts, mut records) =
            (self.all_posts(room, &PostFilter::default(), progress), 0, 0);
        while let Some(page) = pages.try_next().await? {
            for post in page {
                if post.sender().is_some_and(|sender| member == *sender) {
                    self.delete_post_and_records(&post).await?;
                    posts += 1;
                } else if post.kind != PostKind::Other {
                    records += self.table.erase_from_records(&post.reference(), &member).await?;
                }
            }
        }
        Ok(Erased { erased: member, was_member, posts, records })
    }
}

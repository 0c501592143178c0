//! The posts that wait for a held member. A backlog belongs to one membership, so a later one does
//! not inherit it, and what is left of it expires.

use futures::TryStreamExt;
use postroom_core::delivery::backlog::Waiting;
use postroom_core::ids::{MembershipId, RoomName};
use postroom_core::limits::HISTORY;

use super::item::{number, string};
use super::read::Query;
use super::write::Condition;
use super::{Table, keys};
use crate::error::StoreError;

#[derive(Debug, Clone, Copy)]
pub struct Backlog<'a> {
    table: &'a Table,
    room: &'a RoomName,
    membership: &'a MembershipId,
}

impl Table {
    pub fn backlog<'a>(&'a self, room: &'a RoomName, membership: &'a MembershipId) -> Backlog<'a> {
        Backlog { table: self, room, membership }
    }
}

impl Backlog<'_> {
    /// It takes the place of any entry for the same post, unless that is of a later resend. The retries of this
    /// one have been called off then, so only that one can still bring the post.
    pub async fn put(self, entry: &Waiting) -> Result<(), StoreError> {
        let item = self.table.encode(
            keys::waiting(&entry.post, self.membership),
            entry,
            Some(entry.waiting_since() + HISTORY),
        )?;
        let is_no_older = Condition::new("attribute_not_exists(#replayed_at) OR #replayed_at <= :round")
            .bind(":round", number(entry.waiting_since().millis()));
        self.table.put(item, is_no_older).await.map(drop)
    }

    pub async fn remove(self, entry: &Waiting) -> Result<(), StoreError> {
        let is_as_read = Condition::new("#stamp = :read").bind(":read", string(&entry.stamp));
        self.table.delete(keys::waiting(&entry.post, self.membership), is_as_read).await.map(drop)
    }

    /// Names `entry`'s place, for [`Self::oldest`] to go on after.
    pub fn cursor(self, entry: &Waiting) -> String {
        keys::waiting(&entry.post, self.membership).sk
    }

    /// Up to `limit` entries after the cursor. It is empty only if there are none.
    pub async fn oldest(self, after: Option<String>, limit: usize) -> Result<Vec<Waiting>, StoreError> {
        self.first_page(false, after, limit).await
    }

    pub async fn first(self) -> Result<Option<Waiting>, StoreError> {
        Ok(self.oldest(None, 1).await?.pop())
    }

    pub async fn newest(self) -> Result<Option<Waiting>, StoreError> {
        Ok(self.first_page(true, None, 1).await?.pop())
    }

    pub async fn is_empty(self) -> Result<bool, StoreError> {
        Ok(self.first().await?.is_none())
    }

    /// Also gives the oldest entry.
    pub async fn count_up_to(self, most: usize) -> Result<(usize, Option<Waiting>), StoreError> {
        let query = Query { limit: Some(most), ..Query::of(keys::backlog(self.room, self.membership)) };
        let mut pages = self.table.pages::<Waiting>(query);
        let mut count = 0;
        let mut oldest = None;
        while count < most
            && let Some(page) = pages.try_next().await?
        {
            count += page.len();
            oldest = oldest.or(page.into_iter().next());
        }
        Ok((count.min(most), oldest))
    }

    async fn first_page(
        self,
        descending: bool,
        after: Option<String>,
        limit: usize,
    ) -> Result<Vec<Waiting>, StoreError> {
        let mut query =
            Query { descending, limit: Some(limit), ..Query::of(keys::backlog(self.room, self.membership)) };
        let mut page = self.table.page(&query, after).await?;
        // Expired entries stay in the table for days, and there may be many of them.
        query.limit = Some(limit.max(500));
        while page.items.is_empty() && page.next.is_some() {
            page = self.table.page(&query, page.next).await?;
        }
        page.items.truncate(limit);
        Ok(page.items)
    }
}

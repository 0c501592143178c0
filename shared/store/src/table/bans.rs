//! Bans. Once one is stored, nothing that it covers can join, and no new job calls it.

use postroom_core::ban::{Ban, BanTarget, Domain};
use postroom_core::ids::RoomName;
use postroom_core::room::Room;
use postroom_core::url::ParticipantUrl;

use super::read::{Page, Query};
use super::write::{Action, Condition, EXISTS};
use super::{Table, item, keys, merge};
use crate::error::StoreError;

impl Table {
    pub async fn bans(&self, room: &RoomName) -> Result<Vec<Ban>, StoreError> {
        self.all(Query::of(keys::bans(room))).await
    }

    pub async fn bans_after(
        &self,
        room: &RoomName,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<Ban>, StoreError> {
        self.page(&Query { limit: Some(limit), ..Query::of(keys::bans(room)) }, after).await
    }

    pub async fn ban_of(&self, room: &RoomName, target: &BanTarget) -> Result<Option<Ban>, StoreError> {
        self.get(keys::ban(room, target)).await
    }

    /// A URL's ban ends its membership in the same transaction; the result says whether it had one.
    /// A host's ban marks the room for a sweep of that host's members instead.
    pub async fn put_ban(&self, room: &RoomName, ban: &Ban) -> Result<bool, StoreError> {
        let key = keys::ban(room, &ban.target);
        let mut item = self.encode(key.clone(), ban, None)?;
        if let Some(stored) = self.get_item(key).await? {
            let known = item::attributes(&item::decode::<Ban>(stored.clone())?)?;
            item = merge::keep_unknown(&stored, &known, item);
        }
        let put = Action::Put(item, Condition::none());
        match &ban.target {
            BanTarget::Url(url) => self.evict(room, &url.into(), Some(&put)).await,
            BanTarget::Host(domain) => {
                let id = self.retrier.platform.random.token();
                self.change_sweep(room, put, |room| room.start_sweep(domain, &id)).await.map(|_| false)
            }
        }
    }

    /// Says whether there was such a ban.
    pub async fn delete_ban(&self, room: &RoomName, target: &BanTarget) -> Result<bool, StoreError> {
        if self.get_item(keys::ban(room, target)).await?.is_none() {
            return Ok(false);
        }
        let delete = Action::Delete(keys::ban(room, target), Condition::none());
        match target {
            BanTarget::Url(_) => self.commit(vec![delete]).await,
            BanTarget::Host(domain) => {
                self.change_sweep(room, delete, |room| room.set_sweep(domain, None)).await
            }
        }
    }

    /// Ends any membership of `url` and cancels any removal of it, provided that `domain` is still
    /// banned. Says whether that ended a membership.
    pub async fn evict_banned(
        &self,
        room: &RoomName,
        url: &ParticipantUrl,
        domain: &Domain,
    ) -> Result<bool, StoreError> {
        let ban = keys::ban(room, &BanTarget::Host(domain.clone()));
        self.evict(room, &url.into(), Some(&Action::Check(ban, Condition::new(EXISTS)))).await
    }

    /// Says whether the room exists.
    async fn change_sweep(
        &self,
        room: &RoomName,
        also: Action,
        change: impl Fn(&mut Room),
    ) -> Result<bool, StoreError> {
        let change = |room: &mut Room| {
            change(room);
            Ok::<_, StoreError>(())
        };
        Ok(self.change_room_with(room, &[also], change).await?.is_some())
    }
}

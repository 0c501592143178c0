//! Bans. Once one is stored, nothing that it covers can join, and no new job calls it.

use futures::TryStreamExt;
use postroom_core::ban::{Ban, BanTarget, Domain};
use postroom_core::ids::RoomName;
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::url::ParticipantUrl;

use super::read::Query;
use super::write::{ABSENT, Action, Condition};
use super::{Table, item, keys};
use crate::error::StoreError;

/// Actions that fail if `url` is banned.
pub(super) fn checks_not_banned(room: &RoomName, url: &ParticipantUrl) -> impl Iterator<Item = Action> {
    BanTarget::all_covering(url).map(|target| Action::Check(keys::ban(room, &target), Condition::new(ABSENT)))
}

impl Table {
    pub async fn bans(&self, room: &RoomName) -> Result<Vec<Ban>, StoreError> {
        self.all(Query::of(keys::bans(room))).await
    }

    pub async fn ban_of(&self, room: &RoomName, target: &BanTarget) -> Result<Option<Ban>, StoreError> {
        self.get(keys::ban(room, target)).await
    }

    /// Stores the ban and returns how many members it removed. A host's members are swept
    /// after its ban is in force; `progress` is told how many more have been looked at.
    /// Banning a host again finishes a sweep that was cut short.
    pub async fn ban(
        &self,
        room: &RoomName,
        ban: &Ban,
        progress: impl Fn(usize),
    ) -> Result<usize, StoreError> {
        let put = [Action::Put(item::encode(keys::ban(room, &ban.target), ban, None)?, Condition::none())];
        match &ban.target {
            BanTarget::Url(url) => self.evict(room, url, &put).await.map(usize::from),
            BanTarget::Host(domain) => {
                self.change_room_with(room, &put, |room| set_sweeping(room, domain, true)).await?;
                let removed = self.sweep(room, domain, progress).await?;
                self.change_room(room, |room| set_sweeping(room, domain, false)).await?;
                Ok(removed)
            }
        }
    }

    /// Says whether there was such a ban.
    pub async fn unban(&self, room: &RoomName, target: &BanTarget) -> Result<bool, StoreError> {
        if self.ban_of(room, target).await?.is_none() {
            return Ok(false);
        }
        let delete = vec![Action::Delete(keys::ban(room, target), Condition::none())];
        match target {
            BanTarget::Url(_) => self.commit(delete).await,
            BanTarget::Host(domain) => Ok(self
                .change_room_with(room, &delete, |room| set_sweeping(room, domain, false))
                .await?
                .is_some()),
        }
    }

    async fn sweep(
        &self,
        room: &RoomName,
        domain: &Domain,
        progress: impl Fn(usize),
    ) -> Result<usize, StoreError> {
        let (mut removed, mut pages) = (0, self.members(room));
        while let Some(members) = pages.try_next().await? {
            for Member { url, .. } in &members {
                if domain.covers(url) {
                    removed += usize::from(self.evict(room, url, &[]).await?);
                }
                progress(1);
            }
        }
        // Otherwise an unban would make the host's earlier removals restorable.
        for removal in self.removals(room).await?.iter().filter(|removal| domain.covers(&removal.url)) {
            self.evict(room, &removal.url, &[]).await?;
        }
        Ok(removed)
    }
}

fn set_sweeping(room: &mut Room, domain: &Domain, sweeping: bool) -> Result<(), StoreError> {
    room.sweeping.retain(|listed| listed != domain);
    room.sweeping.extend(sweeping.then(|| domain.clone()));
    Ok(())
}

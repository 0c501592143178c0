//! Banning and unbanning.

use postroom_core::ban::{Ban, BanTarget};
use postroom_core::room::Room;
use postroom_core::task::Task;
use postroom_store::Page;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::ops::Ops;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Ban)]
pub struct BanDetails {
    /// `url` or `host`.
    pub kind: &'static str,
    pub target: String,
    pub banned_at: String,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Banned {
    pub banned: BanTarget,
    pub members_removed: usize,
    #[serde(skip)]
    pub details: BanDetails,
    /// A host's ban is in force, but its members are still to be removed.
    #[serde(skip)]
    pub sweep: Option<Task>,
}

#[derive(Debug, Serialize)]
pub struct Unbanned {
    pub unbanned: BanTarget,
}

impl From<Ban> for BanDetails {
    fn from(ban: Ban) -> Self {
        let (kind, target) = match ban.target {
            BanTarget::Url(url) => ("url", url.to_string()),
            BanTarget::Host(domain) => ("host", domain.to_string()),
        };
        Self { kind, target, banned_at: ban.banned_at.to_string(), reason: ban.reason }
    }
}

impl Ops {
    pub async fn list_bans(&self, room: &Room) -> Result<Vec<BanDetails>> {
        Ok(self.table.bans(&room.name).await?.into_iter().map(BanDetails::from).collect())
    }

    pub async fn bans_after(
        &self,
        room: &Room,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<BanDetails>> {
        Ok(self.table.bans_after(&room.name, after, limit).await?.map(BanDetails::from))
    }

    /// Banning again keeps the ban's date, and its reason unless there is a new one.
    pub async fn ban(&self, room: &Room, target: BanTarget, reason: Option<String>) -> Result<Banned> {
        let ban = match self.table.ban_of(&room.name, &target).await? {
            Some(earlier) => Ban { reason: reason.or(earlier.reason), ..earlier },
            None => Ban { target, banned_at: self.now(), reason },
        };
        let members_removed = self.table.put_ban(&room.name, &ban).await?.into();
        let sweep = match &ban.target {
            BanTarget::Host(domain) => Some(Task::Sweep { host: domain.clone() }),
            BanTarget::Url(_) => None,
        };
        Ok(Banned { banned: ban.target.clone(), details: ban.into(), members_removed, sweep })
    }

    pub async fn unban(&self, room: &Room, target: BanTarget) -> Result<Unbanned> {
        if self.table.delete_ban(&room.name, &target).await? {
            Ok(Unbanned { unbanned: target })
        } else {
            Err(Error::NoSuchBan { room: room.name.clone(), target })
        }
    }
}

//! Creating, showing and changing rooms.

use postroom_core::format::Kind;
use postroom_core::ids::RoomName;
use postroom_core::room::{Room, RoomKey, RoomLimits};
use postroom_core::task::Task;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ops::Ops;
use crate::room_settings::{Keep, RoomSettings};

/// API Gateway answers these paths itself. A room that has such a name already keeps it.
const RESERVED_NAMES: [&str; 2] = ["ping", "sping"];

#[derive(Debug, Serialize)]
pub struct RoomDetails {
    pub room: RoomName,
    pub url: ParticipantUrl,
    pub name: String,
    pub about: String,
    pub created_at: String,
    pub members: u64,
    /// What holds for every stored post. A longer time shows here only once it has reached them all.
    pub keep_seconds: Option<u64>,
    /// `None` is the retry schedule's total.
    pub hold_seconds: Option<u64>,
    pub grace_seconds: Option<u64>,
    pub remove_unreachable_after_seconds: Option<u64>,
    pub paused: bool,
    #[serde(flatten)]
    pub limits: RoomLimits,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unfinished: Vec<Task>,
}

impl Ops {
    pub async fn create_room(&self, name: &RoomName, settings: &RoomSettings) -> Result<Room> {
        if RESERVED_NAMES.contains(&name.as_str()) {
            return Err(Error::ReservedName(name.clone()));
        }
        let key = RoomKey::new(&self.secret().await?, name, self.now(), self.platform().random.u32())?;
        let mut room = Room::new(name.clone(), key, self.now());
        settings.apply_to(&mut room);
        room.keep_seconds = settings.keep.and_then(Keep::seconds);
        self.check_holding(&room)?;
        if self.table.create_room(&room).await? { Ok(room) } else { Err(Error::RoomExists(room.name)) }
    }

    /// A new `keep` holds for new posts at once. For the stored ones it starts a [`Task::Keep`].
    pub async fn update_room(&self, name: &RoomName, settings: &RoomSettings) -> Result<Room> {
        if *settings == RoomSettings::default() {
            return Err(Error::NothingToChange);
        }
        let id = self.platform().random.token();
        let change = |room: &mut Room| {
            settings.apply_to(room);
            if let Some(keep) = settings.keep {
                room.start_keep_change(keep.seconds(), &id);
            }
            self.check_holding(room)
        };
        self.change_room(name, change).await
    }

    fn check_holding(&self, room: &Room) -> Result<()> {
        if room.hold_seconds.zip(room.keep_seconds).is_some_and(|(hold, keep)| hold > keep) {
            return Err(Error::HoldAboveKeep);
        }
        // An older deliver could read the room, and would ignore this setting.
        if room.remove_unreachable_after_seconds.is_some() {
            self.table.require_format(Kind::Removal, 2)?;
        }
        Ok(())
    }

    /// If these settings could delete posts at once: the time before which they would.
    pub fn deletes_posts_before(&self, room: &Room, settings: &RoomSettings) -> Option<Timestamp> {
        Some(self.now() - settings.keep?.duration()?).filter(|&cutoff| room.created_at < cutoff)
    }

    pub async fn list_rooms(&self) -> Result<Vec<RoomDetails>> {
        let mut rooms = Vec::new();
        for room in self.table.rooms().await? {
            rooms.push(self.room_details(room).await?);
        }
        Ok(rooms)
    }

    pub async fn room_details(&self, room: Room) -> Result<RoomDetails> {
        Ok(RoomDetails {
            url: room.name.url_under(&self.base_url),
            members: self.table.member_count(&room.name).await?,
            created_at: room.created_at.to_string(),
            keep_seconds: room.assured_keep_seconds(),
            hold_seconds: room.hold_seconds,
            grace_seconds: room.grace_seconds,
            remove_unreachable_after_seconds: room.remove_unreachable_after_seconds,
            paused: room.paused_since.is_some(),
            unfinished: room.unfinished_tasks(),
            room: room.name,
            name: room.title,
            about: room.about,
            limits: room.limits,
        })
    }
}

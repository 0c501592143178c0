//! Pausing and resuming members and rooms, and disabling members.

use postroom_core::delivery::message::{BacklogJob, Purpose};
use postroom_core::health::Health;
use postroom_core::ids::RoomName;
use postroom_core::member::Member;
use postroom_core::member_key::MemberKey;
use postroom_core::room::Room;
use postroom_core::task::Cursor;
use postroom_core::time::Timestamp;
use postroom_core::webhook::endpoint::Endpoint;

use crate::error::{Error, Result};
use crate::members::details::MemberDetails;
use crate::ops::Ops;

impl Ops {
    /// Its posts wait, without probes, until it is resumed.
    pub async fn pause_member(&self, room: &Room, key: &MemberKey) -> Result<MemberDetails> {
        let pause = |health: &mut Health, now| {
            if health.disabled_since.is_none() {
                health.pause(now);
            }
        };
        let member = self.change_health(room, key, pause).await?;
        if member.health.disabled_since.is_some() {
            return Err(Error::MemberDisabled);
        }
        self.member_details(room, member).await
    }

    /// No new post is for it, and those that wait for it end as failed.
    pub async fn disable_member(&self, room: &Room, key: &MemberKey) -> Result<MemberDetails> {
        let member = self.change_health(room, key, Health::disable).await?;
        self.start_catching_up(&room.name, [&member]).await?;
        self.member_details(room, member).await
    }

    /// It gets the posts from now on.
    pub async fn enable_member(&self, room: &Room, key: &MemberKey) -> Result<MemberDetails> {
        if let (Some(since), MemberKey::Webhook(id)) =
            (self.member(room, key).await?.health.disabled_since, key)
        {
            let note = |endpoint: &mut Endpoint| {
                endpoint.subscription.note_disabled(since, self.now());
                Ok::<_, Error>(())
            };
            self.table.change_endpoint(&room.name, id, note).await?;
        }
        let member = self.change_health(room, key, |health, _| health.disabled_since = None).await?;
        self.member_details(room, member).await
    }

    /// It also brings a probe at once to a member that is down, and starts a chain again that has been lost.
    /// If it is cut short, it can be done again.
    pub async fn resume_member(&self, room: &Room, key: &MemberKey) -> Result<MemberDetails> {
        let backlog_of = self.member(room, key).await?.membership;
        let has_backlog = !self.table.backlog(&room.name, &backlog_of).is_empty().await?;
        let resume = |health: &mut Health, now| {
            health.paused_since = None;
            if has_backlog {
                health.start_hold(now);
            }
        };

        let member = self.change_health(room, key, resume).await?;
        self.start_catching_up(&room.name, [&member]).await?;
        self.member_details(room, member).await
    }

    pub async fn pause_room(&self, room: &RoomName) -> Result<Room> {
        let pause = |room: &mut Room| {
            room.paused_since.get_or_insert(self.now());
            room.resuming = None;
            Ok(())
        };
        self.change_room(room, pause).await
    }

    /// New posts go out at once. For those that wait, it starts a [`postroom_core::task::Task::Resume`].
    pub async fn resume_room(&self, room: &RoomName) -> Result<Room> {
        let id = self.platform().random.token();
        let resume = |room: &mut Room| {
            if room.paused_since.take().is_some() {
                room.resumed_at = Some(self.now());
            }
            room.resuming.get_or_insert_with(|| Cursor::new(&id));
            Ok(())
        };
        self.change_room(room, resume).await
    }

    /// Asks for a step for each of `members` that is held.
    pub(crate) async fn start_catching_up(
        &self,
        room: &RoomName,
        members: impl IntoIterator<Item = &Member>,
    ) -> Result<()> {
        let held = members.into_iter().filter(|member| member.health.is_held());
        Ok(self
            .jobs
            .send(held.map(|member| BacklogJob::new(room, member, Purpose::Resume)).collect())
            .await?)
    }

    pub(crate) async fn change_health(
        &self,
        room: &Room,
        key: &MemberKey,
        change: impl Fn(&mut Health, Timestamp),
    ) -> Result<Member> {
        let changed =
            self.table.change_health(&room.name, &(&self.member(room, key).await?).into(), change).await?;
        changed
            .map(|(member, ())| member)
            .ok_or_else(|| Error::NotAMember { room: room.name.clone(), member: key.clone() })
    }
}

//! What is waiting, what has failed, and what is unfinished. It reads only the rooms and members that need attention.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{try_join_all, try_join4};
use postroom_core::ids::RoomName;
use postroom_core::member_key::MemberKey;
use postroom_core::member_state::State;
use postroom_core::room::Room;
use postroom_core::task::Task;
use postroom_store::QueueDepth;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::members::details::MemberDetails;
use crate::members::list::{WAITING_COUNTED, WAITING_COUNTED_IN_A_PAGE};
use crate::ops::Ops;
use crate::redrive::FailedBatches;

/// For a request: how many members in each state are counted, and how many members and rooms are described.
const COUNTED: usize = 10_000;
const DESCRIBED: usize = 200;

#[derive(Debug, Serialize, ToSchema)]
pub struct Status {
    pub queues: Queues,
    pub dead_letters: DeadLetters,
    /// How many are in each state but `active`. A request counts up to 10,000 of each.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub members: BTreeMap<State, usize>,
    pub paused_rooms: usize,
    /// Those that need attention, in order of name.
    pub rooms: Vec<RoomStatus>,
    /// If not, `rooms` has only 200 members and 200 further rooms.
    pub complete: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Queues {
    #[schema(value_type = BTreeMap<String, u64>)]
    pub jobs: QueueDepth,
    #[serde(rename = "retries")]
    #[schema(value_type = BTreeMap<String, u64>)]
    pub relief: QueueDepth,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct DeadLetters {
    pub jobs: u64,
    pub records: u64,
    /// Only the command counts them. An alarm tells of each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batches: Option<u64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RoomStatus {
    #[schema(value_type = String)]
    pub room: RoomName,
    pub external_id: Option<String>,
    pub members: u64,
    pub paused: bool,
    /// Those whose count of permanent failures is above zero.
    #[schema(value_type = Vec<Object>)]
    pub members_with_failures: Vec<MemberDetails>,
    /// With those that have been removed, and can be restored.
    #[schema(value_type = Vec<Object>)]
    pub members_not_active: Vec<MemberDetails>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>, required = false)]
    pub unfinished: Vec<Task>,
}

type Listed = (State, (RoomName, MemberKey));

impl RoomStatus {
    pub fn is_well(&self) -> bool {
        !self.paused && self.members_not_active.is_empty() && self.unfinished.is_empty()
    }
}

impl Ops {
    /// For a request. Its cost does not grow with the number of rooms that are well.
    pub async fn status(&self) -> Result<Status> {
        self.status_within(COUNTED, DESCRIBED, WAITING_COUNTED_IN_A_PAGE, None).await
    }

    /// With every room, and with no member left out.
    pub async fn full_status(&self, batches: &dyn FailedBatches) -> Result<Status> {
        self.require_migrated().await?;
        let rooms = self.table.rooms().await?;
        let mut status = self.status_within(usize::MAX, usize::MAX, WAITING_COUNTED, Some(rooms)).await?;
        status.dead_letters.batches = Some(batches.list().await.map_err(Error::FailedBatches)?.len() as u64);
        Ok(status)
    }

    async fn status_within(
        &self,
        counted: usize,
        described: usize,
        most_waiting: usize,
        all_rooms: Option<Vec<Room>>,
    ) -> Result<Status> {
        self.require_migrated().await?;
        let (jobs, relief, dead_jobs, dead_records) = try_join4(
            self.jobs.depth(),
            self.relief.depth(),
            self.dead_jobs.depth(),
            self.dead_records.depth(),
        )
        .await?;
        let unsettled = self.table.rooms_named(&self.table.unsettled_rooms(counted).await?).await?;
        let listed = self.all_listed(&unsettled, counted).await?;

        let is_paused = |room: &RoomName| unsettled.get(room).is_some_and(|room| room.paused_since.is_some());
        let mut members: BTreeMap<State, usize> = State::NOT_ACTIVE.map(|state| (state, 0)).into();
        for (state, (room, _)) in &listed {
            let is_paused_with_room = *state < State::Paused && is_paused(room);
            *members.entry(if is_paused_with_room { State::Paused } else { *state }).or_default() += 1;
        }

        let mut troubled: BTreeMap<RoomName, Vec<MemberDetails>> = BTreeMap::new();
        for found in self.read_listed(&listed[..listed.len().min(described)], most_waiting).await? {
            troubled.entry(found.room).or_default().push(found.member);
        }
        let rooms = match all_rooms {
            Some(rooms) => rooms,
            None => {
                let names: BTreeSet<&RoomName> =
                    troubled.keys().chain(unsettled.keys().take(described)).collect();
                self.table.rooms_named(names).await?.into_values().collect()
            }
        };

        Ok(Status {
            queues: Queues { jobs, relief },
            dead_letters: DeadLetters {
                jobs: dead_jobs.total(),
                records: dead_records.total(),
                batches: None,
            },
            members,
            paused_rooms: unsettled.keys().filter(|room| is_paused(room)).count(),
            complete: listed.len().max(unsettled.len()) <= described,
            rooms: self.room_statuses(rooms, troubled).await?,
        })
    }

    /// Without those of rooms that are being deleted, and without removed Posta members that have joined again.
    async fn all_listed(&self, unsettled: &BTreeMap<RoomName, Room>, most: usize) -> Result<Vec<Listed>> {
        let pages =
            try_join_all(State::NOT_ACTIVE.map(|state| self.table.listed_as(state, None, most))).await?;
        let mut listed = Vec::new();
        for (state, page) in State::NOT_ACTIVE.into_iter().zip(pages) {
            listed.extend(page.items.into_iter().map(|named| (state, named)));
        }

        let may_be_back =
            listed.iter().filter(|(state, (_, key))| *state == State::Removed && !key.is_webhook());
        let back = self.table.members_of_rooms(Vec::from_iter(may_be_back.map(|(_, named)| named))).await?;
        listed.retain(|(state, named)| {
            let is_deleted = unsettled.get(&named.0).is_some_and(|room| room.deleted_at.is_some());
            !is_deleted && (*state != State::Removed || !back.contains_key(named))
        });
        Ok(listed)
    }

    async fn room_statuses(
        &self,
        rooms: Vec<Room>,
        mut troubled: BTreeMap<RoomName, Vec<MemberDetails>>,
    ) -> Result<Vec<RoomStatus>> {
        let counts = self.table.member_counts(&Vec::from_iter(rooms.iter().map(|room| &room.name))).await?;
        let status = |(room, members): (Room, u64)| {
            let mut not_active = troubled.remove(&room.name).unwrap_or_default();
            not_active.sort_by(|a, b| (a.kind as u8, &a.url).cmp(&(b.kind as u8, &b.url)));
            let has_failures = |member: &&MemberDetails| {
                member.consecutive_perm_failures > 0 && member.state != State::Removed
            };
            RoomStatus {
                external_id: room.labels.external_id.as_ref().map(ToString::to_string),
                members,
                paused: room.paused_since.is_some(),
                members_with_failures: not_active.iter().filter(has_failures).cloned().collect(),
                members_not_active: not_active,
                unfinished: room.unfinished_tasks(),
                room: room.name,
            }
        };
        Ok(rooms.into_iter().zip(counts).map(status).collect())
    }
}

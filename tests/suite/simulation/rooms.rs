//! The rooms of a schedule. They share the functions, the queues and the people. Each has a model of its own.

use fastrand::Rng;
use postroom_core::room::Room;
use postroom_core::room::settings::{Notices, RoomSettings};
use postroom_core::url::ParticipantUrl;

use super::members::SimulatedMembers;
use super::model::Model;
use crate::harness::stack::TestStack;

pub const NAMES: [&str; 3] = ["feedback", "orders", "stream"];

/// It has one member, and is quiet until the faults have ended.
pub const STREAM_ROOM: usize = 2;

pub struct SimulatedRoom {
    pub room: Room,
    pub url: ParticipantUrl,
    pub members: SimulatedMembers,
    pub model: Model,
}

impl SimulatedRoom {
    pub async fn create_all(stack: &TestStack, rng: &mut Rng) -> Vec<Self> {
        stack.ensure_room(&"ops".parse().unwrap()).await.unwrap();
        let mut rooms = Vec::new();
        for (index, name) in NAMES.into_iter().enumerate() {
            // Three days of probes are most of a schedule's calls, so only the first room may have them.
            let holds: &[&str] = if index == 0 { &["default", "default", "2h"] } else { &["2h", "40m"] };
            let settings = RoomSettings {
                access: Some("open".parse().unwrap()),
                notices: Some(Notices(Some("ops".parse().unwrap()))),
                hold: Some(rng.choice(holds).unwrap().parse().unwrap()),
                grace: Some(rng.choice(["default", "off", "10m"]).unwrap().parse().unwrap()),
                ..RoomSettings::default()
            };
            let room = stack.ops.create_room(&name.parse().unwrap(), &settings).await.unwrap();

            let mut members = SimulatedMembers::new(room.actor_document(&stack.base_url));
            if index == STREAM_ROOM {
                members.add_steady_endpoint(&stack.ops, &room, rng).await;
            } else {
                members.add_erratic_members(&stack.ops, &room, rng).await;
            }
            let model = Model::new(name, room.hold_seconds, room.grace_seconds);
            rooms.push(Self { url: room.name.url_under(&stack.base_url), room, members, model });
        }
        rooms
    }
}

pub fn index_of(name: &str) -> usize {
    NAMES.iter().position(|known| *known == name).unwrap()
}

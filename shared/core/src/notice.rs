//! Notices: the events that a room publishes to another when something happens to a member.

use serde_json::json;

use crate::delivery::removal::Removal;
use crate::event_type::EventType;
use crate::ids::RoomName;
use crate::limits::MAX_HOPS;
use crate::member::Member;
use crate::member_key::MemberKey;
use crate::post::Content;
use crate::room::Room;
use crate::time::Timestamp;
use crate::webhook::body;

/// Where the notices of a change go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NoticeTarget<'a> {
    pub room: &'a RoomName,
    /// The `id` that the room of that name must have.
    pub room_id: Option<&'a str>,
    pub hops: u8,
}

impl<'a> NoticeTarget<'a> {
    /// For a change that a post with these `hops` caused; 0 also for an operator's. A notice can make
    /// a member fail, and so cause another, but each is one hop further on.
    pub fn of(room: &'a Room, hops: u8) -> Option<Self> {
        let target = room.notices.as_ref().filter(|_| hops < MAX_HOPS)?;
        Some(Self { room: target, room_id: room.notices_id.as_deref(), hops: hops + 1 })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    event_type: &'static str,
    member: MemberKey,
    host: String,
    reason: String,
}

impl Notice {
    pub fn of_removal(removal: &Removal) -> Self {
        let host = removal.destination().map(|destination| destination.host()).unwrap_or_default();
        Self {
            event_type: "member.removed",
            member: removal.key.clone(),
            host,
            reason: removal.cause.to_string(),
        }
    }

    /// If the member went down, or came back, between the two.
    pub fn of_change(before: &Member, after: &Member) -> Option<Self> {
        let (event_type, reason) = match (before.health.down(), after.health.down()) {
            (None, Some(_)) => ("member.held", after.health.failing.as_ref()?.last.to_string()),
            (Some(_), None) if after.health.disabled_since.is_none() => {
                ("member.resumed", "a call succeeded".to_owned())
            }
            _ => return None,
        };
        Some(Self { event_type, member: after.key.clone(), host: after.destination.host(), reason })
    }

    /// `room` is the member's.
    pub fn to_event(&self, room: &RoomName, now: Timestamp) -> Content {
        let data =
            json!({"room": room, "member": self.member.id(), "host": self.host, "reason": self.reason});
        let event_type = EventType::own(self.event_type);
        Content::Event { body: body::event(&event_type, now, &data).into(), event_type }
    }
}

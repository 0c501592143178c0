//! Members that hang, are slow, busy or down, over minutes and days of a virtual clock: what becomes
//! of their posts, and of everybody else's.

mod failing;
mod keeping_up;
mod neighbours;
mod queues;
mod rig;

use std::collections::BTreeSet;
use std::time::Duration;

use postroom_core::delivery::outcome::Fault;
use postroom_core::room::settings::RoomSettings;
use postroom_ops::members::details::MemberKind;

use self::rig::{Call, Rig};
use crate::harness::gate::Delayed;
use crate::harness::response;

const KINDS: [MemberKind; 2] = [MemberKind::Webhook, MemberKind::Posta];

/// The one in [`alone`].
const MEMBER: &str = "https://member.example.net";

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn after(latency: u64, status: u16) -> Delayed {
    (millis(latency), Ok(response(status, "")))
}

fn hang() -> Delayed {
    (Duration::ZERO, Err(Fault::Timeout))
}

fn on_one_host(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("https://crowd.example.net/{index:03}")).collect()
}

fn delivered(calls: &[Call]) -> BTreeSet<usize> {
    calls.iter().filter(|call| call.succeeded).map(|call| call.post).collect()
}

/// One room with these settings and one member.
fn alone(kind: MemberKind, room: RoomSettings, behaviour: impl FnMut(Call) -> Delayed + 'static) -> Rig {
    let mut rig = Rig::new(kind, &[]);
    rig.add_room(room);
    rig.add_members(&[MEMBER], behaviour);
    rig
}

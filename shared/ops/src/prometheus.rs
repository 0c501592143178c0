//! The stack's status in Prometheus's text format. No label can hold a character that needs escaping.

use std::fmt::{self, Display, Formatter};

use postroom_core::time::Timestamp;

use crate::members::details::MemberDetails;
use crate::status::{DeadLetters, Status};

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Metrics<'a>(pub &'a Status);

fn gauge(
    f: &mut Formatter<'_>,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, u64)>,
) -> fmt::Result {
    writeln!(f, "# HELP postroom_{name} {help}\n# TYPE postroom_{name} gauge")?;
    samples.into_iter().try_for_each(|(labels, value)| writeln!(f, "postroom_{name}{labels} {value}"))
}

impl Metrics<'_> {
    /// A sample for each member that is described, and has such a value.
    fn of_members(&self, value: impl Fn(&MemberDetails) -> Option<u64>) -> Vec<(String, u64)> {
        let mut samples = Vec::new();
        for room in &self.0.rooms {
            for member in &room.members_not_active {
                let labels = format!(
                    r#"{{room="{}",room_external_id="{}",member="{}",state="{}"}}"#,
                    room.room,
                    room.external_id.as_deref().unwrap_or_default(),
                    member.id,
                    member.state
                );
                samples.extend(value(member).map(|value| (labels, value)));
            }
        }
        samples
    }
}

impl Display for Metrics<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Status { queues, dead_letters, members, paused_rooms, .. } = self.0;
        let depths =
            [("jobs", queues.jobs), ("relief", queues.relief)].into_iter().flat_map(|(queue, depth)| {
                [("waiting", depth.waiting), ("in_flight", depth.in_flight), ("delayed", depth.delayed)]
                    .map(|(state, count)| (format!(r#"{{queue="{queue}",state="{state}"}}"#), count))
            });
        gauge(f, "queue_messages", "Messages in the queues.", depths)?;

        let DeadLetters { jobs, records, batches } = *dead_letters;
        let dead = [("jobs", Some(jobs)), ("records", Some(records)), ("batches", batches)];
        let dead =
            dead.into_iter().filter_map(|(kind, count)| Some((format!(r#"{{kind="{kind}"}}"#), count?)));
        gauge(f, "dead_letters", "Work that waits for postroom redrive.", dead)?;

        let states = members.iter().map(|(state, count)| (format!(r#"{{state="{state}"}}"#), *count as u64));
        gauge(f, "members", "Members that are not active.", states)?;
        gauge(f, "paused_rooms", "Rooms that are paused.", [(String::new(), *paused_rooms as u64)])?;

        let since = self.of_members(|member| Some(Timestamp::parse(member.since.as_ref()?)?.seconds()));
        gauge(f, "member_since_timestamp_seconds", "When a member's state began.", since)?;
        let waiting = self.of_members(|member| Some(member.waiting as u64));
        gauge(f, "member_waiting_posts", "Posts in a member's backlog.", waiting)?;
        let age = self.of_members(|member| member.oldest_waiting_seconds);
        gauge(f, "member_oldest_waiting_seconds", "The age of the oldest of those.", age)
    }
}

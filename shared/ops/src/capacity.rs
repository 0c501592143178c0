//! Whether an account's Lambda limit is enough for a stack's rooms.
//!
//! Each Posta member may fetch the room's keys from ingest when a post arrives. One that is throttled
//! while it does may answer 401, which can count against it.

use postroom_core::ids::RoomName;
use postroom_outbound::MAX_CALLS;

use crate::checks::Finding;
use crate::error::Result;
use crate::ops::Ops;
use crate::rooms::RoomDetails;

/// Lambda's cap on synchronous calls, for each unit of concurrency.
const REQUESTS_A_SECOND: u64 = 10;

/// How often one of deliver's connections is used in a second, if members answer in 200 ms.
const CALLS_A_SECOND: u64 = 5;

#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// The account's concurrency that no function has reserved.
    pub account_limit: u64,
    /// The most that deliver's triggers start together.
    pub deliver_instances: u64,
}

impl Capacity {
    /// What is left for ingest while deliver and fanout are busy.
    fn fetches_a_second(self) -> u64 {
        self.account_limit.saturating_sub(self.deliver_instances + 1) * REQUESTS_A_SECOND
    }

    pub fn fits(self, members: u64) -> bool {
        members.min(self.deliver_instances * MAX_CALLS as u64 * CALLS_A_SECOND) <= self.fetches_a_second()
    }

    /// Each room comes with the number of its Posta members.
    fn check(self, rooms: &[(&RoomName, u64)]) -> Finding {
        let (limit, fetches) = (self.account_limit, self.fetches_a_second());
        let too_big =
            rooms.iter().filter(|(_, members)| !self.fits(*members)).max_by_key(|(_, members)| members);
        let remedy = "ask AWS for a higher limit, or lower DeliverConcurrency";
        match too_big {
            _ if fetches == 0 => {
                Err(format!("deliver alone can use up the account's Lambda limit of {limit}; {remedy}"))
            }
            Some((room, members)) => Err(format!(
                "the account's Lambda limit of {limit} is enough for rooms of about {fetches} members, and {room} has {members}; {remedy}"
            )),
            None if self.fits(u64::MAX) => {
                Ok(format!("the account's Lambda limit of {limit} is enough for rooms of any size"))
            }
            None => Ok(format!(
                "the account's Lambda limit of {limit} is enough for rooms of about {fetches} members"
            )),
        }
    }
}

impl Ops {
    pub async fn check_capacity(&self, capacity: Capacity, rooms: &[RoomDetails]) -> Result<Finding> {
        let mut large = Vec::new();
        for RoomDetails { room, members, .. } in rooms.iter().filter(|room| !capacity.fits(room.members)) {
            large.push((room, members.saturating_sub(self.webhook_members(room).await?.len() as u64)));
        }
        Ok(capacity.check(&large))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_of_ten_is_enough_for_tens_of_members_and_the_usual_one_for_any_room() {
        let with = |account_limit, deliver_instances| Capacity { account_limit, deliver_instances };
        assert!(with(10, 6).fits(30) && !with(10, 6).fits(31));
        assert!(with(1_000, 6).fits(100_000));
        assert!(with(1_000, 30).fits(9_000) && !with(1_000, 30).fits(100_000));
        assert!(with(10, 12).check(&[]).is_err());
    }
}

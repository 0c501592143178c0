//! Counts of delivered, failed and waiting posts, by the hour in which the post came.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::tracking::DeliveryState;
use crate::member_key::MemberKey;
use crate::post::PostRef;

/// As changes, they may be negative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub delivered: i64,
    pub failed: i64,
    pub waiting: i64,
}

/// Changes to one room's counts that are not yet stored, by hour and member.
#[derive(Debug, Clone, Default)]
pub struct Tally(pub BTreeMap<(u64, MemberKey), Counts>);

impl Counts {
    pub fn add(&mut self, state: DeliveryState, number: i64) {
        match state {
            DeliveryState::Delivered => self.delivered += number,
            DeliveryState::Failed => self.failed += number,
            DeliveryState::Waiting => self.waiting += number,
            DeliveryState::Cancelled => {}
        }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.delivered += other.delivered;
        self.failed += other.failed;
        self.waiting += other.waiting;
    }
}

impl Tally {
    /// A delivery stays counted when its post is sent again.
    pub fn note(
        &mut self,
        post: &PostRef,
        member: &MemberKey,
        from: Option<DeliveryState>,
        to: DeliveryState,
    ) {
        let counts = self.0.entry((post.received_at.hour(), member.clone())).or_default();
        if let Some(from) = from.filter(|from| *from != DeliveryState::Delivered) {
            counts.add(from, -1);
        }
        counts.add(to, 1);
    }

    pub fn merge(&mut self, other: Self) {
        for (key, counts) in other.0 {
            *self.0.entry(key).or_default() += counts;
        }
    }
}

//! What a webhook member gets, and what it got at earlier times.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::channels::Channels;
use crate::event_type::{EventType, TypeFilter};
use crate::limits::HISTORY;
use crate::time::Timestamp;

/// Of earlier filters, and of times in which the member was disabled. Past this, the oldest is forgotten.
const REMEMBERED: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    #[serde(default, skip_serializing_if = "TypeFilter::is_empty")]
    pub types: TypeFilter,
    #[serde(default, skip_serializing_if = "Channels::is_empty")]
    pub channels: Channels,
}

/// It is flattened into the member's endpoint.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    #[serde(flatten)]
    filter: Filter,
    /// Oldest first, each with the last moment at which it held.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_filters: Vec<(Timestamp, Filter)>,
    /// Oldest first. Each is from just after its first time, up to its second.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    disabled_times: Vec<(Timestamp, Timestamp)>,
}

/// A time in which the member got what one filter lets through. Both ends are included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period<'a> {
    pub since: Timestamp,
    pub until: Timestamp,
    pub filter: &'a Filter,
}

impl Filter {
    pub fn matches(&self, event_type: &EventType, channels: &Channels) -> bool {
        self.types.matches(event_type) && self.channels.admit(channels)
    }
}

impl Subscription {
    pub fn new(filter: Filter) -> Self {
        Self { filter, ..Self::default() }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn change_filter(&mut self, filter: Filter, now: Timestamp) {
        if filter != self.filter {
            self.earlier_filters.push((now, std::mem::replace(&mut self.filter, filter)));
            forget_old(&mut self.earlier_filters, |(until, _)| *until, now);
        }
    }

    /// It can be repeated for the same `since`.
    pub fn note_disabled(&mut self, since: Timestamp, now: Timestamp) {
        self.disabled_times.retain(|(known, _)| *known != since);
        self.disabled_times.push((since, now));
        forget_old(&mut self.disabled_times, |(_, until)| *until, now);
    }

    /// `None` while it was disabled.
    pub fn filter_at(&self, time: Timestamp) -> Option<&Filter> {
        let was_disabled = self.disabled_times.iter().any(|(after, until)| *after < time && time <= *until);
        let earlier = self.earlier_filters.iter().find(|(until, _)| time <= *until);
        (!was_disabled).then(|| earlier.map_or(&self.filter, |(_, filter)| filter))
    }

    /// Those between the two times, oldest first.
    pub fn periods(&self, mut since: Timestamp, until: Timestamp) -> Vec<Period<'_>> {
        let changes = self.earlier_filters.iter().map(|(until, _)| *until);
        let pauses = self.disabled_times.iter().flat_map(|(after, until)| [*after, *until]);
        let mut ends: Vec<Timestamp> = changes.chain(pauses).filter(|end| *end < until).collect();
        ends.push(until);
        ends.sort();

        let mut periods = Vec::new();
        for until in ends {
            if since <= until {
                periods.extend(self.filter_at(until).map(|filter| Period { since, until, filter }));
                since = until + Duration::from_millis(1);
            }
        }
        periods
    }
}

fn forget_old<T>(past: &mut Vec<T>, end_of: impl Fn(&T) -> Timestamp, now: Timestamp) {
    past.retain(|entry| now.since(end_of(entry)) <= HISTORY);
    past.drain(..past.len().saturating_sub(REMEMBERED));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_periods_follow_each_change_and_leave_out_the_times_of_being_disabled() {
        let at = Timestamp::from_millis;
        let only = |types: &str| Filter { types: types.parse().unwrap(), ..Filter::default() };
        let mut subscription = Subscription::new(only("a"));
        subscription.change_filter(only("b"), at(10));
        subscription.change_filter(only("c"), at(25));
        subscription.note_disabled(at(20), at(30));

        let periods = subscription.periods(at(5), at(40));
        let periods = periods.iter().map(|it| (it.since.millis(), it.until.millis(), it.filter.clone()));
        assert_eq!(Vec::from_iter(periods), [(5, 10, only("a")), (11, 20, only("b")), (31, 40, only("c"))]);
    }
}

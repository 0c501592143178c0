//! A room's and its webhook members' counts, in an item for each hour.
//!
//! A small room has all of them in one item. A larger one spreads its members over several by the first digits of
//! their ids, so that an item stays within a write unit and a job, whose members are neighbours, touches few.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use postroom_core::delivery::tally::{Counts, Tally};
use postroom_core::format::Kind;
use postroom_core::ids::WebhookId;
use postroom_core::limits::HISTORY;
use postroom_core::member_key::MemberKey;
use postroom_core::room::Room;
use postroom_core::time::{HOUR, Timestamp};

use super::item::{self, Item, number};
use super::keys::ItemKey;
use super::read::{Query, SortKeys};
use super::write::Condition;
use super::{Table, keys};
use crate::error::StoreError;

const MEMBERS_PER_ITEM: u64 = 64;
const MOST_DIGITS: usize = 3;

/// An update expression has at most 4 KB.
const ATTRIBUTES_PER_UPDATE: usize = 150;

const SIZE_FRESH_FOR: Duration = Duration::from_mins(10);
const SIZES_REMEMBERED: usize = 10_000;

/// The names of the three counts of a member, or else of the room.
fn attribute_names(member: Option<&WebhookId>) -> [String; 3] {
    let last_digits = member.and_then(|id| id.digits().get(8..)).unwrap_or_default();
    ["d", "f", "w"].map(|letter| format!("{letter}{last_digits}"))
}

fn first_digits(id: &WebhookId, count: usize) -> &str {
    id.digits().get(..count).unwrap_or_default()
}

impl Table {
    /// Unlike tracking, it must not be repeated.
    pub async fn add_to_counts(&self, room: &Room, Tally(mut changes): Tally) -> Result<(), StoreError> {
        changes.retain(|(hour, _), counts| {
            *counts != Counts::default() && self.now() < Timestamp::from_hour(*hour) + HISTORY + HOUR
        });
        let has_webhook = changes.keys().any(|(_, member)| member.is_webhook());
        let digits = if has_webhook { self.digits_for(room).await? } else { 0 };

        let mut items: BTreeMap<(&str, u64), BTreeMap<String, i64>> = BTreeMap::new();
        for ((hour, member), counts) in &changes {
            let id = if let MemberKey::Webhook(id) = member { Some(id) } else { None };
            let own = id.map(|id| (first_digits(id, digits), Some(id)));
            let of_room = (id.map_or("", |id| first_digits(id, digits.min(1))), None);
            for (group, member) in own.into_iter().chain([of_room]) {
                let attributes = items.entry((group, *hour)).or_default();
                for (name, change) in
                    attribute_names(member).into_iter().zip([counts.delivered, counts.failed, counts.waiting])
                {
                    *attributes.entry(name).or_default() += change;
                }
            }
        }

        let mut updates = Vec::new();
        for ((group, hour), attributes) in items {
            let changed = Vec::from_iter(attributes.into_iter().filter(|(_, change)| *change != 0));
            for some in changed.chunks(ATTRIBUTES_PER_UPDATE) {
                updates.push(self.add_to_item(keys::counts(room, group), hour, some.to_vec()));
            }
        }
        try_join_all(updates).await.map(drop)
    }

    async fn add_to_item(
        &self,
        pk: String,
        hour: u64,
        changes: Vec<(String, i64)>,
    ) -> Result<(), StoreError> {
        // The stamp keeps a try that applied and then failed from being applied again.
        let mut condition = Condition::new("attribute_not_exists(pk) OR #stamp <> :stamp")
            .bind(":stamp", number(self.retrier.platform.random.u32()))
            .bind(":v", number(Kind::HourlyCounts.newest()))
            .bind(":expiry", number((Timestamp::from_hour(hour) + HISTORY + HOUR).seconds()));
        let mut additions = Vec::new();
        for (index, (name, change)) in changes.into_iter().enumerate() {
            additions.push(format!("#{name} :n{index}"));
            condition = condition.bind(&format!(":n{index}"), number(change));
        }

        let update =
            format!("SET #v = :v, #stamp = :stamp, #expires_at = :expiry ADD {}", additions.join(", "));
        self.update(ItemKey { pk, sk: keys::hour(hour) }, &update, condition).await.map(drop)
    }

    /// Readers add up the items for every number of digits, so an old member count does no harm.
    async fn digits_for(&self, room: &Room) -> Result<usize, StoreError> {
        let known = self.room_sizes.lock().get(&room.name).copied();
        let members = match known.filter(|(_, read_at)| self.now().since(*read_at) < SIZE_FRESH_FOR) {
            Some((members, _)) => members,
            None => {
                let members = self.member_count(&room.name).await?;
                let mut sizes = self.room_sizes.lock();
                if sizes.len() >= SIZES_REMEMBERED {
                    sizes.clear();
                }
                sizes.insert(room.name.clone(), (members, self.now()));
                members
            }
        };
        Ok((0..MOST_DIGITS).find(|digits| members <= MEMBERS_PER_ITEM << (4 * digits)).unwrap_or(MOST_DIGITS))
    }

    /// A member's, or else the room's, by the hour.
    pub async fn counts(
        &self,
        room: &Room,
        member: Option<&WebhookId>,
        since: Timestamp,
    ) -> Result<BTreeMap<u64, Counts>, StoreError> {
        let groups: Vec<String> = match member {
            Some(id) => (0..=MOST_DIGITS).map(|count| first_digits(id, count).to_owned()).collect(),
            None => (0..16).map(|digit| format!("{digit:x}")).chain([String::new()]).collect(),
        };
        let names = attribute_names(member);
        let read = async |group: &String| {
            let query = Query {
                sort_keys: SortKeys::Between(keys::hour(since.hour()), "~".to_owned()),
                ..Query::of(keys::counts(room, group))
            };
            let mut found = Vec::new();
            let mut after = None;
            loop {
                let page = self.page_of_items(&query, after).await?;
                found.extend(page.items.iter().filter_map(|item| counts_in(item, &names)));
                after = page.next;
                if after.is_none() {
                    return Ok::<_, StoreError>(found);
                }
            }
        };

        let mut hours: BTreeMap<u64, Counts> = BTreeMap::new();
        for (hour, counts) in try_join_all(groups.iter().map(&read)).await?.into_iter().flatten() {
            *hours.entry(hour).or_default() += counts;
        }
        Ok(hours)
    }
}

fn counts_in(item: &Item, names: &[String; 3]) -> Option<(u64, Counts)> {
    let count = |name: &String| item.get(name)?.as_n().ok()?.parse().ok();
    let [delivered, failed, waiting] = names.each_ref().map(|name| count(name).unwrap_or(0));
    Some((item::text(item, "sk")?.parse().ok()?, Counts { delivered, failed, waiting }))
}

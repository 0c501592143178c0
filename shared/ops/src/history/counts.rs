//! How many of a room's or a member's posts were delivered, have failed and wait.

use std::collections::BTreeMap;

use futures::future::try_join;
use postroom_core::delivery::tally::Counts;
use postroom_core::delivery::tracking::DeliveryState::{Failed, Waiting};
use postroom_core::limits::HISTORY;
use postroom_core::member_key::MemberKey;
use postroom_core::room::Room;
use postroom_core::time::{MINUTE, Timestamp};
use postroom_store::{Order, Page};
use serde::Serialize;
use utoipa::ToSchema;

use super::gaps::Gap;
use crate::error::{Error, Result};
use crate::ops::Ops;

/// Up to this many failed or waiting posts are counted one by one.
const COUNTED: usize = 1_000;

/// Of the posts that came while a member was removed, this many pages are read.
const GAP_PAGES: usize = 4;

/// The removed members whose missed posts a room's counts include.
const GAPS_OF_A_ROOM: usize = 20;

#[derive(Debug, Serialize, ToSchema)]
pub struct Stats {
    /// The start of the first hour.
    pub since: String,
    #[serde(flatten)]
    pub total: Numbers,
    /// Oldest first, by the hour in which the post came. Hours without any are left out.
    pub hours: Vec<Hour>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Hour {
    /// Its start.
    pub hour: String,
    #[serde(flatten)]
    pub numbers: Numbers,
    #[serde(skip)]
    pub start: Timestamp,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct Numbers {
    /// A post that is sent again and delivered counts again.
    pub delivered: u64,
    pub failed: u64,
    pub waiting: u64,
}

/// A number that was counted only so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AtLeast {
    pub count: usize,
    pub is_more: bool,
}

/// What a member has not had.
#[derive(Debug, Clone, Copy, Default)]
pub struct Outstanding {
    pub missed: AtLeast,
    /// In its backlog, or for a retry.
    pub waiting: AtLeast,
}

impl From<Counts> for Numbers {
    fn from(counts: Counts) -> Self {
        let [delivered, failed, waiting] =
            [counts.delivered, counts.failed, counts.waiting].map(|count| count.try_into().unwrap_or(0));
        Self { delivered, failed, waiting }
    }
}

impl Numbers {
    pub fn add(&mut self, other: Self) {
        self.delivered += other.delivered;
        self.failed += other.failed;
        self.waiting += other.waiting;
    }
}

impl AtLeast {
    fn add<T>(&mut self, page: &Page<T>) {
        self.count += page.items.len();
        self.is_more |= page.next.is_some();
    }
}

impl Ops {
    /// A member's, or else the room's. They reach back 30 days at most.
    pub async fn stats(
        &self,
        room: &Room,
        member: Option<&MemberKey>,
        since: Option<Timestamp>,
    ) -> Result<Stats> {
        self.require_indexed(room).await?;
        let since = Timestamp::from_hour(since.unwrap_or(Timestamp::EPOCH).max(self.now() - HISTORY).hour());
        let (mut hours, gaps) = match member {
            Some(key) => {
                self.standing(room, key).await?;
                (self.hourly(room, member, since).await?, Vec::from_iter(self.subject(room, key).await?.gap))
            }
            None => (
                self.hourly(room, None, since).await?,
                self.gaps_after(&room.name, None, GAPS_OF_A_ROOM).await?,
            ),
        };

        for gap in gaps.iter().filter(|gap| gap.member.key.is_webhook()) {
            // Its retries have not all come round to find it gone.
            let waited = self
                .table
                .posts_tracked_as(Waiting, &room.name, Some(&gap.member.key), since, COUNTED)
                .await?;
            for post in waited.items {
                *hours.entry(post.received_at.hour()).or_default() +=
                    Counts { delivered: 0, failed: 1, waiting: -1 };
            }
            for time in self.missed_in(room, gap).await?.items.into_iter().filter(|time| *time >= since) {
                hours.entry(time.hour()).or_default().failed += 1;
            }
        }

        let mut stats = Stats { since: since.to_string(), total: Numbers::default(), hours: Vec::new() };
        for (hour, counts) in hours {
            let start = Timestamp::from_hour(hour);
            let numbers = Numbers::from(counts);
            stats.total.add(numbers);
            stats.hours.extend((numbers != Numbers::default()).then(|| Hour {
                hour: start.to_string(),
                numbers,
                start,
            }));
        }
        Ok(stats)
    }

    /// A crash can leave the stored counts a little off. So where few posts have failed or wait, those are counted anew.
    async fn hourly(
        &self,
        room: &Room,
        member: Option<&MemberKey>,
        since: Timestamp,
    ) -> Result<BTreeMap<u64, Counts>> {
        let id =
            member.map(|key| if let MemberKey::Webhook(id) = key { Ok(id) } else { Err(Error::NotAWebhook) });
        let mut hours = self.table.counts(room, id.transpose()?, since).await?;

        let since = since.max(room.created_at);
        for state in [Failed, Waiting] {
            let tracked = self.table.posts_tracked_as(state, &room.name, member, since, COUNTED).await?;
            if tracked.next.is_none() {
                for counts in hours.values_mut() {
                    *(if state == Failed { &mut counts.failed } else { &mut counts.waiting }) = 0;
                }
                tracked
                    .items
                    .iter()
                    .for_each(|post| hours.entry(post.received_at.hour()).or_default().add(state, 1));
            }
        }
        Ok(hours)
    }

    /// Of the posts that the room still keeps.
    pub async fn outstanding(&self, room: &Room, key: &MemberKey, is_removed: bool) -> Result<Outstanding> {
        self.require_indexed(room).await?;
        let since = room.kept_since(self.now());
        let tracked = |state| self.table.posts_tracked_as(state, &room.name, Some(key), since, COUNTED);
        let (failed, waiting) = try_join(tracked(Failed), tracked(Waiting)).await?;

        let mut outstanding = Outstanding::default();
        outstanding.missed.add(&failed);
        match if is_removed { self.subject(room, key).await?.gap } else { None } {
            Some(gap) => {
                outstanding.missed.add(&waiting);
                outstanding.missed.add(&self.missed_in(room, &gap).await?);
            }
            None => outstanding.waiting.add(&waiting),
        }
        Ok(outstanding)
    }

    /// When the latest posts came that were for the member while it was removed.
    async fn missed_in(&self, room: &Room, gap: &Gap) -> Result<Page<Timestamp>> {
        let spans = self.spans_of_gap(room, gap).await?;
        let mut missed = Page { items: Vec::new(), next: None };
        for _ in 0..GAP_PAGES {
            let after = missed.next.as_deref();
            let page = self
                .table
                .posts_among(&room.name, &spans, Order::NewestFirst, after, COUNTED / GAP_PAGES)
                .await?;
            let mut posts = Vec::from_iter(
                page.items.iter().filter(|post| gap.has_cost(post)).map(|post| post.reference()),
            );

            // Those from the very moment of the removal may have had an attempt.
            let doubtful = posts.iter().filter(|post| post.received_at.since(gap.since) < MINUTE);
            let tracked =
                self.table.tracked(Vec::from_iter(doubtful.map(|post| (post, &gap.member.key)))).await?;
            posts.retain(|post| !tracked.contains_key(&(post.id.clone(), gap.member.key.clone())));

            missed.items.extend(posts.iter().map(|post| post.received_at));
            missed.next = page.next;
            if missed.next.is_none() {
                break;
            }
        }
        Ok(missed)
    }
}

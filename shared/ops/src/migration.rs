//! Adding what versions 1 and 2 stored to the index and to the counts. Each room notes how far that has come.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, TryStreamExt, stream};
use postroom_core::delivery::outcome::Outcome;
use postroom_core::delivery::tally::Tally;
use postroom_core::delivery::tracking::{DeliveryState, Tracked};
use postroom_core::limits::HISTORY;
use postroom_core::post::PostRef;
use postroom_core::room::Room;
use postroom_core::task::{Indexing, Task};
use postroom_core::time::{HOUR, Timestamp};
use postroom_core::work::{Work, WorkDone};
use postroom_store::Migration;

use crate::background::Planned;
use crate::error::{Error, Result};
use crate::history::delivery::{attempts_by_member, last_outcome};
use crate::ops::Ops;
use crate::tasks::TaskProgress;

const ROOMS_PER_STEP: usize = 500;
const POSTS_AT_ONCE: usize = 16;

impl Ops {
    pub fn plan_migration(&self) -> Planned {
        self.plan(None, Work::Migrate { after: None })
    }

    /// Leaves it to the background, unless it is done or has been begun within the hour.
    pub async fn start_migration(&self) -> Result<()> {
        match self.table.migration().await? {
            Some(Migration::Done) => return Ok(()),
            Some(Migration::Begun { at }) if self.now().since(at) < HOUR => return Ok(()),
            _ => {}
        }
        self.hand_over(self.plan_migration()).await?;
        Ok(self.table.set_migration(Migration::Begun { at: self.now() }).await?)
    }

    /// For what only the index can answer of the whole stack.
    pub(crate) async fn require_migrated(&self) -> Result<()> {
        let until = self.patience_ends.unwrap_or(Timestamp::MAX);
        if self.table.migration().await? == Some(Migration::Done)
            || self.work_until(&mut self.plan_migration().long, until).await?
        {
            return Ok(());
        }
        self.start_migration().await?;
        Err(Error::NotIndexed)
    }

    /// The same for one room.
    pub(crate) async fn require_indexed(&self, room: &Room) -> Result<()> {
        while !room.is_indexed() && self.step(&room.name, &Task::Index).await?.is_some() {
            if self.patience_ends.is_some_and(|end| self.now() >= end) {
                self.start_migration().await?;
                return Err(Error::NotIndexed);
            }
        }
        Ok(())
    }

    pub(crate) async fn migration_step(
        &self,
        after: Option<String>,
        done: &mut WorkDone,
    ) -> Result<Option<Work>> {
        let page = self.table.rooms_after(after.clone(), ROOMS_PER_STEP).await?;
        let Some(position) = page.items.iter().position(|room| !room.is_indexed()) else {
            done.rooms += page.items.len();
            if page.next.is_none() {
                self.table.set_migration(Migration::Done).await?;
            }
            return Ok(page.next.map(|after| Work::Migrate { after: Some(after) }));
        };

        done.rooms += position;
        let mut room = Some(page.items[position].clone());
        // A small room is done in one go, so that the list of rooms is not read for each of its stages.
        for _ in 0..3 {
            let Some(unindexed) = room.filter(|room| !room.is_indexed()) else { break };
            done.looked_at += self.index_step(&unindexed).await?.looked_at;
            room = self.table.room(&unindexed.name).await?;
        }
        let last_done = position.checked_sub(1).map(|last| page.items[last].name.to_string());
        Ok(Some(Work::Migrate { after: last_done.or(after) }))
    }

    pub(crate) async fn index_step(&self, room: &Room) -> Result<TaskProgress> {
        let name = &room.name;
        let members_after = async |after| {
            Ok::<_, Error>(
                self.table
                    .index_members(name, after)
                    .await?
                    .map_or(Indexing::Removals(None), Indexing::Members),
            )
        };
        let mut posts = Vec::new();
        let next = match room.indexing.clone() {
            Indexing::NotBegun => members_after(None).await?,
            Indexing::Members(after) => members_after(Some(after)).await?,
            Indexing::Removals(after) => {
                let next = self.table.index_removals(name, after).await?;
                next.map_or(Indexing::Posts(None), |after| Indexing::Removals(Some(after)))
            }
            Indexing::Posts(after) => {
                let page = self.table.index_posts(name, after).await?;
                posts = page.items;
                page.next.map_or(Indexing::Done, |after| Indexing::Posts(Some(after)))
            }
            Indexing::Done => Indexing::Done,
        };

        let recent = posts.iter().filter(|post| self.now().since(post.received_at) < HISTORY);
        let each = Vec::from_iter(recent.map(|post| self.track_old_post(post)));
        let tallies: Vec<(Tally, Tally)> = stream::iter(each).buffered(POSTS_AT_ONCE).try_collect().await?;

        // Of several workers that did this page, only the one that moves the marker counts its deliveries.
        let has_moved = AtomicBool::new(false);
        let move_on = |stored: &mut Room| {
            let is_ours = stored.indexing == room.indexing;
            has_moved.store(is_ours, Ordering::Relaxed);
            if is_ours {
                stored.indexing = next.clone();
            }
            Ok::<_, Error>(())
        };
        self.table.change_room(name, move_on).await?;

        let has_moved = has_moved.into_inner();
        let mut total = Tally::default();
        for (tracked, delivered) in tallies {
            total.merge(tracked);
            total.merge(if has_moved { delivered } else { Tally::default() });
        }
        self.table.add_to_counts(room, total).await?;
        Ok(TaskProgress { looked_at: posts.len(), members_removed: 0 })
    }

    /// Returns what tracking it changed, and the deliveries that nobody has counted.
    async fn track_old_post(&self, post: &PostRef) -> Result<(Tally, Tally)> {
        let indexed = self.table.records_to_index(post).await?;
        let mut delivered = Tally::default();
        for old in indexed.iter().filter(|indexed| !indexed.is_counted) {
            old.record
                .delivered
                .iter()
                .for_each(|member| delivered.note(post, member, None, DeliveryState::Delivered));
        }

        let records = Vec::from_iter(indexed.into_iter().map(|indexed| indexed.record));
        let mut states = BTreeMap::new();
        for (member, attempts) in attempts_by_member(&records) {
            let outcome = last_outcome(&attempts).filter(|outcome| *outcome != Outcome::Delivered);
            let state = outcome.and_then(DeliveryState::after);
            states.extend(state.map(|state| (member, (state, outcome == Some(Outcome::Held)))));
        }

        let members = self.table.members_named(&post.room, &Vec::from_iter(states.keys().copied())).await?;
        let mut changed = Tally::default();
        for (key, (state, was_held)) in states {
            // A backlog ends with its membership, so a member that is not held now has none.
            let may_get_it = members.iter().any(|it| it.key == *key && (!was_held || it.health.is_held()));
            let state =
                if state == DeliveryState::Waiting && !may_get_it { DeliveryState::Failed } else { state };
            let tracked = Tracked { post: post.clone(), member: key.clone(), round: post.received_at, state };
            changed.merge(self.table.track(&tracked).await?);
        }
        Ok((changed, delivered))
    }
}

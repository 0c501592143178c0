//! One job of the chain that serves a member from its backlog.

mod catch_up;
mod entries;
pub mod hand_over;
mod probe;
mod reader;
mod turns;

use std::pin::pin;

use std::time::Duration;

use futures::future::{Either, select};
use postroom_core::delivery::chain::{ChainUpdate, Claim, StepEnd, StepReason};
use postroom_core::delivery::message::{BacklogJob, Purpose};
use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::health::{Health, NextStep};
use postroom_core::member::Member;
use postroom_runtime::metrics::Metric;

use self::entries::{Entries, Snapshot};
use self::turns::Turns;
use crate::error::JobError;
use crate::invocation::Invocation;

/// A step ends this many posts of a member that is banned or disabled. The next one looks whether it still is.
const ENDED_PER_STEP: usize = 100;

/// A step may last most of a minute, and the counts should not wait that long.
const COUNT_EVERY: Duration = Duration::from_secs(5);

pub async fn run(invocation: &Invocation<'_>, job: &BacklogJob) -> Result<(), JobError> {
    let table = &invocation.trouble_table;
    let read_at = invocation.now();
    let room = table.room(&job.room).await?.ok_or(JobError::RoomDeleted)?;
    let request_step = |why| hand_over::request_step_for(invocation, &room, job, why);
    let entries = Entries::new(invocation, &room, job);
    let token = match &job.purpose {
        Purpose::Step { token, .. } => token,
        Purpose::Wake => return request_step(StepReason::Member).await.map(drop).map_err(JobError::from),
        Purpose::Resume if request_step(StepReason::Operator).await? => return Ok(()),
        Purpose::Resume => return close(invocation, &entries, job).await,
    };

    let run_id = invocation.random_id();
    let update = ChainUpdate {
        job_id: job.id(),
        run_id: &run_id,
        schedule: &invocation.deliver.schedule,
        now: read_at,
    };
    let claim = |health: &mut Health, now| health.claim_step(token, ChainUpdate { now, ..update });
    let Some((member, claim)) = table.change_health(&room.name, &job.member, claim).await? else {
        return close(invocation, &entries, job).await;
    };
    let (member, next) = match claim {
        Claim::Stale => (member, None),
        Claim::Queue(next) => (member, Some(next)),
        Claim::Won => {
            let turns = Turns::new(invocation, update, Snapshot { room: room.clone(), member, read_at });
            let step = counting_meanwhile(invocation, take_step(invocation, &entries, turns, update));
            let Some(finished) = step.await? else { return close(invocation, &entries, job).await };
            finished
        }
    };

    if let Some(next) = next {
        invocation.jobs.send(vec![BacklogJob::step(&room.name, &member, next, &run_id)]).await?;
    } else if member.health.next_step().is_none() && !entries.backlog.is_empty().await? {
        // The chain has ended, here or in an earlier run of this job. A post may have come just before it did.
        request_step(StepReason::Post).await?;
    }
    Ok(())
}

/// The membership has ended. Its posts are on record as not delivered, and restoring it sends them.
async fn close(invocation: &Invocation<'_>, entries: &Entries<'_>, job: &BacklogJob) -> Result<(), JobError> {
    if !entries.end_backlog(Reason::NoLongerMember).await? {
        invocation.jobs.send(vec![job.clone()]).await?;
    }
    Ok(())
}

async fn counting_meanwhile<T>(invocation: &Invocation<'_>, step: impl Future<Output = T>) -> T {
    let mut step = Box::pin(step);
    loop {
        if let Some(result) = invocation.clock().within(COUNT_EVERY, &mut step).await {
            return result;
        }
        let counting = pin!(invocation.ledger.store_counts(&invocation.table));
        if let Either::Left((result, counting)) = select(&mut step, counting).await {
            counting.await;
            return result;
        }
    }
}

/// Returns the member afterwards and the next step, or `None` if the membership has ended.
async fn take_step(
    invocation: &Invocation<'_>,
    entries: &Entries<'_>,
    mut turns: Turns<'_>,
    update: ChainUpdate<'_>,
) -> Result<Option<(Member, Option<NextStep>)>, JobError> {
    let before = turns.snapshot();
    let Snapshot { room, member, .. } = &*before;

    let mut failed_probe = None;
    let is_disabled = member.health.disabled_since.is_some();
    let is_paused = before.is_paused() && !is_disabled;
    if is_paused {
        // It makes no call, and the chain ends.
    } else if is_disabled || room.is_sweeping(&member.key) {
        let page = entries.backlog.oldest(None, ENDED_PER_STEP).await?;
        entries
            .end_all(&page, Outcome::Skipped(if is_disabled { Reason::Disabled } else { Reason::Banned }))
            .await?;
    } else {
        let needs_probe = member.health.down().is_some() || member.health.stalled_since().is_some();
        if needs_probe {
            failed_probe = probe::run(invocation, entries, &mut turns).await?;
        }
        if !needs_probe || entries.progress().has_succeeded {
            catch_up::run(invocation, entries, &mut turns).await?;
        }
    }

    let oldest = if is_paused { None } else { entries.backlog.first().await? };
    let oldest = oldest.map(|entry| entry.post.received_at);
    let progress = entries.progress();
    if progress.has_succeeded && member.health.is_further_behind(oldest, invocation.now()) {
        tracing::warn!(room = %room.name, member = %member.key, "member is falling further behind");
        invocation.deliver.platform.metrics.add(Metric::MembersFallingBehind, 1);
    }

    let was_held_back =
        progress.was_throttled || turns.has_waited_in_vain || member.health.stalled_since().is_some();
    let end = StepEnd {
        oldest,
        failed_probe,
        is_stalled: was_held_back && !progress.has_moved_on,
        is_caught_up: turns.is_caught_up,
        not_before: turns.not_before(),
        window: turns.window(),
    };
    let finish = |health: &mut Health, now| health.finish_step(&end, ChainUpdate { now, ..update });
    let finished = invocation.trouble_table.change_health(&room.name, &member.into(), finish).await?;

    if !is_paused && !is_disabled && finished.as_ref().is_some_and(|(after, _)| !after.health.is_held()) {
        tracing::info!(room = %room.name, member = %member.key, "member caught up");
    }
    Ok(finished)
}

//! One probe job: a step in the chain that serves a held member from its backlog.

mod step;

use postroom_core::delivery::message::{ProbeJob, Purpose};
use postroom_core::delivery::probing::{Caller, ProbeClaim, ProbeReason, StepEnd};
use postroom_core::room::Room;

use self::step::Step;
use crate::hold;
use crate::invocation::{Invocation, JobError};

/// `message_id` stays the same when SQS hands the message out again, and differs for any copy of it.
pub async fn run(invocation: &Invocation<'_>, job: &ProbeJob, message_id: &str) -> Result<(), JobError> {
    let room = invocation.table.room(&job.room).await?.ok_or(JobError::RoomDeleted)?;
    let why = match &job.purpose {
        Purpose::Step { token, .. } => return take_step(invocation, &room, job, token, message_id).await,
        Purpose::Wake => ProbeReason::Member,
        Purpose::Resume => ProbeReason::Operator,
    };
    Ok(hold::request_probes(invocation, &room, std::slice::from_ref(&job.member), why, message_id).await?)
}

async fn take_step(
    invocation: &Invocation<'_>,
    room: &Room,
    job: &ProbeJob,
    token: &str,
    message_id: &str,
) -> Result<(), JobError> {
    let (table, fresh_token) = (&invocation.table, invocation.deliver.platform.random.token());
    let caller = |now| Caller {
        id: message_id,
        fresh_token: &fresh_token,
        schedule: &invocation.deliver.schedule,
        now,
    };
    let claimed =
        table.change_health(&room.name, &job.member, |health, now| health.claim_probe(token, caller(now)));
    let Some((member, claim)) = claimed.await? else { return Ok(()) };
    let (member, next) = match claim {
        ProbeClaim::Stale => (member, None),
        ProbeClaim::Done(next) => (member, Some(next)),
        ProbeClaim::Won => {
            let is_paused = room.paused_since.is_some() || member.health.paused_since.is_some();
            let end = if is_paused {
                StepEnd::default()
            } else {
                Step::new(invocation, room, &member).take().await?
            };
            let finished = table.change_health(&room.name, &job.member, |health, now| {
                health.finish_step(token, &end, caller(now))
            });
            let Some((after, next)) = finished.await? else { return Ok(()) };
            if !after.health.is_held() && !is_paused {
                tracing::info!(room = %room.name, member = %after.key, "member caught up");
            }
            (after, next)
        }
    };
    if let Some(next) = next {
        return Ok(invocation.queues.send(vec![ProbeJob::step(&room.name, &member, next)]).await?);
    }
    // The chain has ended, here or in an earlier run of this job. A post may have come just before it did.
    if member.health.probe().is_none() && !table.backlog(&room.name, &member.membership).is_empty().await? {
        hold::request_probes(
            invocation,
            room,
            std::slice::from_ref(&job.member),
            ProbeReason::Post,
            message_id,
        )
        .await?;
    }
    Ok(())
}

//! Putting posts into backlogs, and seeing to it that a step comes for them.
//!
//! A job writes its entry and then reads the member again. The last step releases the member and then
//! reads the backlog again. So whichever of the two comes second sees what the other did.

use std::slice;

use futures::future::try_join_all;
use postroom_core::delivery::backlog::Waiting;
use postroom_core::delivery::chain::{ChainUpdate, StepReason};
use postroom_core::delivery::job::{Job, Recipient};
use postroom_core::delivery::message::BacklogJob;
use postroom_core::delivery::outcome::Outcome;
use postroom_core::delivery::record::JobRecord;
use postroom_core::health::Health;
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_store::StoreError;

use crate::invocation::Invocation;

pub struct StepRequest {
    pub member: Recipient,
    /// As it was read after the member's entry was written.
    pub health: Health,
    pub why: StepReason,
}

impl StepRequest {
    pub fn new(member: Member, why: StepReason) -> Self {
        Self { member: (&member).into(), health: member.health, why }
    }

    /// Most posts find a step on its way, and need neither a read of their own nor a write.
    fn is_needed(&self, invocation: &Invocation<'_>, job_id: &str) -> bool {
        let update =
            ChainUpdate { job_id, run_id: "", schedule: &invocation.deliver.schedule, now: invocation.now() };
        let mut health = self.health.clone();
        health.request_step(self.why, update).is_some() || health != self.health
    }
}

/// The caller must go on with [`request_steps`].
pub async fn write_entries(
    invocation: &Invocation<'_>,
    job: &Job,
    members: impl Iterator<Item = &Recipient>,
) -> Result<(), StoreError> {
    let members: Vec<&Recipient> = members.collect();
    if members.is_empty() {
        return Ok(());
    }

    let entry = Waiting::of(job, invocation.random_id());
    let table = &invocation.trouble_table;
    let writes: Vec<_> =
        members.iter().map(|member| table.backlog(&job.post.room, &member.membership).put(&entry)).collect();
    try_join_all(writes).await.map(drop)
}

/// Holds each of the members, and queues a step for those that will not get one in good time.
pub async fn request_steps(
    invocation: &Invocation<'_>,
    room: &Room,
    mut requests: Vec<StepRequest>,
    job_id: &str,
) -> Result<(), StoreError> {
    // A disabled member's step only empties its backlog, which a pause does not prevent.
    let may_wait =
        room.paused_since.is_some() && requests.iter().all(|it| it.health.disabled_since.is_none());
    if requests.is_empty() || (may_wait && leave_to_resuming(invocation, room, &requests).await?) {
        return Ok(());
    }
    let run_id = invocation.random_id();
    let update = |now| ChainUpdate { job_id, run_id: &run_id, schedule: &invocation.deliver.schedule, now };

    requests.retain(|request| request.is_needed(invocation, job_id));

    let change = async |StepRequest { member, why, .. }: &StepRequest| {
        let request = |health: &mut Health, now| health.request_step(*why, update(now));
        let changed = invocation.trouble_table.change_health(&room.name, member, request).await?;
        Ok::<_, StoreError>(
            changed.and_then(|(member, step)| Some(BacklogJob::step(&room.name, &member, step?, &run_id))),
        )
    };
    let steps = try_join_all(requests.iter().map(&change)).await?;
    invocation.jobs.send(steps.into_iter().flatten().collect()).await
}

/// Resuming a room starts a step for each member that it finds held. So if the room is still
/// paused once these are held, they can be left to that.
async fn leave_to_resuming(
    invocation: &Invocation<'_>,
    room: &Room,
    requests: &[StepRequest],
) -> Result<bool, StoreError> {
    let table = &invocation.trouble_table;
    let hold = async |request: &StepRequest| {
        if !request.health.is_held() {
            table
                .change_health(&room.name, &request.member, |health, now| _ = health.start_hold(now))
                .await?;
        }
        Ok::<_, StoreError>(())
    };
    try_join_all(requests.iter().map(&hold)).await?;
    Ok(table.room(&room.name).await?.is_none_or(|room| room.paused_since.is_some()))
}

/// For a job that was done before. A twin of it may have written the records, whatever they say,
/// while this one stopped short of queueing a step.
pub async fn request_steps_again(
    invocation: &Invocation<'_>,
    room: &Room,
    job: &Job,
    records: &[JobRecord],
) -> Result<(), StoreError> {
    let table = &invocation.trouble_table;
    let job_id = job.id.as_str();

    let mut requests = Vec::new();
    for member in table.current_members(&room.name, &job.members).await? {
        let was_ours_to_queue = member.health.next_step().is_some_and(|step| step.queued_by == job_id);
        let was_left_waiting =
            |record: &JobRecord| record.undelivered.get(&member.key).is_some_and(Outcome::is_waiting);
        let may_wait = member.health.is_held() || records.iter().any(was_left_waiting);

        let request = StepRequest::new(member, StepReason::Post);
        let backlog = table.backlog(&room.name, &request.member.membership);
        if was_ours_to_queue
            || (may_wait && request.is_needed(invocation, job_id) && !backlog.is_empty().await?)
        {
            requests.push(request);
        }
    }
    request_steps(invocation, room, requests, job_id).await
}

/// As [`request_steps`], for a member that has not been read. Says whether its membership stands.
pub async fn request_step_for(
    invocation: &Invocation<'_>,
    room: &Room,
    job: &BacklogJob,
    why: StepReason,
) -> Result<bool, StoreError> {
    let members = invocation.trouble_table.current_members(&room.name, slice::from_ref(&job.member)).await?;
    let is_member = !members.is_empty();
    let requests = members.into_iter().map(|member| StepRequest::new(member, why)).collect();
    request_steps(invocation, room, requests, job.id()).await?;
    Ok(is_member)
}

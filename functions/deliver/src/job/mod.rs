//! One job: an attempt at one post for each of its members, all at once.

mod outcomes;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::join;
use futures::stream::FuturesUnordered;
use postroom_core::delivery::chain::StepReason;
use postroom_core::delivery::job::{Job, Recipient};
use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::delivery::record::JobRecord;
use postroom_core::member::Member;
use postroom_core::member_key::MemberKey;
use postroom_core::post::Post;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_store::Members;

use self::outcomes::{Ended, Outcomes};
use crate::backlog::hand_over;
use crate::error::JobError;
use crate::executor::{self, Attempt, Call};
use crate::gauge::Share;
use crate::invocation::Invocation;
use crate::ledger::Origin;

/// An update of the stack takes about this long.
const WAIT_FOR_UPDATE: Duration = Duration::from_mins(1);

/// A job, with what the table has for it.
pub struct ReadJob<'a> {
    job: &'a Job,
    room: Room,
    read_at: Timestamp,
    post: Option<Post>,
    record: Option<JobRecord>,
    starting: Share<'a>,
}

/// One request for all of them. An item that cannot be read fails only the jobs that need it.
pub async fn read_all<'a>(
    invocation: &'a Invocation<'_>,
    jobs: &[&'a Job],
) -> Result<Vec<Result<ReadJob<'a>, JobError>>, JobError> {
    let starting: Vec<Share<'_>> =
        jobs.iter().map(|job| invocation.starting.add(job.members.len())).collect();
    let read_at = invocation.now();
    let items = invocation.table.job_items(jobs).await?;

    let decode = |(&job, starting)| {
        let room = items.room(job)?.ok_or(JobError::RoomDeleted)?;
        Ok(ReadJob { job, room, read_at, post: items.post(job)?, record: items.record(job)?, starting })
    };
    Ok(jobs.iter().zip(starting).map(decode).collect())
}

pub async fn run(invocation: &Invocation<'_>, read: Result<ReadJob<'_>, JobError>) -> Result<(), JobError> {
    let ReadJob { job: whole, room, read_at, post, record, starting } = read?;
    let Some(job) = skip_what_is_done(invocation, &room, whole, record).await? else { return Ok(()) };
    let Some(post) = post else {
        let expired = |_: &_| Some((Outcome::Skipped(Reason::PostExpired), None));
        invocation
            .put_record(&room, &job, JobRecord::new(&job, invocation.now(), expired), Origin::Job)
            .await?;
        return Ok(());
    };
    let _post_bytes = invocation.post_bytes.add(post.bytes());
    let outgoing = invocation.deliver.destinations.outgoing(&room, &post, &job, &invocation.table)?;

    let superseded = superseded_members(invocation, &job).await?;
    // Those that are too new are retried apart from the rest. A job of nobody else fails, so the queue brings it again.
    let members = invocation.members.current(&room.name, &job.members).await?;
    let members = if members.readable.is_empty() { members.unless_too_new()? } else { members };

    let (report, reports) = mpsc::unbounded();
    let calls = FuturesUnordered::new();
    for recipient in &job.members {
        let member = match superseded.contains(&recipient.key) {
            true => Err(Outcome::Skipped(Reason::Superseded)),
            false => member_to_call(recipient, &members, &room, invocation.now()),
        };
        match member {
            Ok(member) => {
                calls.push(call(invocation, Call { room: &room, job: &job, member, outgoing: &outgoing }))
            }
            Err(outcome) => {
                let attempt = Ok(Attempt::without_call(outcome, invocation.now()));
                let _ = report.unbounded_send(Ended {
                    member: recipient.clone(),
                    attempt,
                    why_waiting: StepReason::Post,
                });
            }
        }
    }
    drop(starting);

    // Every call runs to its end, even if the store fails for another member.
    let outcomes = Outcomes::new(invocation, &room, read_at, &post, &whole.id, job.clone());
    let (_, recorded) = join(calls.map(Ok).forward(report), outcomes.record_as_they_come(reports)).await;
    recorded
}

/// Those to whom a retry's post has been sent again since, or delivered.
async fn superseded_members(invocation: &Invocation<'_>, job: &Job) -> Result<BTreeSet<MemberKey>, JobError> {
    if job.attempt == 1 {
        return Ok(BTreeSet::new());
    }
    let wanted = Vec::from_iter(job.members.iter().map(|member| (&job.post, &member.key)));
    let tracked = invocation.table.tracked(wanted).await?;
    Ok(tracked
        .into_values()
        .filter(|tracked| tracked.supersedes(job))
        .map(|tracked| tracked.member)
        .collect())
}

/// For a job that has come before. Queues what its records name, and returns what they leave open.
async fn skip_what_is_done(
    invocation: &Invocation<'_>,
    room: &Room,
    whole: &Job,
    mut record: Option<JobRecord>,
) -> Result<Option<Job>, JobError> {
    let mut rest = Some(whole.clone());
    let mut records = Vec::new();
    let mut retries = Vec::new();
    while let Some((done, job)) = record.take().zip(rest.as_ref()) {
        invocation.ledger.note(room, job, &done, Origin::EarlierRun).await?;
        retries.extend(done.retries(job));
        rest = done.rest(job);
        records.push(done);
        if let Some(rest) = &rest {
            record = invocation.table.record(rest).await?;
        }
    }

    if !records.is_empty() {
        tracing::info!(room = %room.name, post = %whole.post.id, job = %whole.id, "job was done before");
        hand_over::request_steps_again(invocation, room, whole, &records).await?;
        invocation.jobs.send(retries).await?;
    }
    Ok(rest)
}

/// The error is the outcome for one that this job does not call.
fn member_to_call<'a>(
    recipient: &Recipient,
    members: &'a Members,
    room: &Room,
    now: Timestamp,
) -> Result<&'a Member, Outcome> {
    let Ok(index) = members.readable.binary_search_by(|member| member.key.cmp(&recipient.key)) else {
        return Err(if members.too_new.contains_key(&recipient.key) {
            Outcome::Retrying { reason: Reason::UnreadableMember, at: now + WAIT_FOR_UPDATE }
        } else if members.unreadable.iter().any(|member| member.key == recipient.key) {
            Outcome::Skipped(Reason::UnreadableMember)
        } else {
            Outcome::Skipped(Reason::NoLongerMember)
        });
    };

    let member = &members.readable[index];
    let is_banned = room.is_sweeping(&member.key);
    if member.health.disabled_since.is_some() {
        Err(Outcome::Skipped(Reason::Disabled))
    } else if is_banned && !member.health.is_held() {
        // A held member's next step sees the ban. This job may have to queue that step.
        Err(Outcome::Skipped(Reason::Banned))
    } else if is_banned || room.paused_since.is_some() || member.is_served_from_backlog() {
        Err(Outcome::Held)
    } else {
        Ok(member)
    }
}

async fn call(invocation: &Invocation<'_>, call: Call<'_>) -> Ended {
    let turn = async {
        let patience = invocation.last_moment_for_turn().since(invocation.now());
        let slot =
            invocation.clock().within(patience, invocation.deliver.pacer.wait_for_turn(call.member)).await;
        slot.flatten().filter(|_| invocation.may_start_call())
    };
    let attempt = executor::attempt(invocation, call, turn).await;
    Ended { member: call.member.into(), attempt, why_waiting: StepReason::Overflow }
}

//! What the jobs of one invocation share: the instance, bound to the invocation's deadline.

use std::time::Duration;

use postroom_core::delivery::job::Job;
use postroom_core::delivery::outcome::Outcome;
use postroom_core::delivery::patience::Patience;
use postroom_core::delivery::record::JobRecord;

use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::task::ROOM_CHANGE_DELAY;
use postroom_core::time::Timestamp;
use postroom_outbound::webhook::WEBHOOK_TIMEOUT;
use postroom_runtime::clock::Clock;
use postroom_runtime::metrics::Metric;
use postroom_store::{Queue, StoreError, Table};
use tokio::sync::Semaphore;

use crate::error::JobError;
use crate::gauge::Gauge;
use crate::instance::Deliver;
use crate::ledger::{Ledger, Origin};
use crate::member_reads::MemberReads;

/// No call starts with less time left than this: the longest call's, and enough to check our
/// key, change the counter, write the record and queue the retries.
pub const RESERVE: Duration = WEBHOOK_TIMEOUT.saturating_add(Duration::from_secs(15));

/// A job's call that has had no turn by then goes to its member's backlog.
pub const LONGEST_WAIT_FOR_TURN: Duration = Duration::from_secs(5);

/// Backlogs read posts whose size they do not know, and the SDK holds a few copies of what it reads.
const POST_READS_AT_ONCE: usize = 3;

pub struct Invocation<'a> {
    pub deliver: &'a Deliver,
    pub table: Table,
    /// For backlogs and failures, so that those never hold up a healthy member's job.
    pub trouble_table: Table,
    pub jobs: Queue,
    pub take_jobs_until: Timestamp,
    start_calls_until: Timestamp,
    /// The members of jobs that have not yet asked for their turns.
    pub starting: Gauge,
    /// The members whose outcomes are not yet on record.
    pub unfinished: Gauge,
    pub post_bytes: Gauge,
    pub post_reads: Semaphore,
    pub members: MemberReads,
    pub ledger: Ledger,
}

impl<'a> Invocation<'a> {
    pub fn new(deliver: &'a Deliver, deadline: Timestamp) -> Self {
        // Under a time-out shorter than the template's, some calls must still be made.
        let start_calls_until = deadline - RESERVE.min(deadline.since(deliver.platform.now()) / 4 * 3);
        Self {
            deliver,
            table: deliver.table.until(deadline),
            trouble_table: deliver.trouble_table.until(deadline),
            jobs: deliver.jobs.until(deadline),
            take_jobs_until: start_calls_until - LONGEST_WAIT_FOR_TURN,
            start_calls_until,
            starting: Gauge::default(),
            unfinished: Gauge::default(),
            post_bytes: Gauge::default(),
            post_reads: Semaphore::new(POST_READS_AT_ONCE),
            members: MemberReads::new(deliver.table.until(deadline)),
            ledger: Ledger::new(deliver.trouble_table.until(deadline)),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.deliver.platform.now()
    }

    pub fn clock(&self) -> &(dyn Clock + 'static) {
        self.deliver.platform.clock.as_ref()
    }

    pub fn random_id(&self) -> String {
        self.deliver.platform.random.token()
    }

    pub fn is_shutting_down(&self) -> bool {
        self.deliver.platform.shutdown.is_cancelled()
    }

    pub fn may_start_call(&self) -> bool {
        self.now() <= self.start_calls_until && !self.is_shutting_down()
    }

    /// For a call that asks for its turn now.
    pub fn last_moment_for_turn(&self) -> Timestamp {
        self.start_calls_until.min(self.now() + LONGEST_WAIT_FOR_TURN)
    }

    pub fn patience(&self, room: &Room, member: &Member) -> Patience<'a> {
        Patience::of(room, member, &self.deliver.schedule)
    }

    /// A deletion waits a moment for work that is under way. Work that has taken longer since it
    /// read the room must look for itself, or it would leave items behind.
    pub async fn ensure_room_remains(&self, room: &Room, read_at: Timestamp) -> Result<(), JobError> {
        if self.now().since(read_at) >= ROOM_CHANGE_DELAY && self.table.room(&room.name).await?.is_none() {
            return Err(JobError::RoomDeleted);
        }
        Ok(())
    }

    /// Stores the record unless the job has one, and returns the one that stands.
    pub async fn put_record(
        &self,
        room: &Room,
        job: &Job,
        record: JobRecord,
        origin: Origin,
    ) -> Result<JobRecord, StoreError> {
        let table = if origin == Origin::Backlog { &self.trouble_table } else { &self.table };
        let earlier = table.put_record_once(job, &record).await?;
        let (record, origin) = earlier.map_or((record, origin), |earlier| (earlier, Origin::EarlierRun));
        self.ledger.note(room, job, &record, origin).await?;
        let Job { post, attempt, .. } = job;

        let mut abandoned = 0;
        let mut held = 0;
        for (member, outcome) in &record.undelivered {
            abandoned +=
                usize::from(matches!(outcome, Outcome::Failed(_) | Outcome::GaveUp(_) | Outcome::Dropped(_)));
            held += usize::from(*outcome == Outcome::Held);
            if let Some(why) = outcome.reason() {
                tracing::info!(room = %post.room, post = %post.id, %member, attempt, outcome = outcome.label(), %why, "not delivered");
            }
        }

        let delivered = record.delivered.len();
        let undelivered = record.undelivered.len();
        tracing::info!(room = %post.room, post = %post.id, job = %job.id, attempt, delivered, undelivered, held, "job done");
        self.deliver.platform.metrics.add(Metric::DeliveriesAbandoned, abandoned);
        Ok(record)
    }
}

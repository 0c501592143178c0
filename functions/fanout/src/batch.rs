//! One invocation. Its posts are sorted by room, so that each room's members are read once.

use aws_lambda_events::dynamodb::EventRecord;
use futures::future::join_all;
use futures::stream::{self, StreamExt};
use postroom_core::delivery::audience::{Audience, FanOut};
use postroom_core::delivery::job::{Job, Recipient};
use postroom_core::delivery::packing::{SmallJob, pack};
use postroom_core::time::Timestamp;
use postroom_runtime::logs::Causes;
use postroom_runtime::metrics::Metric;
use postroom_store::{DeadRecord, Image, Members, Queue, StoreError, Table};

use crate::{Fanout, MEMBERS_PER_RECORD, RESERVE};

/// Each may hold a page of members in memory.
const ROOMS_AT_ONCE: usize = 8;

/// Of one room. Each may hold that page's jobs in memory.
const POSTS_AT_ONCE: usize = 8;

pub struct Batch<'a> {
    fanout: &'a Fanout,
    deadline: Timestamp,
    table: Table,
    jobs: Queue,
}

/// A record that asks for a fan-out.
struct Request {
    position: usize,
    fan_out: FanOut,
    post_bytes: usize,
}

/// What came of the requests for one page of one room.
#[derive(Default)]
struct Queued<'a> {
    /// These are still to be sent.
    small: Vec<(&'a Request, SmallJob)>,
    first_unfinished: Option<usize>,
}

impl<'a> Batch<'a> {
    pub fn new(fanout: &'a Fanout, deadline: Timestamp) -> Self {
        Self { fanout, deadline, table: fanout.table.until(deadline), jobs: fanout.jobs.until(deadline) }
    }

    /// Returns the position of the first record that it did not finish. Doing any of it twice is harmless.
    pub async fn run(&self, records: Vec<EventRecord>) -> Option<usize> {
        let (mut by_page, mut unfinished) = (Vec::<Vec<Request>>::new(), Vec::new());
        for (position, record) in records.into_iter().enumerate() {
            match self.read(position, record).await {
                Ok(None) => {}
                Ok(Some(request)) => match by_page
                    .iter_mut()
                    .find(|others| others[0].fan_out.is_of_same_page(&request.fan_out))
                {
                    Some(others) => others.push(request),
                    None => by_page.push(vec![request]),
                },
                Err(error) => {
                    unfinished.push(self.failed(position, &error));
                    break;
                }
            }
        }

        let pages = Vec::from_iter(by_page.iter().map(|requests| self.queue_page(requests)));
        let queued: Vec<Queued<'_>> = stream::iter(pages).buffered(ROOMS_AT_ONCE).collect().await;
        unfinished.extend(queued.iter().filter_map(|queued| queued.first_unfinished));
        unfinished
            .extend(self.send_small(queued.into_iter().flat_map(|queued| queued.small).collect()).await);

        let audiences = by_page.iter().flatten().map(|request| &request.fan_out.audience);
        self.fanout.seen_types.note(audiences.collect(), &self.table).await;
        unfinished.into_iter().min()
    }

    /// Any other kind of record is dealt with here.
    async fn read(&self, position: usize, record: EventRecord) -> Result<Option<Request>, StoreError> {
        let Some(image) = Image::inserted_by(record) else { return Ok(None) };
        let (key, post_bytes) = (image.key(), image.payload_bytes());
        let fan_out = match image.wake() {
            Ok(Some(wake)) => return self.jobs.send(vec![wake]).await.map(|()| None),
            Ok(None) => image.fan_out(),
            Err(error) => Err(error),
        };
        match fan_out {
            Ok(fan_out) => Ok(fan_out.map(|fan_out| Request { position, fan_out, post_bytes })),
            Err(error @ StoreError::TooNew(_)) => Err(error),
            Err(error) => {
                self.report(&error, "stream record set aside");
                self.fanout
                    .dead_records
                    .until(self.deadline)
                    .set_aside(&DeadRecord::new(key))
                    .await
                    .map(|()| None)
            }
        }
    }

    /// The page is read after all of these posts were stored, so it has everyone who is owed one.
    async fn queue_page<'b>(&self, requests: &'b [Request]) -> Queued<'b> {
        let mut queued = Queued::default();
        let Request { position, fan_out, .. } = &requests[0];
        if self.is_out_of_time(*position) {
            return Queued { first_unfinished: Some(*position), ..queued };
        }
        let page = self.table.any_members_after(
            &fan_out.audience.post.room,
            fan_out.after.clone(),
            MEMBERS_PER_RECORD,
        );
        let (members, next) = match page.await {
            Ok(page) => page,
            Err(error) => return Queued { first_unfinished: Some(self.failed(*position, &error)), ..queued },
        };

        for side_by_side in requests.chunks(POSTS_AT_ONCE) {
            if self.is_out_of_time(side_by_side[0].position) {
                queued.first_unfinished = Some(side_by_side[0].position);
                break;
            }
            let results =
                join_all(side_by_side.iter().map(|request| self.queue_post(request, &members, &next))).await;
            for (request, result) in side_by_side.iter().zip(results) {
                match result {
                    Ok(small) => queued.small.extend(small.map(|small| (request, small))),
                    Err(error) if queued.first_unfinished.is_none() => {
                        queued.first_unfinished = Some(self.failed(request.position, &error))
                    }
                    Err(_) => {}
                }
            }
            if queued.first_unfinished.is_some() {
                break;
            }
        }
        queued
    }

    /// The first record is always tried, so that each invocation gets somewhere.
    fn is_out_of_time(&self, position: usize) -> bool {
        position > 0 && self.fanout.platform.now() + RESERVE > self.deadline
    }

    /// Sends the post's jobs and hands the rest of the room on, unless all that it needs is one job.
    async fn queue_post(
        &self,
        request: &Request,
        members: &Members,
        next: &Option<String>,
    ) -> Result<Option<SmallJob>, StoreError> {
        let (audience, post) = (&request.fan_out.audience, &request.fan_out.audience.post);
        if request.fan_out.after.is_none() {
            self.table.note_channels(audience).await?;
        }

        let recipients = recipients(audience, members);
        // A continuation does not say how large its post is.
        let is_whole_room = request.fan_out.after.is_none() && next.is_none();
        let mut jobs = Job::in_chunks(post.id.as_str(), post, &recipients, self.fanout.job_size);
        // The benchmark's jobs of one member each must not be packed again.
        if is_whole_room && jobs.len() == 1 && self.fanout.job_size > 1 {
            return Ok(jobs.pop().map(|job| SmallJob { job, post_bytes: request.post_bytes }));
        }

        let job_count = jobs.len();
        self.jobs.send(jobs).await?;
        if next.is_some() {
            self.table.continue_fan_out(&FanOut { after: next.clone(), ..request.fan_out.clone() }).await?;
        }
        log_queued(audience, recipients.len(), job_count, next.is_some());
        Ok(None)
    }

    /// If that fails, it returns the position of the first of them.
    async fn send_small(&self, mut small: Vec<(&Request, SmallJob)>) -> Option<usize> {
        small.sort_by_key(|(request, _)| request.position);
        let (first, sizes) = (
            small.first()?.0.position,
            Vec::from_iter(small.iter().map(|(request, small)| (*request, small.job.members.len()))),
        );
        if let Err(error) = self.jobs.send(pack(small.into_iter().map(|(_, small)| small).collect())).await {
            return Some(self.failed(first, &error));
        }
        sizes
            .into_iter()
            .for_each(|(request, members)| log_queued(&request.fan_out.audience, members, 1, false));
        None
    }

    fn failed(&self, position: usize, error: &StoreError) -> usize {
        self.report(error, "fan-out failed");
        position
    }

    fn report(&self, error: &StoreError, what: &str) {
        tracing::error!(error = %Causes(error), "{what}");
        self.fanout.platform.metrics.add(Metric::InternalErrors, 1);
    }
}

/// In order of key.
fn recipients(audience: &Audience, members: &Members) -> Vec<Recipient> {
    // During an update deliver may be able to read a member that we cannot. If not, it waits or records that.
    let unreadable = members.unreadable.iter().filter(|member| audience.may_include(&member.key)).cloned();
    let readable = members.readable.iter().filter(|member| audience.includes(member)).map(Recipient::from);
    let mut recipients: Vec<Recipient> = readable.chain(unreadable).collect();
    recipients.sort_by(|a, b| a.key.cmp(&b.key));
    recipients
}

fn log_queued(Audience { post, .. }: &Audience, members: usize, jobs: usize, continued: bool) {
    tracing::info!(room = %post.room, post = %post.id, members, jobs, continued, "jobs queued");
}

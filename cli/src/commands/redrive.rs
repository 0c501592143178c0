//! `postroom redrive`. Each thing is put back to work before it is deleted, so stopping half-way loses nothing.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lambda_events::dynamodb::Event;
use clap::Args;
use postroom_core::delivery::job::{Job, Lane};
use postroom_core::post::FanOut;
use postroom_fanout::Fanout;
use postroom_store::{DeadRecord, Queue};
use serde::{Deserialize, Serialize};

use crate::operator::Operator;
use crate::output::{self, count};

/// How long a dead letter is hidden from other readers while it is dealt with.
const HOLD: Duration = Duration::from_mins(5);

#[derive(Debug, Args)]
pub struct Redrive {
    /// Delete what cannot be read, instead of leaving it
    #[arg(long)]
    discard_unreadable: bool,
}

#[derive(Default, Serialize)]
struct Tally {
    jobs: usize,
    records: usize,
    batches: usize,
    unreadable: usize,
}

/// What Lambda writes to an S3 failure destination.
#[derive(Deserialize)]
struct FailedBatch {
    payload: String,
}

impl Redrive {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        if self.discard_unreadable {
            operator.out.require_confirmation("Delete the dead letters that cannot be read?")?;
        }
        let (fanout, mut tally) = (Fanout::new(&operator.settings, &operator.aws)?, Tally::default());

        let requeue = async |body: &str| {
            let Ok(job) = Job::decode(body) else { return Ok(false) };
            operator.queues.lane(Lane::Retry).send_jobs(&[Job { postponed_since: None, ..job }]).await?;
            Ok(true)
        };
        tally.jobs = self.drain(&operator.dead_jobs, &mut tally.unreadable, requeue).await?;

        let fan_out_again = async |body: &str| {
            let Ok(record) = serde_json::from_str::<DeadRecord>(body) else { return Ok(false) };
            let Some(Ok(Some(fan_out))) =
                operator.table.image(record.key).await?.map(|image| image.fan_out())
            else {
                return Ok(false);
            };
            fanout.share(&fan_out).await?;
            Ok(true)
        };
        tally.records = self.drain(&operator.dead_records, &mut tally.unreadable, fan_out_again).await?;

        let batches = operator.failed_batches.list().await?;
        for name in output::progress("Fanning out", Some(batches.len() as u64)).wrap_iter(batches.iter()) {
            let fan_outs = fan_outs_in(
                &operator.failed_batches.read(name).await.with_context(|| format!("cannot read {name}"))?,
            );
            for fan_out in fan_outs.iter().flatten().flatten() {
                fanout.share(fan_out).await?;
            }
            let is_whole = fan_outs.is_some_and(|fan_outs| fan_outs.iter().all(Option::is_some));
            *(if is_whole { &mut tally.batches } else { &mut tally.unreadable }) += 1;
            if is_whole || self.discard_unreadable {
                operator.failed_batches.delete(name).await?;
            }
        }
        self.report(operator, &tally)
    }

    /// Returns how many messages `put_to_work` could read.
    async fn drain(
        &self,
        queue: &Queue,
        unreadable: &mut usize,
        put_to_work: impl AsyncFn(&str) -> Result<bool>,
    ) -> Result<usize> {
        let progress = output::progress("Redriving", Some(queue.depth().await?.total()));
        let (mut redriven, mut left) = (0, HashMap::new());
        while let Some(messages) = Some(queue.receive(HOLD).await?).filter(|messages| !messages.is_empty()) {
            for message in messages {
                if put_to_work(&message.body).await? {
                    queue.delete(&message).await?;
                    redriven += 1;
                } else {
                    left.insert(message.id.clone(), message);
                }
                progress.inc(1);
            }
        }
        for message in left.values() {
            if self.discard_unreadable {
                queue.delete(message).await?
            } else {
                queue.release(message).await?
            }
        }
        *unreadable += left.len();
        Ok(redriven)
    }

    fn report(&self, operator: &Operator, tally: &Tally) -> Result<()> {
        let Tally { jobs, records, batches, unreadable } = *tally;
        let mut sentence = format!(
            "Put back to work: {}, {}, {batches} of the stream's batches.",
            count(jobs, "job"),
            count(records, "stream record")
        );
        if self.discard_unreadable {
            sentence.push_str(&format!(" Discarded: {unreadable}."));
        }
        let printed = operator.out.done(tally, &sentence);
        ensure!(
            unreadable == 0 || self.discard_unreadable,
            "{} could not be read and stayed in place; a newer postroom may read them, or --discard-unreadable deletes them",
            count(unreadable, "dead letter")
        );
        printed
    }
}

/// `None` for a batch, or for a record in it, that cannot be read.
fn fan_outs_in(batch: &[u8]) -> Option<Vec<Option<FanOut>>> {
    let event: Event =
        serde_json::from_str(&serde_json::from_slice::<FailedBatch>(batch).ok()?.payload).ok()?;
    let images = event.records.into_iter().filter_map(postroom_fanout::inserted_image);
    Some(images.filter_map(|image| image.fan_out().transpose()).map(Result::ok).collect())
}

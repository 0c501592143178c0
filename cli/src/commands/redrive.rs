//! `postroom redrive`

use anyhow::{Result, ensure};
use clap::Args;
use postroom_ops::redrive::{Redriven, Unreadable};

use crate::operator::Operator;
use crate::output::{ProgressBars, count};

#[derive(Debug, Args)]
pub struct Redrive {
    /// Delete what cannot be read, instead of leaving it
    #[arg(long)]
    discard_unreadable: bool,
}

impl Redrive {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let unreadable = if self.discard_unreadable {
            operator.out.require_confirmation("Delete the dead letters that cannot be read?")?;
            Unreadable::Discard
        } else {
            Unreadable::Leave
        };
        let redriven = operator
            .ops
            .redrive(operator.failed_batches.as_ref(), unreadable, &ProgressBars::default())
            .await?;

        let Redriven { jobs, records, batches, unreadable } = redriven;
        let mut sentence = format!(
            "Put back to work: {}, {}, {batches} of the stream's batches.",
            count(jobs, "job"),
            count(records, "stream record")
        );
        if self.discard_unreadable {
            sentence.push_str(&format!(" Discarded: {unreadable}."));
        }
        let printed = operator.out.done(&redriven, &sentence);
        ensure!(
            unreadable == 0 || self.discard_unreadable,
            "{} could not be read and stayed in place; a newer postroom may read them, or --discard-unreadable deletes them",
            count(unreadable, "dead letter")
        );
        printed
    }
}

//! `postroom deliveries` and `postroom attempt`

use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use postroom_core::delivery::attempt_id::AttemptId;
use postroom_core::post::PostKind;
use postroom_ops::history::delivery::{Attempt, Delivery, DeliveryProgress};

use crate::args::{PostArg, RoomArg};
use crate::operator::Operator;
use crate::output::{self, Row, excerpt};

#[derive(Debug, Args)]
pub struct AttemptArg {
    room: RoomArg,
    /// From `deliveries --json`, or from the API
    attempt: AttemptId,
}

impl AttemptArg {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let attempt = operator.ops.attempt(&operator.room(&self.room).await?, &self.attempt).await?;
        if operator.out.json {
            return output::json(&attempt);
        }
        output::facts([
            ("Post", Some(self.attempt.post.to_string())),
            ("Member", Some(self.attempt.member.to_string())),
            ("Attempt", Some(attempt.attempt.to_string())),
            ("At", Some(attempt.at)),
            ("Outcome", Some(attempt.outcome.to_owned())),
            ("Why", attempt.reason),
            ("Status", attempt.status.map(|status| status.to_string())),
            ("Took", attempt.duration_ms.map(|millis| format!("{millis} ms"))),
            ("Response", attempt.response.filter(|response| !response.is_empty())),
        ])
    }
}

impl Row for Delivery {
    const HEADINGS: &'static [&'static str] = &["MEMBER", "OUTCOME", "LAST", "ATTEMPTS"];

    fn cells(&self) -> Vec<String> {
        let last = self.progress.attempts.last();
        vec![
            self.url.clone().unwrap_or_else(|| self.id.clone()),
            self.progress.outcome.to_owned(),
            last.map(|last| last.at.clone()).unwrap_or_default(),
            story(&self.progress),
        ]
    }
}

/// Such as `1: answered 503, 2: held, 2: delivered`.
pub fn story(progress: &DeliveryProgress) -> String {
    let step = |attempt: &Attempt| {
        let replay = if attempt.replay { "replay " } else { "" };
        let response = attempt.response.as_deref().filter(|response| !response.is_empty());
        let response = response.map(|response| format!(" ({})", excerpt(response))).unwrap_or_default();
        format!(
            "{replay}{}: {}{response}",
            attempt.attempt,
            attempt.reason.as_deref().unwrap_or(attempt.outcome)
        )
    };
    let mut steps: Vec<String> = progress.attempts.iter().map(step).collect();
    steps.dedup();
    steps.extend(progress.retry_at(SystemTime::now().into()).map(|at| format!("next at {at}")));
    steps.extend((progress.outcome == "missed").then(|| "the member had been removed".to_owned()));
    steps.join(", ")
}

pub async fn run(post: &PostArg, operator: &Operator) -> Result<()> {
    let post = operator.post(post).await?;
    let if_empty = match post.kind {
        PostKind::Text | PostKind::Event => {
            "No attempts are on record: it was for no member, the jobs still wait, or 30 days have passed."
        }
        PostKind::Other => "This post is not a text, so it was not sent on.",
    };
    operator.out.list(&operator.ops.deliveries(&post).await?, if_empty)
}

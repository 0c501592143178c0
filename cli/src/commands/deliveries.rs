//! `postroom deliveries`

use anyhow::Result;
use postroom_core::post::PostKind;
use postroom_ops::deliveries::{Attempt, Delivery};

use crate::args::PostArg;
use crate::operator::Operator;
use crate::output::{Row, excerpt};

impl Row for Delivery {
    const HEADINGS: &'static [&'static str] = &["MEMBER", "OUTCOME", "LAST", "ATTEMPTS"];

    fn cells(&self) -> Vec<String> {
        let last = self.attempts.last();
        vec![
            self.url.clone().unwrap_or_else(|| self.id.clone()),
            self.outcome.to_owned(),
            last.map(|last| last.at.clone()).unwrap_or_default(),
            story(&self.attempts),
        ]
    }
}

/// Such as `1: answered 503, 2: held, 2: delivered`.
pub fn story(attempts: &[Attempt]) -> String {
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
    let mut steps: Vec<String> = attempts.iter().map(step).collect();
    steps.dedup();
    steps.extend(attempts.last().and_then(|last| Some(format!("next at {}", last.retry_at.as_ref()?))));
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

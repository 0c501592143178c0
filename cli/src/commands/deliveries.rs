//! `postroom deliveries`

use std::collections::BTreeMap;

use anyhow::Result;
use postroom_core::delivery::outcome::Outcome;
use postroom_core::post::PostKind;
use postroom_core::url::ParticipantUrl;
use serde::Serialize;

use super::posts::PostArg;
use crate::operator::Operator;
use crate::output::Row;

#[derive(Serialize)]
struct DeliveryRow {
    url: ParticipantUrl,
    outcome: &'static str,
    attempts: Vec<Attempt>,
}

#[derive(Serialize)]
struct Attempt {
    attempt: u32,
    at: String,
    outcome: &'static str,
    reason: Option<String>,
    retry_at: Option<String>,
}

impl Row for DeliveryRow {
    const HEADINGS: &'static [&'static str] = &["MEMBER", "OUTCOME", "LAST", "ATTEMPTS"];

    fn cells(&self) -> Vec<String> {
        let story = |attempt: &Attempt| {
            format!("{}: {}", attempt.attempt, attempt.reason.as_deref().unwrap_or(attempt.outcome))
        };
        let mut steps: Vec<String> = self.attempts.iter().map(story).collect();
        steps.dedup();
        let last = self.attempts.last();
        steps.extend(last.and_then(|last| Some(format!("next at {}", last.retry_at.as_ref()?))));
        vec![
            self.url.to_string(),
            self.outcome.to_owned(),
            last.map(|last| last.at.clone()).unwrap_or_default(),
            steps.join(", "),
        ]
    }
}

pub async fn run(post: &PostArg, operator: &Operator) -> Result<()> {
    let post = post.find(operator).await?;
    let mut rows: BTreeMap<ParticipantUrl, DeliveryRow> = BTreeMap::new();
    for record in operator.table.records(&post.room, &post.id).await? {
        for (url, outcome) in record.outcomes() {
            let row = rows.entry(url.clone()).or_insert_with(|| DeliveryRow {
                url: url.clone(),
                outcome: "",
                attempts: Vec::new(),
            });
            // A member that has the post has it, whatever became of a repeat.
            if row.outcome != Outcome::Delivered.label() {
                row.outcome = outcome.label();
            }
            row.attempts.push(Attempt {
                attempt: record.attempt,
                at: record.finished_at.to_string(),
                outcome: outcome.label(),
                reason: outcome.reason().map(|reason| reason.to_string()),
                retry_at: if let Outcome::Retrying { at, .. } = outcome {
                    Some(at.to_string())
                } else {
                    None
                },
            });
        }
    }
    let if_empty = match post.kind {
        PostKind::Text => {
            "No attempts are on record: there were no other members, the jobs still wait, or 30 days have passed."
        }
        PostKind::Other => "This post is not a text, so it was not sent on.",
    };
    operator.out.list(&rows.into_values().collect::<Vec<_>>(), if_empty)
}

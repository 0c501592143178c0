//! A post's history: each member's attempts, and how it stands now.

use std::collections::BTreeMap;

use postroom_core::delivery::outcome::Outcome;
use postroom_core::delivery::record::JobRecord;
use postroom_core::post::Post;
use postroom_core::url::ParticipantUrl;
use serde::Serialize;

use crate::error::Result;
use crate::ops::Ops;

#[derive(Debug, Serialize)]
pub struct Delivery {
    pub url: ParticipantUrl,
    /// That of the last attempt, unless an earlier one delivered the post.
    pub outcome: &'static str,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Serialize)]
pub struct Attempt {
    pub attempt: u32,
    pub at: String,
    pub outcome: &'static str,
    pub reason: Option<String>,
    pub retry_at: Option<String>,
    /// An operator sent the post again.
    pub replay: bool,
}

impl Delivery {
    /// `records` are those of one post, oldest first.
    pub(crate) fn by_url(records: &[JobRecord]) -> BTreeMap<ParticipantUrl, Self> {
        let mut deliveries = BTreeMap::new();
        for record in records {
            for (url, outcome) in record.outcomes() {
                let new = || Self { url: url.clone(), outcome: outcome.label(), attempts: Vec::new() };
                deliveries.entry(url.clone()).or_insert_with(new).add(record, outcome);
            }
        }
        deliveries
    }

    pub fn is_delivered(&self) -> bool {
        self.outcome == Outcome::Delivered.label()
    }

    fn add(&mut self, record: &JobRecord, outcome: Outcome) {
        // A probe can be done with a post before the job that held it has written its record.
        let is_late_hold = outcome == Outcome::Held
            && self.attempts.last().is_some_and(|last| {
                last.attempt == record.attempt
                    && last.replay == record.replay
                    && last.outcome != Outcome::Postponed.label()
            });
        if !self.is_delivered() && !is_late_hold {
            self.outcome = outcome.label();
        }
        self.attempts.push(Attempt {
            attempt: record.attempt,
            replay: record.replay,
            at: record.finished_at.to_string(),
            outcome: outcome.label(),
            reason: outcome.reason().map(|reason| reason.to_string()),
            retry_at: if let Outcome::Retrying { at, .. } = outcome { Some(at.to_string()) } else { None },
        });
    }
}

impl Ops {
    /// In order of URL.
    pub async fn deliveries(&self, post: &Post) -> Result<Vec<Delivery>> {
        Ok(self.deliveries_by_url(post).await?.into_values().collect())
    }

    pub(crate) async fn deliveries_by_url(&self, post: &Post) -> Result<BTreeMap<ParticipantUrl, Delivery>> {
        Ok(Delivery::by_url(&self.table.records(&post.room, &post.id).await?))
    }
}

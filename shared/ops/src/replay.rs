//! Sending a post again to the members who did not get it.

use std::collections::HashSet;

use postroom_core::delivery::audience::{Audience, Claim};
use postroom_core::delivery::job::{Job, Marks, Recipient};
use postroom_core::delivery::removal::owed_since;
use postroom_core::limits::{HISTORY, JOB_MEMBERS};
use postroom_core::post::{Post, PostKind};
use postroom_core::url::ParticipantUrl;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ops::Ops;
use crate::progress::Progress;

#[derive(Debug, Serialize)]
pub struct Replayed {
    pub queued: Vec<ParticipantUrl>,
    /// They missed the post, and are members no longer.
    #[serde(skip)]
    pub former_members: usize,
    /// They missed the post, and their items still cannot be read.
    #[serde(skip)]
    pub unreadable_members: usize,
}

impl Ops {
    pub async fn replay(&self, post: &Post, progress: &dyn Progress) -> Result<Replayed> {
        if post.kind != PostKind::Text {
            return Err(Error::NotAText);
        }
        if self.now() >= post.received_at + HISTORY {
            return Err(Error::HistoryExpired);
        }
        let (audience, mut deliveries) = (Audience::of(post), self.deliveries_by_url(post).await?);
        let members = self
            .members_where(&post.room, |member| audience.claim(member) != Claim::Author, progress)
            .await?;
        let once_removed: HashSet<_> =
            self.table.removals(&post.room).await?.into_iter().map(|removal| removal.url).collect();

        let (origin, marks) =
            (self.platform().random.token(), Marks { replayed_at: Some(self.now()), ..Marks::default() });
        let (mut recipients, mut jobs) = (Vec::new(), Vec::new());
        // A job reaches across no more members than it could hold, which is what lets one member's records be found.
        for neighbours in members.readable.chunks(JOB_MEMBERS) {
            let mut missed = Vec::new();
            for member in neighbours {
                // Where the date of joining leaves a doubt, an attempt on record settles it.
                let has_missed_it = match deliveries.get(&member.url) {
                    Some(delivery) => !delivery.is_delivered(),
                    None if audience.claim(member) == Claim::Owed => true,
                    None if once_removed.contains(&member.url) => {
                        owed_since(&self.departures(&post.room, &member.url).await?)
                            .is_some_and(|since| since <= post.received_at)
                    }
                    None => false,
                };
                missed.extend(has_missed_it.then(|| Recipient::from(member)));
            }
            jobs.extend(
                Job::in_chunks(&origin, &audience.post, &missed, JOB_MEMBERS)
                    .into_iter()
                    .map(|job| Job { marks, ..job }),
            );
            recipients.extend(missed);
        }
        self.queues.send(jobs).await?;

        deliveries.retain(|_, delivery| !delivery.is_delivered());
        recipients.iter().for_each(|member| drop(deliveries.remove(&member.url)));
        let unreadable_members =
            members.unreadable.iter().filter_map(|member| deliveries.remove(&member.url)).count();
        let queued = recipients.into_iter().map(|member| member.url).collect();
        Ok(Replayed { queued, former_members: deliveries.len(), unreadable_members })
    }
}

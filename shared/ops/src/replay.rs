//! Sending a post again to the members who did not get it.

use postroom_core::delivery::audience::{Audience, Claim};
use postroom_core::delivery::job::{Job, Lane, Recipient};
use postroom_core::limits::{HISTORY, JOB_MEMBERS};
use postroom_core::member::Member;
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
        // Where the date of joining leaves a doubt, an attempt on record settles it.
        let has_missed_it = |member: &Member| match deliveries.get(&member.url) {
            Some(delivery) => !delivery.is_delivered(),
            None => audience.claim(member) == Claim::Owed,
        };
        let members = self.members_where(&post.room, has_missed_it, progress).await?;

        let recipients: Vec<Recipient> = members.readable.iter().map(Recipient::from).collect();
        let jobs = Job::in_chunks(&self.platform().random.token(), &audience.post, &recipients, JOB_MEMBERS);
        self.queues.lane(Lane::Retry).send_jobs(&jobs).await?;

        deliveries.retain(|_, delivery| !delivery.is_delivered());
        recipients.iter().for_each(|member| drop(deliveries.remove(&member.url)));
        let unreadable_members =
            members.unreadable.iter().filter_map(|member| deliveries.remove(&member.url)).count();
        let queued = recipients.into_iter().map(|member| member.url).collect();
        Ok(Replayed { queued, former_members: deliveries.len(), unreadable_members })
    }
}

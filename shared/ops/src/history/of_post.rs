//! One post's deliveries, and its attempts by their ids.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join;
use futures::{StreamExt, TryStreamExt, stream};
use postroom_core::delivery::attempt_id::AttemptId;
use postroom_core::delivery::record::JobRecord;
use postroom_core::delivery::tally::Counts;
use postroom_core::delivery::tracking::Tracked;
use postroom_core::member_key::MemberKey;
use postroom_core::post::Post;
use postroom_core::room::Room;
use postroom_store::Page;

use super::delivery::{Attempt, Delivery, DeliveryProgress, attempts_by_member};
use super::gaps::Gap;
use crate::error::{Error, Result};
use crate::ops::Ops;

/// The most that a portal link allows.
const ENDPOINTS_SUMMED_UP: usize = 1_000;

const POSTS_AT_ONCE: usize = 16;

fn by_member(
    post: &Post,
    records: &[JobRecord],
    tracked: &[Tracked],
    gaps: &[Gap],
) -> BTreeMap<MemberKey, DeliveryProgress> {
    let attempts = attempts_by_member(records);
    let tracked: BTreeMap<_, _> = tracked.iter().map(|tracked| (&tracked.member, tracked)).collect();
    let gaps: BTreeMap<_, _> = gaps.iter().map(|gap| (&gap.member.key, gap)).collect();

    let members: BTreeSet<&MemberKey> =
        attempts.keys().chain(tracked.keys()).chain(gaps.keys()).copied().collect();
    let none = Vec::new();
    let progress = |member: &MemberKey| {
        let attempts = attempts.get(member).unwrap_or(&none);
        let progress = DeliveryProgress::of(
            post,
            member,
            attempts,
            tracked.get(member).copied(),
            gaps.get(member).copied(),
        );
        Some((member.clone(), progress?))
    };
    members.into_iter().filter_map(progress).collect()
}

impl Ops {
    /// Webhook members first, and then Posta members in order of URL.
    pub async fn deliveries(&self, post: &Post) -> Result<Vec<Delivery>> {
        let records = self.table.records(&post.room, &post.id).await?;
        let tracked = self.table.tracked_after(&post.reference(), None, usize::MAX).await?;
        let gaps = self.gaps_after(&post.room, None, usize::MAX).await?;
        self.with_urls(post, by_member(post, &records, &tracked, &gaps)).await
    }

    /// The same, a page at a time.
    pub async fn deliveries_after(
        &self,
        post: &Post,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<Delivery>> {
        let gaps = self.gaps_after(&post.room, after.clone(), limit + 1).await?;
        let after = after.map(MemberKey::from);
        // Beyond the last removal that was read, members that missed the post may be unknown.
        let horizon = gaps.last().filter(|_| gaps.len() > limit).map(|gap| &gap.member.key);

        let mut rest =
            self.progress_after(post, after.as_ref(), limit + 1, &gaps).await?.into_iter().peekable();
        let is_known =
            |(member, _): &(MemberKey, DeliveryProgress)| horizon.is_none_or(|last| member <= last);
        let page: BTreeMap<_, _> = std::iter::from_fn(|| rest.next_if(is_known)).take(limit).collect();
        let next =
            if page.len() == limit && rest.peek().is_some() { page.keys().next_back() } else { horizon };
        let next = next.map(ToString::to_string);
        Ok(Page { items: self.with_urls(post, page).await?, next })
    }

    /// For at least the first `limit` members after `after`.
    async fn progress_after(
        &self,
        post: &Post,
        after: Option<&MemberKey>,
        limit: usize,
        gaps: &[Gap],
    ) -> Result<BTreeMap<MemberKey, DeliveryProgress>> {
        let post_ref = post.reference();
        let records = self.table.records_of_first(&post_ref, after, limit);
        let (records, tracked) = try_join(records, self.table.tracked_after(&post_ref, after, limit)).await?;
        let mut progress = by_member(post, &records, &tracked, gaps);
        progress.retain(|member, _| Some(member) > after);
        Ok(progress)
    }

    /// For each post, with how many of the room's first thousand webhook members it stands in each way.
    pub async fn outcomes_of(&self, room: &Room, posts: &[Post]) -> Result<Vec<Counts>> {
        let gaps = &self.gaps_after(&room.name, None, ENDPOINTS_SUMMED_UP).await?;
        let sum_up = async |post: &Post| {
            let mut counts = Counts::default();
            let progress = self.progress_after(post, None, ENDPOINTS_SUMMED_UP, gaps).await?;
            progress
                .iter()
                .filter(|(member, _)| member.is_webhook())
                .for_each(|(_, it)| counts.add(it.state, 1));
            Ok(counts)
        };
        stream::iter(Vec::from_iter(posts.iter().map(&sum_up))).buffered(POSTS_AT_ONCE).try_collect().await
    }

    pub async fn attempt(&self, room: &Room, id: &AttemptId) -> Result<Attempt> {
        let post = self.table.post(&room.name, &id.post).await?.ok_or(Error::NoSuchAttempt)?;
        let records = self.table.records_naming(&post.reference(), &id.member).await?;
        let record = records.iter().find(|record| AttemptId::new(&post.id, &id.member, record) == *id);
        let attempt =
            record.and_then(|it| Some(Attempt::new(&post.id, &id.member, it, it.outcome_of(&id.member)?)));
        let mut attempt = attempt.ok_or(Error::NoSuchAttempt)?;
        attempt.response.take_if(|_| self.hides_secrets);
        Ok(attempt)
    }

    /// Records name a webhook member by its id alone.
    async fn with_urls(
        &self,
        post: &Post,
        progress: BTreeMap<MemberKey, DeliveryProgress>,
    ) -> Result<Vec<Delivery>> {
        let webhooks = Vec::from_iter(progress.keys().filter(|member| member.is_webhook()));
        let members = self.table.members_named(&post.room, &webhooks).await?;
        let enabled = members.iter().filter(|member| member.health.disabled_since.is_none());
        let enabled = BTreeSet::from_iter(enabled.map(|member| member.key.clone()));
        let mut destinations: BTreeMap<_, _> =
            members.into_iter().map(|it| (it.key, it.destination)).collect();

        let former = Vec::from_iter(webhooks.into_iter().filter(|member| !destinations.contains_key(member)));
        for removal in self.table.removals_named(&post.room, &former).await? {
            destinations.extend(removal.destination().map(|destination| (removal.key, destination)));
        }

        let delivery = |(member, progress): (MemberKey, DeliveryProgress)| {
            let url = destinations
                .get(&member)
                .map(|destination| self.shown_url(&member, destination.expose_url()));
            Delivery {
                id: member.id(),
                url: url.or(member.posta_url().map(ToString::to_string)),
                is_taking_events: enabled.contains(&member),
                progress: progress.hiding_responses(self.hides_secrets),
            }
        };
        Ok(progress.into_iter().map(delivery).collect())
    }
}

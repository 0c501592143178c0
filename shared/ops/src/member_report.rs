//! All that is known of one member. Its cost does not grow with the room.

use futures::future::try_join_all;
use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::delivery::record::JobRecord;
use postroom_core::delivery::removal::Departure;
use postroom_core::ids::PostId;
use postroom_core::post::{Post, PostKind};
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use serde::Serialize;

use crate::deliveries::{Attempt, Delivery};
use crate::error::{Error, Result};
use crate::members::MemberDetails;
use crate::ops::Ops;

const RECENT_POSTS: usize = 10;

#[derive(Debug, Serialize)]
pub struct MemberReport {
    #[serde(flatten)]
    pub details: MemberDetails,
    pub name: Option<String>,
    pub last_answer: Option<String>,
    pub next_probe: Option<String>,
    /// Of the room's latest texts, those that were for this member. Newest first.
    pub posts: Vec<RecentPost>,
    /// Its removals and leaves of the last 30 days, newest first.
    pub departures: Vec<DepartureDetails>,
}

#[derive(Debug, Serialize)]
pub struct RecentPost {
    pub id: PostId,
    pub received_at: String,
    pub outcome: &'static str,
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Serialize)]
pub struct DepartureDetails {
    pub at: String,
    /// `removed` or `left`.
    pub kind: &'static str,
    pub reason: Option<String>,
}

impl From<&Departure> for DepartureDetails {
    fn from(departure: &Departure) -> Self {
        let reason = departure.removal.as_ref().map(ToString::to_string);
        Self {
            at: departure.ended_at.to_string(),
            kind: if reason.is_some() { "removed" } else { "left" },
            reason,
        }
    }
}

impl Ops {
    /// It also reports on a former member, whose state is then `removed` or `left`.
    pub async fn member_report(&self, room: &Room, url: &ParticipantUrl) -> Result<MemberReport> {
        let (member, departures) =
            (self.table.member(&room.name, url).await?, self.departures(&room.name, url).await?);
        let health = member.as_ref().map(|member| member.health.clone()).unwrap_or_default();
        let (joined_at, details) = match (member, departures.last()) {
            (Some(member), _) => (member.joined_at, self.member_details(room, member).await?),
            (None, Some(last)) => (last.joined_at, former_member(url, last)),
            (None, None) => return Err(Error::NotAMember { room: room.name.clone(), url: url.clone() }),
        };
        let texts = self.table.latest_posts(&room.name, PostKind::Text, RECENT_POSTS).await?;
        let records = async |post: &Post| self.table.records_naming(&post.reference(), url).await;
        let records = try_join_all(texts.iter().map(&records)).await?;
        let recent = |(post, records): (&Post, &Vec<JobRecord>)| {
            let Delivery { outcome, attempts, .. } = Delivery::by_url(records).remove(url)?;
            Some(RecentPost {
                id: post.id.clone(),
                received_at: post.received_at.to_string(),
                outcome,
                attempts,
            })
        };
        Ok(MemberReport {
            name: self.name_of(room, url, joined_at, &texts).await?,
            last_answer: health
                .failing
                .as_ref()
                .map(|failing| failing.last.to_string())
                .or_else(|| last_answer(url, &records)),
            next_probe: health.probe().map(|probe| probe.at.to_string()),
            posts: texts.iter().zip(&records).filter_map(recent).collect(),
            departures: departures.iter().rev().map(DepartureDetails::from).collect(),
            details,
        })
    }

    /// A member's item has no name, but its posts have: its latest text, or the post by which it joined.
    async fn name_of(
        &self,
        room: &Room,
        url: &ParticipantUrl,
        joined_at: Timestamp,
        texts: &[Post],
    ) -> Result<Option<String>> {
        let mut first_posts = Vec::new();
        for kind in [PostKind::Other, PostKind::Text] {
            first_posts.extend(self.table.posts_at(&room.name, kind, joined_at).await?);
        }
        Ok(texts
            .iter()
            .chain(&first_posts)
            .find(|post| post.sender == *url)
            .and_then(|post| post.sender_name.clone()))
    }
}

fn former_member(url: &ParticipantUrl, last: &Departure) -> MemberDetails {
    let DepartureDetails { at, kind, reason } = last.into();
    let joined_at = last.joined_at.to_string();
    MemberDetails {
        url: url.clone(),
        joined_at,
        consecutive_perm_failures: 0,
        state: kind,
        since: Some(at),
        why: reason,
        waiting: 0,
    }
}

fn last_answer(url: &ParticipantUrl, records: &[Vec<JobRecord>]) -> Option<String> {
    let answer = |record: &JobRecord| match record.outcomes().find(|(named, _)| *named == url)?.1 {
        Outcome::Held | Outcome::Postponed | Outcome::Skipped(_) | Outcome::GaveUp(Reason::StillDown) => None,
        outcome => Some((
            record.finished_at,
            outcome.reason().map_or("it took the post".to_owned(), |why| why.to_string()),
        )),
    };
    records.iter().rev().flatten().filter_map(answer).max_by_key(|(at, _)| *at).map(|(_, answer)| answer)
}

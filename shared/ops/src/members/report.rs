//! All that is known of one member. Its cost does not grow with the room.

use postroom_core::delivery::outcome::Reason;
use postroom_core::delivery::removal::Departure;
use postroom_core::member_key::MemberKey;
use postroom_core::member_state::State;
use postroom_core::post::PostKind;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::history::delivery::Attempt;
use crate::history::of_member::{HistoryFilter, MemberPost};
use crate::members::details::MemberDetails;
use crate::ops::Ops;

const RECENT_POSTS: usize = 10;

/// A Posta member's name is looked for in this many of the room's latest texts.
const TEXTS_WITH_NAMES: usize = 100;

#[derive(Debug, Serialize)]
pub struct MemberReport {
    #[serde(flatten)]
    pub details: MemberDetails,
    pub name: Option<String>,
    pub last_answer: Option<String>,
    pub next_probe: Option<String>,
    /// Its latest, newest first.
    pub posts: Vec<MemberPost>,
    /// Its removals and leaves of the last 30 days, newest first.
    pub departures: Vec<DepartureDetails>,
}

#[derive(Debug, Serialize)]
pub struct DepartureDetails {
    pub at: String,
    /// `removed` or `left`.
    pub kind: State,
    pub reason: Option<String>,
}

impl From<&Departure> for DepartureDetails {
    fn from(departure: &Departure) -> Self {
        let reason = departure.removal.as_ref().map(ToString::to_string);
        Self {
            at: departure.ended_at.to_string(),
            kind: if reason.is_some() { State::Removed } else { State::Left },
            reason,
        }
    }
}

impl Ops {
    /// It also reports on a former member, whose state is then `removed` or `left`.
    pub async fn member_report(&self, room: &Room, key: &MemberKey) -> Result<MemberReport> {
        let member = self.table.member(&room.name, key).await?;
        let departures = self.departures(&room.name, key).await?;
        let health = member.as_ref().map(|member| member.health.clone()).unwrap_or_default();
        let (joined_at, details) = match (member, departures.last()) {
            (Some(member), _) => (member.joined_at, self.member_details(room, member).await?),
            (None, Some(last)) => (last.joined_at, self.former_member(room, key, last).await?),
            (None, None) => return Err(Error::NotAMember { room: room.name.clone(), member: key.clone() }),
        };

        let subject = self.subject(room, key).await?;
        let mut page = self.history(room, &subject, &HistoryFilter::default(), None, RECENT_POSTS).await?;
        if page.next.is_some() && page.items.len() < RECENT_POSTS {
            let older =
                self.history(room, &subject, &HistoryFilter::default(), page.next, RECENT_POSTS).await?;
            page.items.extend(older.items);
            page.items.truncate(RECENT_POSTS);
        }

        Ok(MemberReport {
            name: self.name_of(room, key, joined_at).await?,
            last_answer: health
                .failing
                .as_ref()
                .map(|failing| failing.last.to_string())
                .or_else(|| last_answer(&page.items)),
            next_probe: health.next_step().map(|step| step.at.to_string()),
            posts: page.items,
            departures: departures.iter().rev().map(DepartureDetails::from).collect(),
            details,
        })
    }

    /// A member's item has no name, but its posts have: its latest text, or the post by which it joined.
    async fn name_of(&self, room: &Room, key: &MemberKey, joined_at: Timestamp) -> Result<Option<String>> {
        let Some(url) = key.posta_url() else { return Ok(None) };
        let mut posts = self.table.latest_posts(&room.name, PostKind::Text, TEXTS_WITH_NAMES).await?;
        for kind in [PostKind::Other, PostKind::Text] {
            posts.extend(self.table.posts_at(&room.name, kind, joined_at).await?);
        }
        let own = posts.iter().find_map(|post| post.authored().filter(|author| author.sender == *url));
        Ok(own.and_then(|author| author.sender_name.clone()))
    }

    async fn former_member(&self, room: &Room, key: &MemberKey, last: &Departure) -> Result<MemberDetails> {
        let DepartureDetails { at, kind, reason } = last.into();
        let removal = self.table.removal(&room.name, key).await?;
        let destination = removal.as_ref().and_then(|removal| removal.destination());
        let labels = removal.map(|removal| removal.labels).unwrap_or_default();
        let details = self.bare_details(key, destination.as_ref(), labels, last.joined_at);
        Ok(MemberDetails { state: kind, since: Some(at), why: reason, ..details })
    }
}

fn last_answer(posts: &[MemberPost]) -> Option<String> {
    let was_call = |attempt: &&Attempt| {
        !["held", "postponed", "skipped"].contains(&attempt.outcome) && attempt.why != Some(Reason::StillDown)
    };
    let attempts = posts.iter().rev().flat_map(|post| &post.progress.attempts);
    let last = attempts.filter(was_call).max_by_key(|attempt| &attempt.at)?;
    Some(last.reason.clone().unwrap_or_else(|| "it took the post".to_owned()))
}

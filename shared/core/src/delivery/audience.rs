//! Who is owed a post.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::channels::Channels;
use crate::event_type::EventType;
use crate::format::{Kind, Versioned};
use crate::member::Member;
use crate::member_key::MemberKey;
use crate::post::{Post, PostRef};
use crate::url::ParticipantUrl;
use crate::webhook::subscription::Filter;

/// A post gets its time before it is stored, and from another clock than a member's joining.
/// This covers ingest's time-out and the difference between the clocks.
pub const JOINING_SLACK: Duration = Duration::from_mins(1);

/// The members that one post is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audience {
    pub post: PostRef,
    /// Absent if the post was published with a token, or is a notice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<ParticipantUrl>,
    /// Absent for a text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_type: Option<EventType>,
    #[serde(default, skip_serializing_if = "Channels::is_empty")]
    pub channels: Channels,
}

/// A member's claim to a post.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// It was a member when the post came. A restored member keeps its date of joining, so it is
    /// owed what was posted while it was out.
    Owed,
    /// It joined so soon after the post that it may have been a member when the post was stored.
    Possible,
    JoinedLater,
    /// The post is its own or is not for it, or the member is disabled.
    None,
}

impl Audience {
    pub fn of(post: &Post) -> Self {
        let event_type = post.event_type().filter(|_| !post.kind.is_text());
        Self {
            post: post.reference(),
            author: post.sender().cloned(),
            event_type,
            channels: post.tags.channels.clone(),
        }
    }

    pub fn claim(&self, member: &Member) -> Claim {
        match member.joined_at.since(self.post.received_at) {
            _ if !self.is_for(member) => Claim::None,
            Duration::ZERO => Claim::Owed,
            later if later <= JOINING_SLACK => Claim::Possible,
            _ => Claim::JoinedLater,
        }
    }

    /// Whether the member is sent the post when it is new. In doubt, it is.
    pub fn includes(&self, member: &Member) -> bool {
        matches!(self.claim(member), Claim::Owed | Claim::Possible)
    }

    /// The same for a member of which only the key can be read.
    pub fn may_include(&self, member: &MemberKey) -> bool {
        member.posta_url().is_none_or(|url| self.event_type.is_none() && Some(url) != self.author.as_ref())
    }

    /// Whether the member gets such posts now, whenever it joined.
    pub fn is_for(&self, member: &Member) -> bool {
        let endpoint = member.destination.endpoint();
        self.may_include(&member.key)
            && member.health.disabled_since.is_none()
            && endpoint.is_none_or(|endpoint| self.passes(endpoint.subscription.filter()))
    }

    /// Whether it got such posts when this one came, whenever it joined.
    pub fn was_for(&self, member: &Member) -> bool {
        let time = self.post.received_at;
        let filter = member.destination.endpoint().map(|endpoint| endpoint.subscription.filter_at(time));
        self.may_include(&member.key)
            && member.health.disabled_since.is_none_or(|since| time <= since)
            && filter.is_none_or(|filter| filter.is_some_and(|filter| self.passes(filter)))
    }

    fn passes(&self, filter: &Filter) -> bool {
        match &self.event_type {
            Some(event_type) => filter.matches(event_type, &self.channels),
            None => filter.matches(&EventType::text(), &self.channels),
        }
    }
}

/// Sending a post to its audience, or to the part of it that sorts after a cursor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FanOut {
    #[serde(flatten)]
    pub audience: Audience,
    /// The last member that has been handled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

impl Versioned for FanOut {
    const KIND: Kind = Kind::Continuation;
}

impl FanOut {
    pub fn of(post: &Post) -> Self {
        Self { audience: Audience::of(post), after: None }
    }

    pub fn is_of_same_page(&self, other: &Self) -> bool {
        self.audience.post.room == other.audience.post.room && self.after == other.after
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::{MembershipId, PostId};
    use crate::time::Timestamp;
    use crate::url::UrlPolicy;

    #[test]
    fn a_claim_follows_from_the_date_of_joining_and_the_author_has_none() {
        let [alice, bob] = ["https://alice.example", "https://bob.example"]
            .map(|url| ParticipantUrl::parse(url, UrlPolicy::Public).unwrap());
        let room = "news".parse().unwrap();
        let post = PostRef {
            id: PostId::derive(&room, &alice, "1"),
            room,
            received_at: Timestamp::from_millis(1_000),
            kind: Default::default(),
        };
        let audience =
            Audience { post, author: Some(alice.clone()), event_type: None, channels: Channels::default() };
        let claim = |url: &ParticipantUrl, joined| {
            audience.claim(&Member::new(url.into(), Timestamp::from_millis(joined), MembershipId::new(1)))
        };
        assert_eq!(
            [0, 1_000, 1_001, 61_000, 61_001].map(|joined| claim(&bob, joined)),
            [Claim::Owed, Claim::Owed, Claim::Possible, Claim::Possible, Claim::JoinedLater]
        );
        assert_eq!(claim(&alice, 0), Claim::None);
    }
}

//! Where a member's posts go. What differs between the kinds of member starts here.

use crate::ids::WebhookId;
use crate::member_key::MemberKey;
use crate::post::PostKind;
use crate::url::ParticipantUrl;
use crate::webhook::endpoint::Endpoint;

#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "most members are webhooks, so a box would save nothing")]
pub enum Destination {
    Webhook(WebhookId, Endpoint),
    Posta(ParticipantUrl, Rights),
}

/// What an operator has granted a Posta member.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Rights {
    /// It may post texts to an `announce` room.
    pub author: bool,
    /// It was let in, and so is no [stranger](crate::room::Room::is_stranger).
    pub added: bool,
}

impl Destination {
    /// From an item's attributes. `None` for a webhook whose endpoint is missing.
    pub fn from_stored(key: &MemberKey, endpoint: Option<Endpoint>, rights: Rights) -> Option<Self> {
        match key {
            MemberKey::Webhook(id) => Some(Self::Webhook(id.clone(), endpoint?)),
            MemberKey::Posta(url) => Some(Self::Posta(url.clone(), rights)),
        }
    }

    pub fn key(&self) -> MemberKey {
        match self {
            Self::Webhook(id, _) => MemberKey::Webhook(id.clone()),
            Self::Posta(url, _) => url.into(),
        }
    }

    pub fn host(&self) -> String {
        match self {
            Self::Webhook(_, endpoint) => endpoint.url.host(),
            Self::Posta(url, _) => url.host().to_owned(),
        }
    }

    /// For whoever manages the room, and never for a log.
    pub fn expose_url(&self) -> &str {
        match self {
            Self::Webhook(_, endpoint) => endpoint.url.expose(),
            Self::Posta(url, _) => url.as_str(),
        }
    }

    pub fn post_kinds(&self) -> &'static [PostKind] {
        match self {
            Self::Webhook(..) => &PostKind::SENT_ON,
            Self::Posta(..) => &[PostKind::Text],
        }
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        if let Self::Webhook(_, endpoint) = self { Some(endpoint) } else { None }
    }

    /// Only a Posta member has any.
    pub fn rights(&self) -> Rights {
        if let Self::Posta(_, rights) = self { *rights } else { Rights::default() }
    }
}

/// A participant that has joined by itself.
impl From<&ParticipantUrl> for Destination {
    fn from(url: &ParticipantUrl) -> Self {
        Self::Posta(url.clone(), Rights::default())
    }
}

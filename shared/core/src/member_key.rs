//! What names a member within its room.

use std::cmp::Ordering;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize, Serializer};

use crate::ids::WebhookId;
use crate::url::{ParticipantUrl, UrlPolicy};

const POSTA_ID_PREFIX: &str = "posta_";

/// It is the sort key of the member's item, and holds no secret, so logs may show it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "String")]
pub enum MemberKey {
    /// A Posta member's URL is its identity.
    Posta(ParticipantUrl),
    Webhook(WebhookId),
}

impl MemberKey {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Posta(url) => url.as_str(),
            Self::Webhook(id) => id.as_str(),
        }
    }

    pub fn posta_url(&self) -> Option<&ParticipantUrl> {
        if let Self::Posta(url) = self { Some(url) } else { None }
    }

    pub fn is_webhook(&self) -> bool {
        matches!(self, Self::Webhook(_))
    }

    /// The id that users see. A Posta member's holds its URL, so finding the member needs no index.
    pub fn id(&self) -> String {
        match self {
            Self::Posta(url) => format!("{POSTA_ID_PREFIX}{}", URL_SAFE_NO_PAD.encode(url.as_str())),
            Self::Webhook(id) => id.to_string(),
        }
    }

    pub fn from_id(id: &str) -> Option<Self> {
        let Some(encoded) = id.trim().strip_prefix(POSTA_ID_PREFIX) else {
            return WebhookId::parse(id.trim()).map(Self::Webhook);
        };
        let url = String::from_utf8(URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()?;
        ParticipantUrl::parse(&url, UrlPolicy::PublicAndLoopback).ok().map(Self::Posta)
    }
}

/// From a key as it is stored.
impl From<String> for MemberKey {
    fn from(key: String) -> Self {
        WebhookId::parse(&key).map_or_else(|| Self::Posta(ParticipantUrl::from_stored(key)), Self::Webhook)
    }
}

impl From<ParticipantUrl> for MemberKey {
    fn from(url: ParticipantUrl) -> Self {
        Self::Posta(url)
    }
}

impl From<&ParticipantUrl> for MemberKey {
    fn from(url: &ParticipantUrl) -> Self {
        Self::Posta(url.clone())
    }
}

impl PartialEq<ParticipantUrl> for MemberKey {
    fn eq(&self, url: &ParticipantUrl) -> bool {
        self.posta_url() == Some(url)
    }
}

/// The table's order.
impl Ord for MemberKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for MemberKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Serialize for MemberKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl fmt::Display for MemberKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_leads_back_to_its_member_and_nothing_else_is_an_id() {
        let posta = MemberKey::from("https://ada.example".to_owned());
        let webhook = MemberKey::Webhook(WebhookId::new(7));
        assert_eq!([posta.id(), webhook.id()], ["posta_aHR0cHM6Ly9hZGEuZXhhbXBsZQ", "hook_0000000000000007"]);
        for key in [posta, webhook] {
            assert_eq!(MemberKey::from_id(&format!(" {}\n", key.id())), Some(key));
        }
        for other in ["", "hook_7", "posta_", "posta_bm90IGEgVVJM", "https://ada.example"] {
            assert_eq!(MemberKey::from_id(other), None);
        }
    }
}

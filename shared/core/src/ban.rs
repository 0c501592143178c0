//! Bans, and which of them can apply to a URL.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::format::{Kind, Versioned};
use crate::newtype::string_newtype;
use crate::time::Timestamp;
use crate::url::{ParticipantUrl, UrlError, canonical_hostname};

/// Each parent domain of a sender is one check in the transaction that stores its post.
const MAX_DOMAIN_LABELS: usize = 8;

string_newtype! {
    /// A domain together with its subdomains, on every port.
    Domain
}

impl Domain {
    /// Every domain whose ban would cover `url`.
    pub fn all_covering(url: &ParticipantUrl) -> Vec<Self> {
        let name = url.hostname();
        if url.is_loopback() {
            return vec![Self(name.to_owned())];
        }
        std::iter::successors(Some(name), |name| name.split_once('.').map(|(_, parent)| parent))
            .filter(|name| is_bannable(name))
            .map(|name| Self(name.to_owned()))
            .collect()
    }

    pub fn covers(&self, url: &ParticipantUrl) -> bool {
        url.hostname().strip_suffix(&self.0).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

fn is_bannable(name: &str) -> bool {
    (2..=MAX_DOMAIN_LABELS).contains(&name.split('.').count())
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidDomain {
    #[error(transparent)]
    Name(#[from] UrlError),
    #[error("a banned domain has 2 to {MAX_DOMAIN_LABELS} labels, like example.com")]
    Labels,
}

impl FromStr for Domain {
    type Err = InvalidDomain;

    /// Takes a domain, `*.domain`, or any URL on it.
    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let typed = typed.trim();
        let rest = typed.split_once("://").map_or(typed, |(_, rest)| rest);
        let name = rest.split(['/', ':']).next().unwrap_or(rest);
        let name = name.trim_start_matches("*.").trim_end_matches('.');
        if name.eq_ignore_ascii_case("localhost") || name == "127.0.0.1" {
            return Ok(Self(name.to_ascii_lowercase()));
        }
        let name = canonical_hostname(name)?;
        if is_bannable(&name) { Ok(Self(name)) } else { Err(InvalidDomain::Labels) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BanTarget {
    Url(ParticipantUrl),
    Host(Domain),
}

impl BanTarget {
    /// Every ban that would shut `url` out.
    pub fn all_covering(url: &ParticipantUrl) -> impl Iterator<Item = Self> + use<> {
        std::iter::once(Self::Url(url.clone())).chain(Domain::all_covering(url).into_iter().map(Self::Host))
    }
}

impl fmt::Display for BanTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => url.fmt(f),
            Self::Host(domain) => write!(f, "{domain} and its subdomains"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ban {
    pub target: BanTarget,
    pub banned_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Versioned for Ban {
    const KIND: Kind = Kind::Ban;
}

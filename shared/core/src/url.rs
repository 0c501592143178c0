//! Participants' URLs. Every spelling of one participant has the same canonical form.

use serde::{Deserialize, Serialize};

use crate::limits::MAX_URL_BYTES;
use crate::newtype::string_newtype;

/// Which participants are permitted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UrlPolicy {
    /// HTTPS names on the public internet.
    Public,
    /// Those, and `http://localhost:PORT` and `http://127.0.0.1:PORT`.
    PublicAndLoopback,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    #[error("non-https-scheme: the URL must start with https://")]
    NonHttpsScheme,
    #[error("userinfo-present: the URL must not hold a user name or password")]
    UserinfoPresent,
    #[error("ip-literal-host: the host must be a name, not an IP address")]
    IpLiteralHost,
    #[error("malformed-host: the host is not a valid domain name")]
    MalformedHost,
    #[error("malformed-port: the port must be a number from 1 to 65535")]
    MalformedPort,
    #[error("malformed-path: the path must be percent-encoded ASCII without '.' or '..' segments")]
    MalformedPath,
    #[error("query-present: the URL must not have a query")]
    QueryPresent,
    #[error("fragment-present: the URL must not have a fragment")]
    FragmentPresent,
    #[error("too-long: the URL must not exceed {MAX_URL_BYTES} bytes")]
    TooLong,
}

string_newtype! {
    /// A canonical URL. It is ASCII, and needs no escaping in JSON.
    ParticipantUrl
}

impl ParticipantUrl {
    /// Canonicalises a URL from an envelope or an actor document.
    pub fn parse(url: &str, url_policy: UrlPolicy) -> Result<Self, UrlError> {
        // A Unicode host can be longer than its canonical form, but not by more than this.
        if url.len() > 4 * MAX_URL_BYTES {
            return Err(UrlError::TooLong);
        }
        let (scheme, rest) = url.split_once("://").ok_or(UrlError::NonHttpsScheme)?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let origin = if scheme.eq_ignore_ascii_case("https") {
            https_origin(authority)?
        } else if scheme.eq_ignore_ascii_case("http") && url_policy == UrlPolicy::PublicAndLoopback {
            loopback_origin(authority).ok_or(UrlError::NonHttpsScheme)?
        } else {
            return Err(UrlError::NonHttpsScheme);
        };
        Self::bounded(origin + canonical_path(path)?)
    }

    /// A key of the table, which was canonical when it was written.
    pub fn from_stored(url: String) -> Self {
        Self(url)
    }

    /// Canonicalises a URL as a person types it: perhaps padded, perhaps without a scheme.
    pub fn parse_typed(url: &str, url_policy: UrlPolicy) -> Result<Self, UrlError> {
        let url = url.trim();
        if url.contains("://") {
            return Self::parse(url, url_policy);
        }
        Self::parse(&format!("http://{url}"), url_policy)
            .or_else(|_| Self::parse(&format!("https://{url}"), url_policy))
    }

    /// `segment` must need no escaping.
    pub(crate) fn join(&self, segment: &str) -> Self {
        Self(format!("{self}/{segment}"))
    }

    /// Whether both are the URL of one room, whose name may be written in any case.
    pub fn is_same_room(&self, other: &Self) -> bool {
        match (self.0.rsplit_once('/'), other.0.rsplit_once('/')) {
            (Some((base, name)), Some((other_base, other_name))) => {
                base == other_base && name.eq_ignore_ascii_case(other_name)
            }
            _ => false,
        }
    }

    /// The host, with its port if it has one.
    pub fn authority(&self) -> &str {
        self.split().0
    }

    /// Empty, or starts with a slash.
    pub fn path(&self) -> &str {
        self.split().1
    }

    pub fn hostname(&self) -> &str {
        let authority = self.authority();
        authority.split_once(':').map_or(authority, |(name, _)| name)
    }

    /// What limits per host are keyed on. On loopback, each port counts as a host.
    pub fn host(&self) -> &str {
        if self.is_loopback() { self.authority() } else { self.hostname() }
    }

    pub fn is_loopback(&self) -> bool {
        self.0.starts_with("http://")
    }

    fn split(&self) -> (&str, &str) {
        let rest = self.0.split_once("://").map_or("", |(_, rest)| rest);
        rest.split_at(rest.find('/').unwrap_or(rest.len()))
    }

    fn bounded(url: String) -> Result<Self, UrlError> {
        if url.len() > MAX_URL_BYTES { Err(UrlError::TooLong) } else { Ok(Self(url)) }
    }
}

fn https_origin(authority: &str) -> Result<String, UrlError> {
    if authority.contains('@') {
        return Err(UrlError::UserinfoPresent);
    }
    if authority.starts_with('[') {
        return Err(UrlError::IpLiteralHost);
    }
    let (host, port) = authority.split_once(':').unwrap_or((authority, "443"));
    let host = canonical_hostname(host)?;
    Ok(match parse_port(port).ok_or(UrlError::MalformedPort)? {
        443 => format!("https://{host}"),
        port => format!("https://{host}:{port}"),
    })
}

fn loopback_origin(authority: &str) -> Option<String> {
    let (host, port) = authority.split_once(':')?;
    let (host, port) = (host.to_ascii_lowercase(), parse_port(port)?);
    matches!(host.as_str(), "localhost" | "127.0.0.1").then(|| format!("http://{host}:{port}"))
}

fn parse_port(port: &str) -> Option<u16> {
    let digits = port.bytes().all(|b| b.is_ascii_digit());
    port.parse().ok().filter(|&port| digits && port != 0)
}

/// Lower case and punycode.
pub(crate) fn canonical_hostname(host: &str) -> Result<String, UrlError> {
    if host.contains('%') {
        return Err(UrlError::MalformedHost);
    }
    let ::url::Host::Domain(name) = ::url::Host::parse(host).map_err(|_| UrlError::MalformedHost)? else {
        return Err(UrlError::IpLiteralHost);
    };
    let valid_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    let valid = name.len() <= 253 && name.split('.').all(valid_label);
    valid.then_some(name).ok_or(UrlError::MalformedHost)
}

/// Only trailing slashes go. Any other rewriting could give a member a `recipient` that it
/// does not know as its own, so what an HTTP client would rewrite is refused instead.
fn canonical_path(path: &str) -> Result<&str, UrlError> {
    match path.chars().find(|c| matches!(c, '?' | '#')) {
        Some('?') => return Err(UrlError::QueryPresent),
        Some(_) => return Err(UrlError::FragmentPresent),
        None => {}
    }
    let plain = path.bytes().all(|b| b.is_ascii_alphanumeric() || b"/%-._~!$&'()*+,;=:@".contains(&b));
    let escapes_whole =
        path.split('%').skip(1).all(|after| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2);
    let climbs = path
        .split('/')
        .any(|segment| matches!(segment.to_ascii_lowercase().replace("%2e", ".").as_str(), "." | ".."));
    if plain && escapes_whole && !climbs {
        Ok(path.trim_end_matches('/'))
    } else {
        Err(UrlError::MalformedPath)
    }
}

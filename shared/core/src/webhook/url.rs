//! A webhook member's URL. Its path and its query may hold secrets, so it has no `Display`.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::url::UrlPolicy;

const MAX_BYTES: usize = 2_048;

/// Names under these mean something only inside one machine or network.
const PRIVATE_DOMAINS: [&str; 4] = [".localhost", ".local", ".internal", ".home.arpa"];

/// As it was given, without the space around it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebhookUrl(String);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidWebhookUrl {
    #[error("the URL must be HTTPS, and start with https://")]
    NotHttps,
    #[error("the URL is malformed: {0}")]
    Malformed(url::ParseError),
    #[error("the URL must not hold spaces, backslashes or control characters; percent-encode them")]
    Unescaped,
    #[error("the URL must not hold a user name or password; give the member an Authorization header instead")]
    Password,
    #[error("the URL must not have a fragment, which is never sent; write # as %23")]
    Fragment,
    #[error("the URL's host is a private address, which is never called")]
    Private,
    #[error(
        "the URL's host must be a public name; private addresses and other IP addresses are never called"
    )]
    IpAddress,
    #[error("the URL must not exceed {MAX_BYTES} bytes")]
    TooLong,
}

impl WebhookUrl {
    pub fn parse(typed: &str, url_policy: UrlPolicy) -> Result<Self, InvalidWebhookUrl> {
        use InvalidWebhookUrl as Invalid;
        let typed = typed.trim();
        let (scheme, rest) = typed.split_once("://").ok_or(Invalid::NotHttps)?;
        if typed.len() > MAX_BYTES {
            return Err(Invalid::TooLong);
        }
        if typed.contains(|c: char| c.is_whitespace() || crate::text::needs_escaping(c) || c == '\\') {
            return Err(Invalid::Unescaped);
        }
        if !["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
            return Err(Invalid::NotHttps);
        }
        let url = Url::parse(typed).map_err(Invalid::Malformed)?;
        if rest.starts_with('/') {
            return Err(Invalid::Malformed(url::ParseError::EmptyHost));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Invalid::Password);
        }
        if url.fragment().is_some() {
            return Err(Invalid::Fragment);
        }
        let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1"));
        match (url.scheme(), url.host()) {
            ("http", _) if is_loopback && url_policy == UrlPolicy::PublicAndLoopback => Ok(()),
            ("http", _) => Err(Invalid::NotHttps),
            (_, Some(Host::Domain(name))) if is_private(name.trim_end_matches('.')) => Err(Invalid::Private),
            (_, Some(Host::Domain(_))) => Ok(()),
            _ => Err(Invalid::IpAddress),
        }?;
        Ok(Self(typed.to_owned()))
    }

    /// The whole URL, for the call itself and for whoever manages the room.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// What logs and notices show, and what limits per host are keyed on. On loopback, each port counts as a host.
    pub fn host(&self) -> String {
        let Ok(url) = Url::parse(&self.0) else { return String::new() };
        match (url.host_str().unwrap_or_default(), url.port()) {
            (host, Some(port)) if url.scheme() == "http" => format!("{host}:{port}"),
            (host, _) => host.to_owned(),
        }
    }
}

fn is_private(name: &str) -> bool {
    !name.contains('.') || PRIVATE_DOMAINS.iter().any(|domain| name.ends_with(domain))
}

impl fmt::Debug for WebhookUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookUrl").field("host", &self.host()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_kept_as_it_was_given() {
        let url =
            WebhookUrl::parse(" https://Hooks.example:8443/In/?key=a%20b&x=\n", UrlPolicy::Public).unwrap();
        assert_eq!(
            (url.expose(), &*url.host()),
            ("https://Hooks.example:8443/In/?key=a%20b&x=", "hooks.example")
        );
        assert!(!format!("{url:?}").contains("key"));
        let local = WebhookUrl::parse("http://localhost:81/?a", UrlPolicy::PublicAndLoopback).unwrap();
        assert_eq!(local.host(), "localhost:81");
    }

    #[test]
    fn a_url_that_must_not_be_called_is_refused_with_its_cause() {
        use InvalidWebhookUrl::*;
        for (url, cause) in [
            ("hooks.example/in", NotHttps),
            ("http://hooks.example", NotHttps),
            ("http://localhost:81", NotHttps),
            ("ftp://hooks.example", NotHttps),
            ("https://ada:pw@hooks.example", Password),
            ("https://hooks.example/a b", Unescaped),
            ("https://hooks.example\\@other.example", Unescaped),
            ("https://hooks.example/#a", Fragment),
            ("https:///hooks.example", Malformed(url::ParseError::EmptyHost)),
            ("https://localhost.", Private),
            ("https://db.internal", Private),
            ("https://intranet/in", Private),
            ("https://10.0.0.1", IpAddress),
            ("https://0x7f000001", IpAddress),
            ("https://[::1]", IpAddress),
            (&format!("https://hooks.example/{}", "a".repeat(2_048)), TooLong),
        ] {
            assert_eq!(WebhookUrl::parse(url, UrlPolicy::Public), Err(cause), "{url}");
        }
    }
}

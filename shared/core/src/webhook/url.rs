//! A webhook member's URL. Its path and its query may hold secrets, so it has no `Display`.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::headers::Login;
use crate::url::UrlPolicy;

const MAX_BYTES: usize = 2_048;

/// Names under these mean something only inside one machine or network.
const PRIVATE_DOMAINS: [&str; 4] = [".localhost", ".local", ".internal", ".home.arpa"];

/// As it was given, without the space around it and without a user name and password.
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
    /// The login is what stood before the host, if anything did.
    pub fn parse(typed: &str, url_policy: UrlPolicy) -> Result<(Self, Option<Login>), InvalidWebhookUrl> {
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
        let decoded = |part| Vec::from_iter(percent_decode_str(part));
        let has_login = !url.username().is_empty() || url.password().is_some();
        let login = has_login
            .then(|| Login::new(&decoded(url.username()), &decoded(url.password().unwrap_or_default())));
        Ok((Self(without_login(typed)), login))
    }

    /// Whether a person who typed this meant it. They may leave the scheme out, or the login in.
    pub fn is_named_by(&self, typed: &str) -> bool {
        let typed = without_login(typed.trim());
        self.0 == typed || self.0.split_once("://").is_some_and(|(_, rest)| rest == typed)
    }

    /// Whether both have the same scheme, host and port.
    pub fn has_origin_of(&self, other: &Self) -> bool {
        let origin = |url: &Self| Url::parse(&url.0).map(|url| url.origin());
        origin(self) == origin(other)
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

/// For those who may see no secret. A path or a query may hold one.
pub fn without_target(url: &str) -> String {
    match split(url) {
        (_, _, "" | "/") => url.to_owned(),
        (scheme, authority, _) => format!("{scheme}{authority}/…"),
    }
}

/// Splits a URL into its scheme with `://`, its authority, and its path and query, all as they are written.
pub fn split(url: &str) -> (&str, &str, &str) {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |start| start + 3));
    let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    (scheme, authority, target)
}

fn without_login(url: &str) -> String {
    let (scheme, authority, target) = split(url);
    let host = authority.rsplit_once('@').map_or(authority, |(_, host)| host);
    [scheme, host, target].concat()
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
        let (url, _) =
            WebhookUrl::parse(" https://Hooks.example:8443/In/?key=a%20b&x=\n", UrlPolicy::Public).unwrap();
        assert_eq!(
            (url.expose(), &*url.host()),
            ("https://Hooks.example:8443/In/?key=a%20b&x=", "hooks.example")
        );
        assert!(!format!("{url:?}").contains("key"));
        let (local, _) = WebhookUrl::parse("http://localhost:81/?a", UrlPolicy::PublicAndLoopback).unwrap();
        assert_eq!(local.host(), "localhost:81");
    }

    #[test]
    fn a_user_name_and_a_password_are_taken_out_of_the_url() {
        for (typed, user, password) in [
            ("https://ada:p%40ss:1@hooks.example/in?to=a@b", "ada", "p@ss:1"),
            ("https://ada@corp:p@ss@hooks.example/in?to=a@b", "ada@corp", "p@ss"),
            ("https://key@hooks.example/in?to=a@b", "key", ""),
        ] {
            let (url, login) = WebhookUrl::parse(typed, UrlPolicy::Public).unwrap();
            assert_eq!(url.expose(), "https://hooks.example/in?to=a@b");
            assert_eq!(login, Some(Login::new(user.as_bytes(), password.as_bytes())));
            assert!(url.is_named_by(typed));
        }
    }

    #[test]
    fn a_url_that_must_not_be_called_is_refused_with_its_cause() {
        use InvalidWebhookUrl::*;
        for (url, cause) in [
            ("hooks.example/in", NotHttps),
            ("http://hooks.example", NotHttps),
            ("http://localhost:81", NotHttps),
            ("ftp://hooks.example", NotHttps),
            ("https://hooks.example:pw@10.0.0.1", IpAddress),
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

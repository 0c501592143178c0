//! Canonical URLs.

use postroom_core::url::UrlError::*;
use postroom_core::url::{ParticipantUrl, UrlPolicy};

#[test]
fn spellings_become_canonical() {
    let cases = [
        ("HTTPS://Alice.Example:443/", "https://alice.example"),
        ("https://alice.example:0443/Path//", "https://alice.example/Path"),
        ("https://alice.example:8443/%7Ea", "https://alice.example:8443/%7Ea"),
        ("https://BÜCHER.example", "https://xn--bcher-kva.example"),
        ("https://ａ。example/@me", "https://a.example/@me"),
    ];
    for (spelling, canonical) in cases {
        assert_eq!(ParticipantUrl::parse(spelling, UrlPolicy::Public).unwrap().as_str(), canonical);
    }
}

#[test]
fn each_refusal_has_its_reason() {
    let cases = [
        (
            NonHttpsScheme,
            &["http://a.example", "a.example", "", "http://localhost:8080", " https://a.example"][..],
        ),
        (UserinfoPresent, &["https://me@a.example", "https://a.example:443@b.example"]),
        (
            IpLiteralHost,
            &[
                "https://1.2.3.4",
                "https://[::1]",
                "https://0x7f.1",
                "https://2130706433",
                "https://１.２.３.４",
            ],
        ),
        (
            MalformedHost,
            &[
                "https://",
                "https://a..example",
                "https://a.example.",
                "https://-a.example",
                "https://a%2eexample",
                "https://a.example\\b",
            ],
        ),
        (
            MalformedPort,
            &["https://a.example:", "https://a.example:0", "https://a.example:65536", "https://a.example:+1"],
        ),
        (
            MalformedPath,
            &[
                "https://a.example/a b",
                "https://a.example/å",
                "https://a.example/%zz",
                "https://a.example/a/../b",
                "https://a.example/%2E",
            ],
        ),
        (QueryPresent, &["https://a.example?", "https://a.example/?a#b"]),
        (FragmentPresent, &["https://a.example#", "https://a.example/#a?b"]),
    ];
    for (reason, urls) in cases {
        for url in urls {
            assert_eq!(ParticipantUrl::parse(url, UrlPolicy::Public), Err(reason), "{url}");
        }
    }
}

#[test]
fn the_loopback_allowance_permits_two_hosts_and_each_port_is_a_host() {
    let parse = |url| ParticipantUrl::parse(url, UrlPolicy::PublicAndLoopback);
    assert_eq!(parse("HTTP://LocalHost:8080/a/").unwrap().host(), "localhost:8080");
    assert_eq!(parse("http://127.0.0.1:1").unwrap().host(), "127.0.0.1:1");
    assert_eq!(parse("https://a.example:8443").unwrap().host(), "a.example");
    for url in [
        "http://localhost",
        "http://127.0.0.2:1",
        "http://localhost.example:1",
        "http://localhost:1@a.example",
    ] {
        assert_eq!(parse(url), Err(NonHttpsScheme), "{url}");
    }
}

#[test]
fn a_typed_url_may_lack_its_scheme() {
    for (typed, canonical) in [
        (" Alice.example/ \r\n", "https://alice.example"),
        ("localhost:8080/feedback", "http://localhost:8080/feedback"),
    ] {
        assert_eq!(
            ParticipantUrl::parse_typed(typed, UrlPolicy::PublicAndLoopback).unwrap().as_str(),
            canonical
        );
    }
}

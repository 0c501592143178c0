//! An endpoint's condition in plain words, and what its owner can do about it.

use std::time::Duration;

use postroom_core::delivery::outcome::{Fault, Reason};
use postroom_core::delivery::removal::RemovalCause;
use postroom_gateway::html::to_the_minute;
use postroom_ops::history::counts::Outstanding;
use postroom_ops::members::details::{Condition, MemberDetails};

use super::page::{at_least, events, sentence};

pub struct Advice {
    /// A colour of the style sheet.
    pub tone: &'static str,
    pub label: &'static str,
    pub what: String,
    pub remedy: String,
}

const GONE_REMEDY: &str = "Check that the URL’s path exists, and takes POST requests.";

impl Advice {
    pub fn of(member: &MemberDetails, outstanding: &Outstanding) -> Self {
        let (tone, label, what, remedy) = match &member.condition {
            Condition::Active => {
                ("good", "Active", "Events are sent as they come.".to_owned(), String::new())
            }
            Condition::Counted => {
                ("warn", "Failing", "It says that it does not exist.".to_owned(), GONE_REMEDY.to_owned())
            }
            Condition::Failing(last) => {
                ("warn", "Failing", what_happened(*last), remedy_for(*last).to_owned())
            }
            Condition::Down { last, next_probe } => {
                let next = next_probe
                    .map_or("with the next event".to_owned(), |at| format!("at {}", to_the_minute(at)));
                let remedy = format!("{} It catches up by itself once a call succeeds.", remedy_for(*last));
                (
                    "bad",
                    "Held",
                    format!("{} New events wait, and the next try is {next}.", what_happened(*last)),
                    remedy,
                )
            }
            Condition::Stalled => (
                "bad",
                "Held",
                "It answers 429 to every call, or its server is not answering others. New events wait."
                    .to_owned(),
                "It catches up by itself once a call succeeds.".to_owned(),
            ),
            Condition::Behind => (
                "calm",
                "Behind",
                "It is getting the events that waited, oldest first.".to_owned(),
                member
                    .rate_limit
                    .map_or("", |_| "A higher rate limit may let it catch up sooner.")
                    .to_owned(),
            ),
            Condition::Paused => (
                "calm",
                "Paused",
                "Nothing is sent to it.".to_owned(),
                "Resume it, and it gets what has waited.".to_owned(),
            ),
            Condition::RoomPaused => (
                "calm",
                "Paused",
                "The sender has paused all events. They are sent when that ends.".to_owned(),
                String::new(),
            ),
            Condition::Disabled => (
                "calm",
                "Disabled",
                "The sender has disabled it. No event is sent to it, or kept for it.".to_owned(),
                String::new(),
            ),
            Condition::Removed(cause) => {
                let (what, remedy) = match cause {
                    RemovalCause::Failures { last, .. } => (
                        format!(
                            "It was removed after three events in a row failed for good. {}",
                            what_happened(*last)
                        ),
                        remedy_for(*last),
                    ),
                    RemovalCause::Unreachable { since, last } => (
                        format!(
                            "It was removed because no call had succeeded since {}. {}",
                            to_the_minute(*since),
                            what_happened(*last)
                        ),
                        remedy_for(*last),
                    ),
                    RemovalCause::Operator => ("The sender removed it.".to_owned(), ""),
                };
                ("bad", "Removed", what, format!("{remedy} Then restore it, within 30 days of its removal."))
            }
        };
        Self { tone, label, what: what + &counts(member, outstanding), remedy }
    }
}

fn counts(member: &MemberDetails, Outstanding { missed, waiting }: &Outstanding) -> String {
    let failures = match (member.consecutive_perm_failures, &member.condition) {
        (0, _) | (_, Condition::Removed(_)) => "",
        (1, _) => " It has answered 404 or 410 to one event. If that goes on, it is removed.",
        _ => " It has answered 404 or 410 to two events in a row. One more can remove it.",
    };
    let age =
        humantime::format_duration(Duration::from_secs(member.oldest_waiting_seconds.unwrap_or_default()));
    let waiting = match member.waiting {
        0 if waiting.count == 0 || member.condition == Condition::Disabled => String::new(),
        0 => format!(" {}", sentence(format!("{} will be tried again", at_least(waiting)))),
        1 => format!(" 1 event is waiting. It is {age} old."),
        waiting => {
            let over = if member.more_are_waiting { "Over " } else { "" };
            format!(" {over}{} are waiting. The oldest is {age} old.", events(waiting))
        }
    };
    let missed =
        if missed.count > 0 { format!(" It has missed {}.", at_least(missed)) } else { String::new() };
    format!("{failures}{waiting}{missed}")
}

pub fn what_happened(reason: Reason) -> String {
    match reason {
        Reason::Answered { status, .. } => format!("It answered {status}."),
        Reason::Unreachable(fault) => match fault {
            Fault::Dns => "Its host name could not be found.",
            Fault::Connect => "Its server did not accept a connection.",
            Fault::Tls => "A secure connection to it could not be made.",
            Fault::Timeout => "It did not answer within 15 seconds.",
            Fault::Network => "The connection broke before it answered.",
            Fault::AddressRefused => "Its host name leads to a private address, which is never called.",
        }
        .to_owned(),
        Reason::NoLongerMember => "It was not sent, because the endpoint had been removed.".to_owned(),
        Reason::Disabled => "It was not sent, because the endpoint was disabled.".to_owned(),
        Reason::Superseded => "This try was called off, because the event had been sent again.".to_owned(),
        Reason::StillDown => "It was given up, because the endpoint had been down for too long.".to_owned(),
        Reason::PostExpired => "It was not sent, because the event was no longer kept.".to_owned(),
        _ => "It was not sent, through a fault of the sender.".to_owned(),
    }
}

pub fn remedy_for(reason: Reason) -> &'static str {
    match reason {
        Reason::Answered { status: 300..400, .. } => {
            "Redirects are not followed, so give the URL that it redirects to."
        }
        Reason::Answered { status: 400 | 401 | 403, .. } => {
            "Check that it verifies with the current secret, and gets any header that it needs."
        }
        Reason::Answered { status: 404 | 405 | 410, .. } => GONE_REMEDY,
        Reason::Answered { status: 413, .. } => "Let it take bodies of up to 256 KiB.",
        Reason::Answered { status: 429, .. } => {
            "Raise its rate limit, or have it say when to come back with Retry-After."
        }
        Reason::Unreachable(Fault::Dns) => "Check the URL’s spelling, and the name’s DNS records.",
        Reason::Unreachable(Fault::Connect) => {
            "Check that it runs, has an IPv4 address, and is let through by its firewall."
        }
        Reason::Unreachable(Fault::Tls) => {
            "Check that its certificate is for this name, has not expired, and comes with its chain."
        }
        Reason::Unreachable(Fault::Timeout) => "Have it answer first, and do its work afterwards.",
        Reason::Unreachable(Fault::AddressRefused) => "Give it a name whose addresses are all public.",
        _ => "Look for the cause in its logs.",
    }
}

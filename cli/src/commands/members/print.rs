//! Members, for a person to read.

use anyhow::Result;
use postroom_ops::member_report::{DepartureDetails, MemberReport, RecentPost};
use postroom_ops::members::{MemberDetails, RemovalDetails};
use postroom_ops::restore::RestoreResult;

use crate::commands::deliveries::story;
use crate::output::{self, Row, count, say};

impl Row for MemberDetails {
    const HEADINGS: &'static [&'static str] =
        &["URL", "JOINED", "FAILURES", "STATE", "SINCE", "WAITING", "WHY"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.url.to_string(),
            self.joined_at.clone(),
            self.consecutive_perm_failures.to_string(),
            self.state.to_owned(),
            self.since.clone().unwrap_or_default(),
            if self.waiting > 0 { self.waiting.to_string() } else { String::new() },
            self.why.clone().unwrap_or_default(),
        ]
    }
}

impl Row for RemovalDetails {
    const HEADINGS: &'static [&'static str] = &["URL", "REMOVED", "WHY"];

    fn cells(&self) -> Vec<String> {
        vec![self.url.to_string(), self.removed_at.clone(), self.reason.clone()]
    }
}

impl Row for RestoreResult {
    const HEADINGS: &'static [&'static str] = &["URL", "RESULT"];

    fn cells(&self) -> Vec<String> {
        let queued = self.queued.map(|queued| format!("; queued {} that it missed", count(queued, "post")));
        vec![self.url.to_string(), format!("{}{}", self.result, queued.unwrap_or_default())]
    }
}

impl Row for RecentPost {
    const HEADINGS: &'static [&'static str] = &["POST", "RECEIVED", "OUTCOME", "ATTEMPTS"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), self.received_at.clone(), self.outcome.to_owned(), story(&self.attempts)]
    }
}

impl Row for DepartureDetails {
    const HEADINGS: &'static [&'static str] = &["WHEN", "WHAT", "WHY"];

    fn cells(&self) -> Vec<String> {
        vec![self.at.clone(), self.kind.to_owned(), self.reason.clone().unwrap_or_default()]
    }
}

pub fn report(
    MemberReport { details, name, last_answer, next_probe, posts, departures }: MemberReport,
) -> Result<()> {
    let since = details.since.map(|since| format!(" since {since}")).unwrap_or_default();
    let why = details.why.map(|why| format!(": {why}")).unwrap_or_default();
    let facts = [
        ("URL", Some(details.url.to_string())),
        ("Name", name),
        ("Joined", Some(details.joined_at)),
        ("State", Some(format!("{}{since}{why}", details.state))),
        ("Permanent failures", Some(details.consecutive_perm_failures.to_string())),
        ("Posts waiting", Some(details.waiting.to_string())),
        ("Last answer", last_answer),
        ("Next probe", next_probe),
    ];
    output::columns(facts.into_iter().filter_map(|(label, value)| Some(vec![label.to_owned(), value?])))?;
    if !posts.is_empty() {
        say("")?;
        output::table(&posts)?;
    }
    if !departures.is_empty() {
        say("")?;
        output::table(&departures)?;
    }
    Ok(())
}

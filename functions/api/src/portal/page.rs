//! What is the same on every page, and the page for an error.

use std::fmt::Display;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use postroom_core::delivery::tracking::DeliveryState;
use postroom_core::portal::PortalKey;
use postroom_core::text::one_line;
use postroom_gateway::html::to_the_minute;
use postroom_gateway::{ErrorKind, HttpError};
use postroom_ops::history::counts::AtLeast;
use postroom_ops::history::delivery::DeliveryProgress;
use postroom_ops::portal::Visit;

use super::look::Look;

#[derive(Debug, Clone)]
pub struct Frame {
    /// The path of the portal's first page.
    pub root: String,
    pub title: String,
    pub expires_at: String,
    /// For each form's hidden field.
    pub check: String,
    /// Random, and in each form too, so that a form that is sent twice can be told from two forms.
    pub page_id: String,
    pub banner: Option<&'static str>,
    pub read_only: bool,
    pub look: Look,
}

/// What is wrong with one field of a form.
#[derive(Debug, Clone)]
pub struct Mistake {
    pub field: &'static str,
    pub sentence: String,
}

impl Mistake {
    pub fn new(field: &'static str, cause: impl Display) -> Self {
        Self { field, sentence: sentence(cause) }
    }
}

pub fn is_in(mistake: &Option<Mistake>, field: &str) -> bool {
    mistake.as_ref().is_some_and(|mistake| mistake.field == field)
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem<'a> {
    heading: &'static str,
    explanation: String,
    is_our_fault: bool,
    root: Option<&'a str>,
    look: &'a Look,
}

impl Frame {
    pub fn new(root: String, visit: &Visit, key: &PortalKey, look: Look, page_id: String) -> Self {
        Self {
            root,
            title: one_line(&visit.room.title),
            expires_at: to_the_minute(key.expires_at),
            check: key.form_check(),
            page_id,
            banner: None,
            read_only: visit.read_only,
            look,
        }
    }
}

/// With a mistake in its form, a page has the status 400.
pub fn show(page: &impl Display, mistake: Option<&Mistake>) -> Response {
    (if mistake.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK }, Html(page.to_string()))
        .into_response()
}

pub fn problem(error: &HttpError, look: &Look, frame: Option<&Frame>) -> Response {
    let (heading, explanation) = match error.kind {
        ErrorKind::Unauthorized => (
            "This link no longer works",
            "It has expired, was withdrawn or is not whole. Get a new one where you got this one. In a window of its own, your browser must accept this site’s cookie.".to_owned(),
        ),
        ErrorKind::NotFound => ("Not found", sentence(&error.message)),
        ErrorKind::Internal | ErrorKind::Unavailable | ErrorKind::RateLimited => ("Something went wrong", "The fault is not yours. Try again in a moment, by loading this page again. If you had sent a form, it may have been acted on already, and that does not do it twice.".to_owned()),
        _ => ("That did not work", sentence(&error.message)),
    };
    // A 401 would have to name a scheme of HTTP authentication, and a link is none.
    let status =
        if error.kind == ErrorKind::Unauthorized { StatusCode::FORBIDDEN } else { error.kind.status() };
    (
        status,
        Html(
            Problem {
                heading,
                explanation,
                is_our_fault: status.is_server_error(),
                look,
                root: frame.map(|frame| frame.root.as_str()),
            }
            .to_string(),
        ),
    )
        .into_response()
}

/// An error's message, with a capital and a full stop.
pub fn sentence(message: impl Display) -> String {
    let message = message.to_string();
    let mut chars = message.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).chain(['.']).collect()
}

/// From RFC 3339 in UTC to such as `2027-01-04 09:30:00 UTC`.
pub fn readable(time: &str) -> String {
    time.replace('T', " ").replace('Z', " UTC")
}

/// `1 event`, `2 events`.
pub fn events(count: usize) -> String {
    format!("{count} event{}", if count == 1 { "" } else { "s" })
}

/// Such as `1 event`, or `over 1000 events`.
pub fn at_least(number: &AtLeast) -> String {
    format!("{}{}", if number.is_more { "over " } else { "" }, events(number.count))
}

/// A colour of the style sheet, and a word for a badge.
pub type Badge = (&'static str, &'static str);

pub fn badge(progress: &DeliveryProgress) -> Badge {
    match (progress.state, progress.outcome) {
        (DeliveryState::Delivered, _) => ("good", "Delivered"),
        (DeliveryState::Waiting, "retrying") => ("warn", "Retrying"),
        (DeliveryState::Waiting, _) => ("calm", "Waiting"),
        (DeliveryState::Cancelled, _) => ("calm", "Not sent"),
        (DeliveryState::Failed, "gave-up") => ("bad", "Given up"),
        (DeliveryState::Failed, "missed" | "skipped") => ("bad", "Missed"),
        (DeliveryState::Failed, _) => ("bad", "Failed"),
    }
}

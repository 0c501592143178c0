//! What a program publishes with a token. A value of these types has been checked.

use std::str::FromStr;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::channels::InvalidChannels;
use crate::event_type::{EventType, InvalidType};
use crate::ids::digest;
use crate::labels::InvalidExternalId;
use crate::limits::{MAX_EVENT_BYTES, MAX_EVENT_DEPTH, MAX_HOPS, MAX_TEXT_ENVELOPE_BYTES};
use crate::post::{Content, Tags};
use crate::posta::json::{self, JsonError};

pub const IDEMPOTENCY_HEADER: &str = "idempotency-key";

/// On every webhook: how many posts have led to it, itself included. Ingest reads it back.
pub const HOPS_HEADER: &str = "postroom-hops";

/// On every webhook, since a type that was given in the URL is nowhere in the body.
pub const TYPE_HEADER: &str = "postroom-type";

/// As JSON. The rest of the room's envelope around the text fits in the difference.
const MAX_TEXT_BYTES: usize = MAX_TEXT_ENVELOPE_BYTES - 2_000;

const MAX_KEY_BYTES: usize = 255;

#[derive(Debug, Clone)]
pub struct Publication {
    pub content: Content,
    pub tags: Tags,
    pub hops: u8,
    pub idempotency: Option<Idempotency>,
}

#[derive(Debug, Clone)]
pub struct Idempotency {
    pub key: IdempotencyKey,
    /// Of the type, the body and the tags.
    pub fingerprint: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IdempotencyKey(String);

/// No message holds any part of the body.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum InvalidPublication {
    #[error("the body is too large; the limit is {MAX_EVENT_BYTES} bytes")]
    TooLarge,
    #[error("the body is empty; send JSON, such as {{\"type\":\"invoice.paid\",\"data\":{{}}}}")]
    Empty,
    #[error("the body is not JSON: {0}")]
    Encoding(#[from] JsonError),
    #[error("the body is not JSON (line {line}, column {column})")]
    NotJson { line: usize, column: usize },
    #[error("the body is nested more than {MAX_EVENT_DEPTH} levels deep")]
    TooDeep,
    #[error("the event has no type; give it as the body's `type`, or as ?type= in the URL")]
    NoType,
    #[error("`type` is repeated")]
    RepeatedType,
    #[error("the event's type is malformed: {0}")]
    Type(#[from] InvalidType),
    #[error("`external_id` is repeated")]
    RepeatedExternalId,
    #[error("`external_id`: {0}")]
    ExternalId(#[from] InvalidExternalId),
    #[error("`channels`: {0}")]
    Channels(#[from] InvalidChannels),
    #[error("a posta.text needs its text as `data.text`")]
    NoText,
    #[error("the text has {0} bytes as JSON; the limit is {MAX_TEXT_BYTES}")]
    TextTooLarge(usize),
    #[error("an Idempotency-Key is 1 to {MAX_KEY_BYTES} characters of printable ASCII")]
    Key,
    #[error("the event has come through {MAX_HOPS} rooms already, so it is probably going round in a loop")]
    Loop,
}

impl Publication {
    /// `given_type` wins over the body's `type`, which in someone's present payload may mean anything.
    pub fn parse(
        body: &[u8],
        given_type: Option<&str>,
        key: Option<IdempotencyKey>,
    ) -> Result<Self, InvalidPublication> {
        let text = checked_json(body)?;
        let event_type: EventType = match given_type.filter(|given| !given.trim().is_empty()) {
            Some(given) => given.parse()?,
            None => type_in(text)?.ok_or(InvalidPublication::NoType)??,
        };
        let idempotency = key.map(|key| Idempotency { key, fingerprint: fingerprint(&event_type, body) });
        let content = if event_type == EventType::text() {
            Content::RoomText { text: text_in(text)? }
        } else {
            Content::Event { event_type, body: body.to_vec().into() }
        };
        Ok(Self { content, tags: Tags::default(), hops: 0, idempotency })
    }

    pub fn with_tags(mut self, tags: Tags) -> Self {
        if let Some(idempotency) = &mut self.idempotency {
            idempotency.fingerprint = with_tags(&idempotency.fingerprint, &tags);
        }
        Self { tags, ..self }
    }

    /// For a publication that is one of our own webhooks.
    pub fn after_hops(self, hops: u8) -> Result<Self, InvalidPublication> {
        if hops > MAX_HOPS { Err(InvalidPublication::Loop) } else { Ok(Self { hops, ..self }) }
    }
}

pub fn fingerprint(event_type: &EventType, body: &[u8]) -> String {
    digest([event_type.as_str().as_bytes(), body])
}

/// Without tags the fingerprint stays as it is, so a key that an earlier release stored still fits.
pub fn with_tags(fingerprint: &str, tags: &Tags) -> String {
    if *tags == Tags::default() {
        return fingerprint.to_owned();
    }
    let external_id = tags.external_id.as_ref().map_or("", |id| id.as_str());
    digest([fingerprint, external_id, &tags.channels.names().join(",")])
}

/// Whether this is JSON with a top-level `type`.
pub fn has_type(body: &[u8]) -> bool {
    checked_json(body).and_then(type_in).is_ok_and(|found| found.is_some())
}

fn checked_json(body: &[u8]) -> Result<&str, InvalidPublication> {
    if body.len() > MAX_EVENT_BYTES {
        return Err(InvalidPublication::TooLarge);
    }
    let text = json::as_text(body)?;
    if text.trim().is_empty() {
        return Err(InvalidPublication::Empty);
    }
    if json::depth(body) > MAX_EVENT_DEPTH {
        return Err(InvalidPublication::TooDeep);
    }
    serde_json::from_str::<IgnoredAny>(text)
        .map_err(|error| InvalidPublication::NotJson { line: error.line(), column: error.column() })?;
    Ok(text)
}

fn type_in(json: &str) -> Result<Option<Result<EventType, InvalidType>>, InvalidPublication> {
    #[derive(Deserialize)]
    struct Typed<'a> {
        #[serde(rename = "type", borrow)]
        event_type: Option<&'a RawValue>,
    }
    if !json.trim_start().starts_with('{') {
        return Ok(None);
    }
    let typed: Typed<'_> = serde_json::from_str(json).map_err(|error| match error.is_data() {
        true => InvalidPublication::RepeatedType,
        false => InvalidPublication::NotJson { line: error.line(), column: error.column() },
    })?;
    Ok(typed
        .event_type
        .map(|raw| serde_json::from_str::<String>(raw.get()).map_err(|_| InvalidType)?.parse()))
}

fn text_in(json: &str) -> Result<String, InvalidPublication> {
    let body: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
    let text = body["data"]["text"]
        .as_str()
        .filter(|text| !text.trim().is_empty())
        .ok_or(InvalidPublication::NoText)?;
    match json::to_string(&text).len() {
        size if size > MAX_TEXT_BYTES => Err(InvalidPublication::TextTooLarge(size)),
        _ => Ok(text.to_owned()),
    }
}

impl IdempotencyKey {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for IdempotencyKey {
    type Err = InvalidPublication;

    fn from_str(key: &str) -> Result<Self, Self::Err> {
        let key = key.trim();
        let is_valid =
            (1..=MAX_KEY_BYTES).contains(&key.len()) && key.bytes().all(|b| matches!(b, b' '..=b'~'));
        is_valid.then(|| Self(key.to_owned())).ok_or(InvalidPublication::Key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn type_of(body: &str, other: Option<&str>) -> Result<String, InvalidPublication> {
        Ok(match Publication::parse(body.as_bytes(), other, None)?.content {
            Content::Event { event_type, .. } => event_type.to_string(),
            other => format!("{other:?}"),
        })
    }

    #[test]
    fn a_type_that_is_given_wins_over_whatever_the_body_has() {
        assert_eq!(type_of(r#"{"type":"card"}"#, Some("invoice.paid")).unwrap(), "invoice.paid");
        assert_eq!(type_of(r#"{"type":"a","type":"b"}"#, Some("other")).unwrap(), "other");
        assert_eq!(type_of(r#"{"type":"own"}"#, Some("")).unwrap(), "own");
        assert_eq!(type_of(r#"{"type":"own"}"#, Some("two words")), Err(InvalidType.into()));
        for body in
            [r#"{"text":"hi"}"#, r#"{"type":7}"#, r#"{"type":"two words"}"#, r#"["own"]"#, "1e999", " null\n"]
        {
            assert_eq!(type_of(body, Some("other")).unwrap(), "other", "{body}");
        }
        assert_eq!(type_of(r#"["own"]"#, None), Err(InvalidPublication::NoType));
        assert_eq!(type_of(r#"{"type":7}"#, None), Err(InvalidType.into()));
        assert_eq!(type_of(r#"{"type":"a","type":"b"}"#, None), Err(InvalidPublication::RepeatedType));
    }
}

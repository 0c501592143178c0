//! The catalogue: what a stack says about its types of event. Publishing does not depend on it.

pub mod openapi;
mod size;

use serde::{Deserialize, Serialize};

use crate::event_type::EventType;
use crate::format::{Kind, Versioned};
use crate::limits::MAX_EVENT_DEPTH;
use crate::posta::json;

const MAX_DESCRIPTION_CHARS: usize = 10_000;

/// Of a schema, and of an example. Both fit one item.
const MAX_JSON_BYTES: usize = 128 * 1024;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CatalogueEntry {
    #[serde(rename = "sk")]
    pub name: EventType,
    pub description: String,
    /// These two are JSON, as it was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
}

impl Versioned for CatalogueEntry {
    const KIND: Kind = Kind::EventType;
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum InvalidEntry {
    #[error("the description has more than {MAX_DESCRIPTION_CHARS} characters")]
    Description,
    #[error("the {0} has more than {MAX_JSON_BYTES} bytes, or {MAX_EVENT_DEPTH} levels")]
    TooLarge(&'static str),
    #[error("the {0} is not JSON: {1}")]
    NotJson(&'static str, String),
    #[error("a JSON Schema is an object, or true or false")]
    NotASchema,
}

impl CatalogueEntry {
    pub fn new(
        name: EventType,
        description: &str,
        schema: Option<&str>,
        example: Option<&str>,
    ) -> Result<Self, InvalidEntry> {
        let description = description.trim().to_owned();
        if description.chars().count() > MAX_DESCRIPTION_CHARS {
            return Err(InvalidEntry::Description);
        }

        let schema = schema.map(|text| checked_json("schema", text)).transpose()?;
        if schema.as_ref().is_some_and(|schema| !schema.starts_with(['{', 't', 'f'])) {
            return Err(InvalidEntry::NotASchema);
        }
        let example = example.map(|text| checked_json("example", text)).transpose()?;
        Ok(Self { name, description, schema, example })
    }

    pub fn bytes(&self) -> usize {
        self.description.len() + self.schema.iter().chain(&self.example).map(String::len).sum::<usize>()
    }
}

fn checked_json(what: &'static str, text: &str) -> Result<String, InvalidEntry> {
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.len() > MAX_JSON_BYTES || json::depth(text.as_bytes()) > MAX_EVENT_DEPTH {
        return Err(InvalidEntry::TooLarge(what));
    }
    serde_json::from_str::<serde::de::IgnoredAny>(text)
        .map_err(|error| InvalidEntry::NotJson(what, error.to_string()))?;
    Ok(text.to_owned())
}

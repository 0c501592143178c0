//! Strict reading of strangers' JSON: bounded depth, and no key that means two things.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::limits::MAX_JSON_DEPTH;
use crate::text::prefix;

pub const UTF8_BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// In UTF-8, and in both orders of UTF-16.
const BYTE_ORDER_MARKS: [&[u8]; 3] = [UTF8_BYTE_ORDER_MARK, b"\xff\xfe", b"\xfe\xff"];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("it starts with a byte order mark, which JSON does not allow; save it as UTF-8 without one")]
    ByteOrderMark,
    #[error("it is not UTF-8")]
    NotUtf8,
    #[error("it is nested more than {MAX_JSON_DEPTH} levels deep")]
    TooDeep,
    #[error("it is not a valid JSON object (line {line}, column {column})")]
    NotAnObject { line: usize, column: usize },
    #[error("the key {0:?} is repeated")]
    RepeatedKey(String),
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("`{0}` must be {1}")]
    Invalid(&'static str, &'static str),
}

/// One object's fields, with their values still unparsed.
pub struct Object<'a> {
    fields: BTreeMap<String, &'a RawValue>,
    repeated: Option<String>,
}

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, JsonError> {
        let text = as_text(bytes)?;
        if depth(bytes) > MAX_JSON_DEPTH {
            return Err(JsonError::TooDeep);
        }
        let object: Self = serde_json::from_str(text)
            .map_err(|error| JsonError::NotAnObject { line: error.line(), column: error.column() })?;
        match object.repeated {
            Some(key) => Err(JsonError::RepeatedKey(prefix(&key, 40).to_owned())),
            None => Ok(object),
        }
    }

    /// A field's JSON. `null` counts as absent.
    pub fn raw(&self, name: &str) -> Option<&'a str> {
        self.fields.get(name).map(|value| value.get()).filter(|&json| json != "null")
    }

    pub fn optional_string(&self, name: &'static str) -> Result<Option<String>, JsonError> {
        let parse =
            |json| serde_json::from_str(json).map_err(|_| JsonError::Invalid(name, "a Unicode string"));
        self.raw(name).map(parse).transpose()
    }

    pub fn string(&self, name: &'static str) -> Result<String, JsonError> {
        self.optional_string(name)?.ok_or(JsonError::Missing(name))
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = Object<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut object = Object { fields: BTreeMap::new(), repeated: None };
        while let Some((key, value)) = map.next_entry()? {
            match object.fields.entry(key) {
                Entry::Vacant(entry) => drop(entry.insert(value)),
                Entry::Occupied(entry) => object.repeated = Some(entry.key().clone()),
            }
        }
        Ok(object)
    }
}

pub fn as_text(bytes: &[u8]) -> Result<&str, JsonError> {
    if BYTE_ORDER_MARKS.iter().any(|mark| bytes.starts_with(mark)) {
        return Err(JsonError::ByteOrderMark);
    }
    std::str::from_utf8(bytes).map_err(|_| JsonError::NotUtf8)
}

/// The deepest nesting of brackets outside strings.
pub fn depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0_usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// For this crate's own types, which have string keys and so cannot fail to serialise.
pub fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a type with string keys serialises")
}

//! Actor documents: what a GET on a participant's URL returns.

use serde::Serialize;
use serde_json::value::RawValue;

use super::assumed::MAX_ID_BYTES;
use super::json::{self, JsonError, Object};
use super::keys::{PublicKey, SigningKey};
use crate::limits::{MAX_ACTOR_DOCUMENT_BYTES, MAX_ACTOR_KEYS, MAX_NAME_CHARS};
use crate::text::prefix;
use crate::url::{ParticipantUrl, UrlPolicy};

const ALGORITHM: &str = "ed25519";

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ActorDocument {
    pub url: ParticipantUrl,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    pub keys: Vec<ListedKey>,
    /// Kept to tell a sender what is wrong with the key that it named.
    #[serde(skip)]
    pub unusable_keys: Vec<UnusableKey>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedKey {
    pub id: String,
    algorithm: String,
    pub public_key: PublicKey,
}

impl ListedKey {
    pub fn new(id: &str, public_key: PublicKey) -> Self {
        Self { id: id.to_owned(), algorithm: ALGORITHM.to_owned(), public_key }
    }

    /// A key without `algorithm` is taken to be Ed25519. One without `id` can verify only an
    /// envelope that names no key.
    fn parse(json: &RawValue) -> Result<Self, UnusableKey> {
        let unnamed = |fault| UnusableKey { id: String::new(), fault };
        let key = Object::parse(json.get().as_bytes()).map_err(|_| unnamed(KeyFault::NotAnObject))?;
        let id = key.optional_string("id").map_err(|_| unnamed(KeyFault::Id))?.unwrap_or_default();
        if id.len() > MAX_ID_BYTES {
            return Err(unnamed(KeyFault::Id));
        }
        let unusable = |fault| UnusableKey { id: id.clone(), fault };
        let algorithm = key.optional_string("algorithm").map_err(|_| unusable(KeyFault::Algorithm))?;
        if algorithm.is_some_and(|algorithm| !algorithm.eq_ignore_ascii_case(ALGORITHM)) {
            return Err(unusable(KeyFault::Algorithm));
        }
        let public_key = key.string("publicKey").ok().and_then(|text| text.parse().ok());
        Ok(Self::new(&id, public_key.ok_or_else(|| unusable(KeyFault::PublicKey))?))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnusableKey {
    pub id: String,
    pub fault: KeyFault,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum KeyFault {
    #[error("it is not a JSON object with each field once")]
    NotAnObject,
    #[error("its `id` is not a string of at most {MAX_ID_BYTES} bytes")]
    Id,
    #[error("its `algorithm` is not {ALGORITHM}")]
    Algorithm,
    #[error("its `publicKey` is not 32 bytes in base64")]
    PublicKey,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DocumentError {
    #[error("it is larger than {MAX_ACTOR_DOCUMENT_BYTES} bytes")]
    TooLarge,
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("its `url` is not the URL that it was fetched from")]
    WrongUrl,
    #[error("it lists more than {MAX_ACTOR_KEYS} keys")]
    TooManyKeys,
}

impl ActorDocument {
    pub fn person(url: &ParticipantUrl, name: &str, key: &SigningKey) -> Self {
        Self {
            url: url.clone(),
            name: Some(name.to_owned()),
            about: None,
            kind: Some("person".to_owned()),
            keys: vec![ListedKey::new(key.id(), key.public_key())],
            unusable_keys: Vec::new(),
        }
    }

    /// Keeps the name and the keys, so that a cached document is small. A key of
    /// another algorithm, or a broken one, does not spoil the others.
    pub fn parse(bytes: &[u8], fetched_from: &ParticipantUrl) -> Result<Self, DocumentError> {
        if bytes.len() > MAX_ACTOR_DOCUMENT_BYTES {
            return Err(DocumentError::TooLarge);
        }
        let object = Object::parse(bytes)?;
        if ParticipantUrl::parse(&object.string("url")?, UrlPolicy::PublicAndLoopback).as_ref()
            != Ok(fetched_from)
        {
            return Err(DocumentError::WrongUrl);
        }
        let listed: Vec<&RawValue> =
            serde_json::from_str(object.raw("keys").ok_or(JsonError::Missing("keys"))?)
                .map_err(|_| JsonError::Invalid("keys", "an array"))?;
        if listed.len() > MAX_ACTOR_KEYS {
            return Err(DocumentError::TooManyKeys);
        }
        let (mut keys, mut unusable_keys) = (Vec::new(), Vec::new());
        for key in listed {
            match ListedKey::parse(key) {
                Ok(key) => keys.push(key),
                Err(unusable) => unusable_keys.push(unusable),
            }
        }
        let name = object.string("name").ok().map(|name| prefix(name.trim(), MAX_NAME_CHARS).to_owned());
        Ok(Self {
            url: fetched_from.clone(),
            name: name.filter(|name| !name.is_empty()),
            about: None,
            kind: None,
            keys,
            unusable_keys,
        })
    }

    pub fn to_json(&self) -> String {
        json::to_string(self)
    }

    pub fn lists(&self, id: &str, public_key: PublicKey) -> bool {
        self.keys.iter().any(|key| key.id == id && key.public_key == public_key)
    }
}

//! Tokens: what lets a program publish, or use the API. The table holds only their hashes.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::format::{Kind, Versioned};
use crate::ids::{RoomName, TokenId};
use crate::posta::keys::{CryptoError, Encoded};
use crate::room::Room;
use crate::time::Timestamp;

/// It lets a scanner for leaked secrets know a token.
const PREFIX: &str = "postroom_";

/// The first of these are the id.
const DIGITS: usize = 80;
const ID_DIGITS: usize = 16;

/// A token as its holder has it. Redacted in `Debug` output.
#[derive(Debug, Clone)]
pub struct TokenSecret {
    id: TokenId,
    text: SecretString,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a token is {PREFIX} and {DIGITS} hexadecimal digits; this one may have been cut short")]
pub struct MalformedToken;

impl TokenSecret {
    pub fn generate() -> Result<Self, CryptoError> {
        let digits = hex::encode(Encoded::<{ DIGITS / 2 }>::generate()?.bytes());
        format!("{PREFIX}{digits}").parse().map_err(|_| CryptoError)
    }

    pub fn id(&self) -> &TokenId {
        &self.id
    }

    pub fn expose(&self) -> &str {
        self.text.expose_secret()
    }

    /// A token is random, so a fast hash is enough.
    pub fn hash(&self) -> String {
        hex::encode(digest(&SHA256, self.expose().as_bytes()))
    }
}

impl FromStr for TokenSecret {
    type Err = MalformedToken;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let typed = typed.trim();
        let digits = typed.strip_prefix(PREFIX).filter(|digits| digits.len() == DIGITS && digits.is_ascii());
        let id = digits.and_then(|digits| digits[..ID_DIGITS].parse().ok()).ok_or(MalformedToken)?;
        Ok(Self { id, text: typed.into() })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Publish,
    /// May read through the API, but no secret.
    Read,
    /// May publish, and use all of the API.
    Admin,
    /// How a list of tokens shows a portal link. Version 2 stored an operator's link as such a token.
    Portal,
}

#[derive(Debug, thiserror::Error)]
#[error("a scope is publish, read or admin")]
pub struct InvalidScope;

impl FromStr for Scope {
    type Err = InvalidScope;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let is_it = |scope: &Self| typed.trim().eq_ignore_ascii_case(&scope.to_string());
        [Self::Publish, Self::Read, Self::Admin].into_iter().find(is_it).ok_or(InvalidScope)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A token as the table has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    #[serde(rename = "sk")]
    pub id: TokenId,
    pub hash: String,
    pub scope: Scope,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<TokenRoom>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub created_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_until: Option<Timestamp>,
}

/// The one room that a token is for. A later room of the same name is another room.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenRoom {
    pub name: RoomName,
    pub created_at: Timestamp,
}

impl Versioned for Token {
    const KIND: Kind = Kind::Token;
}

impl Token {
    pub fn accepts(&self, secret: &TokenSecret, now: Timestamp) -> bool {
        verify_slices_are_equal(self.hash.as_bytes(), secret.hash().as_bytes()).is_ok()
            && self.valid_until.is_none_or(|until| now < until)
    }

    /// Whether it may learn if there is a room of this name.
    pub fn may_name(&self, room: &RoomName) -> bool {
        self.room.as_ref().is_none_or(|own| own.name == *room)
    }

    pub fn covers(&self, room: &Room) -> bool {
        self.room.as_ref().is_none_or(|own| own.name == room.name && own.created_at == room.created_at)
    }
}

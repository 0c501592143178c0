//! Making, listing and revoking tokens.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use postroom_core::ids::{RoomName, TokenId};
use postroom_core::portal::Link;
use postroom_core::room::Room;
use postroom_core::token::{Scope, Token, TokenRoom, TokenSecret};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ops::Ops;
use postroom_core::room::settings::Title;

#[derive(Debug, Clone)]
pub struct NewToken<'a> {
    pub scope: Scope,
    /// The one room that it is for.
    pub room: Option<&'a Room>,
    pub name: Option<Title>,
    pub valid_for: Option<Duration>,
}

#[derive(Debug, Serialize)]
pub struct TokenDetails {
    pub id: TokenId,
    pub name: Option<String>,
    pub scope: Scope,
    pub room: Option<RoomName>,
    pub created_at: String,
    pub expires_at: Option<String>,
    /// It may be up to 15 minutes behind.
    pub last_used_at: Option<String>,
}

/// The only time that the token itself can be had.
#[derive(Serialize)]
pub struct CreatedToken {
    #[serde(flatten)]
    pub details: TokenDetails,
    pub token: String,
}

#[derive(Debug, Serialize)]
pub struct Revoked {
    pub revoked: TokenId,
}

impl From<Token> for TokenDetails {
    fn from(token: Token) -> Self {
        Self {
            id: token.id,
            name: token.name,
            scope: token.scope,
            room: token.room.map(|room| room.name),
            created_at: token.created_at.to_string(),
            expires_at: token.valid_until.map(|until| until.to_string()),
            last_used_at: None,
        }
    }
}

impl From<Link> for TokenDetails {
    fn from(link: Link) -> Self {
        Self {
            id: link.id,
            name: None,
            scope: Scope::Portal,
            room: Some(link.room),
            created_at: link.created_at.to_string(),
            expires_at: Some(link.valid_until.to_string()),
            last_used_at: None,
        }
    }
}

impl Ops {
    pub async fn create_token(&self, new: NewToken<'_>) -> Result<CreatedToken> {
        let (secret, now) = (TokenSecret::generate()?, self.now());
        let token = Token {
            id: secret.id().clone(),
            hash: secret.hash(),
            scope: new.scope,
            room: new.room.map(|room| TokenRoom { name: room.name.clone(), created_at: room.created_at }),
            name: new.name.map(String::from).filter(|name| !name.is_empty()),
            created_at: now,
            valid_until: new.valid_for.map(|time| now + time),
        };
        self.table.put_token(&token).await?;
        Ok(CreatedToken { details: token.into(), token: secret.expose().to_owned() })
    }

    /// The tokens, and then the portal links that work, each oldest first.
    pub async fn list_tokens(&self) -> Result<Vec<TokenDetails>> {
        let mut tokens = self.table.tokens().await?;
        tokens.sort_by_key(|token| token.created_at);
        let mut links = self.table.links().await?;
        links.sort_by_key(|link| link.created_at);

        let rooms = if links.is_empty() { Vec::new() } else { self.table.rooms().await? };
        let rooms: BTreeMap<_, _> = rooms.iter().map(|room| (&room.name, room)).collect();
        let ids: BTreeSet<_> = tokens.iter().map(|token| &token.id).collect();
        links.retain(|link| {
            rooms.get(&link.room).is_some_and(|room| link.is_for(room))
                && link.made_by.as_ref().is_none_or(|maker| ids.contains(maker))
        });
        let uses = self.table.last_uses().await?;
        let with_use =
            |it: TokenDetails| TokenDetails { last_used_at: uses.get(&it.id).map(ToString::to_string), ..it };
        let links = links.into_iter().map(TokenDetails::from);
        Ok(tokens.into_iter().map(TokenDetails::from).chain(links).map(with_use).collect())
    }

    /// It also takes a portal link's id.
    pub async fn revoke_token(&self, id: TokenId) -> Result<Revoked> {
        if self.table.link(&id).await?.is_some() {
            self.table.delete_link(&id).await?;
        } else if !self.table.delete_token(&id).await? {
            return Err(Error::NoSuchToken(id));
        }
        Ok(Revoked { revoked: id })
    }
}

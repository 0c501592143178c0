//! Links to a room's portal, and the lists that only the portal shows.

use std::time::Duration;

use postroom_core::event_type::EventType;
use postroom_core::ids::{RoomName, TokenId};
use postroom_core::limits::HISTORY;
use postroom_core::portal::{PORTAL_PATH, PortalKey};
use postroom_core::post::PostKind;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::token::{Scope, Token};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::ops::Ops;
use crate::tokens::NewToken;

const DEFAULT_VALIDITY: Duration = Duration::from_hours(1);

/// More than this many are of no use as a choice.
const TYPES_OFFERED: usize = 200;

#[derive(Serialize, ToSchema)]
pub struct PortalLink {
    /// Whoever has it can manage the room's webhook members, and read its events.
    pub url: String,
    pub expires_at: String,
    /// Revoking this token ends the link.
    #[schema(value_type = String)]
    pub token_id: TokenId,
}

impl Ops {
    /// The link ends with `token`. An operator has none, so one is made for the link.
    pub async fn portal_link(
        &self,
        room: &Room,
        token: Option<&Token>,
        valid_for: Option<Duration>,
    ) -> Result<PortalLink> {
        let valid_for = valid_for.unwrap_or(DEFAULT_VALIDITY);
        if !(Duration::from_secs(1)..=HISTORY).contains(&valid_for) {
            return Err(Error::LinkValidity);
        }
        let wanted = self.now() + valid_for;
        let (id, expires_at): (_, Timestamp) = match token {
            Some(token) => (token.id.clone(), token.valid_until.map_or(wanted, |until| until.min(wanted))),
            None => {
                let new = NewToken {
                    scope: Scope::Portal,
                    room: Some(room),
                    name: None,
                    valid_for: Some(valid_for),
                };
                (self.create_token(new).await?.details.id, wanted)
            }
        };
        let key = PortalKey::new(&self.secret().await?, room, id, expires_at)?;
        let url = format!("{}{PORTAL_PATH}{}?key={}", self.base_url, room.name, key.expose());
        Ok(PortalLink { url, expires_at: expires_at.to_string(), token_id: key.token })
    }

    /// `None` for every reason alike, so that a stranger does not learn which rooms there are.
    pub async fn open_portal(&self, name: &RoomName, key: &PortalKey) -> Result<Option<Room>> {
        let Some(token) = self.table.token(&key.token).await? else { return Ok(None) };
        let secret = self.secret().await?;
        Ok(self
            .table
            .room(name)
            .await?
            .filter(|room| token.covers(room) && key.opens(room, &secret, self.now())))
    }

    /// The types that the room has had in the last two months at least.
    pub async fn seen_types(&self, room: &Room) -> Result<Vec<EventType>> {
        let mut types = self.table.seen_types(&room.name, TYPES_OFFERED).await?;
        types.extend(
            self.table.latest_posts(&room.name, PostKind::Text, 1).await?.first().map(|_| EventType::text()),
        );
        types.sort();
        Ok(types)
    }
}

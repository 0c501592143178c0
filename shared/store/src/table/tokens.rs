//! Tokens. No function may write their partition.

use std::collections::BTreeMap;

use postroom_core::format::{Kind, Versioned};
use postroom_core::ids::TokenId;
use postroom_core::time::Timestamp;
use postroom_core::token::Token;
use serde::{Deserialize, Serialize};

use super::read::Query;
use super::write::Condition;
use super::{Table, keys};
use crate::error::StoreError;

#[derive(Serialize, Deserialize)]
struct LastUse {
    #[serde(rename = "sk")]
    id: TokenId,
    used_at: Timestamp,
}

impl Versioned for LastUse {
    const KIND: Kind = Kind::LastUse;
}

impl Table {
    /// Of a token, or of a portal link.
    pub async fn note_use(&self, id: &TokenId, valid_until: Option<Timestamp>) -> Result<(), StoreError> {
        let used = LastUse { id: id.clone(), used_at: self.now() };
        self.put(self.encode(keys::last_use(id), &used, valid_until)?, Condition::none()).await.map(drop)
    }

    pub async fn last_uses(&self) -> Result<BTreeMap<TokenId, Timestamp>, StoreError> {
        let uses: Vec<LastUse> = self.all(Query::of(keys::LAST_USES)).await?;
        Ok(uses.into_iter().map(|used| (used.id, used.used_at)).collect())
    }
    pub async fn token(&self, id: &TokenId) -> Result<Option<Token>, StoreError> {
        self.get(keys::token(id)).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>, StoreError> {
        self.all(Query::of(keys::TOKENS)).await
    }

    pub async fn put_token(&self, token: &Token) -> Result<(), StoreError> {
        self.put(self.encode(keys::token(&token.id), token, token.valid_until)?, Condition::none())
            .await
            .map(drop)
    }

    /// Says whether there was such a token.
    pub async fn delete_token(&self, id: &TokenId) -> Result<bool, StoreError> {
        self.delete(keys::last_use(id), Condition::none()).await?;
        Ok(self.get_item(keys::token(id)).await?.is_some()
            && self.delete(keys::token(id), Condition::none()).await?)
    }
}

//! Tokens. No function may write their partition.

use postroom_core::ids::TokenId;
use postroom_core::token::Token;

use super::read::Query;
use super::write::Condition;
use super::{Table, keys};
use crate::error::StoreError;

impl Table {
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
        Ok(self.get_item(keys::token(id)).await?.is_some()
            && self.delete(keys::token(id), Condition::none()).await?)
    }
}

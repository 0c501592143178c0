//! Checks the token that a request bears.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lambda_http::http::HeaderMap;
use lambda_http::http::header::AUTHORIZATION;
use lru::LruCache;
use parking_lot::Mutex;
use postroom_core::ids::TokenId;
use postroom_core::time::Timestamp;
use postroom_core::token::{Token, TokenSecret};
use postroom_runtime::clock::Clock;
use postroom_runtime::logs::Causes;
use postroom_store::Table;

use crate::error::{ErrorKind, HttpError};

/// A revoked token works for this long at most. It is half of what we promise.
pub const TOKEN_FRESH_FOR: Duration = Duration::from_secs(5);

/// An instance notes a token's use this often at most, so that publishing seldom pays for it.
const USE_NOTED_EVERY: Duration = Duration::from_mins(15);

const CACHED_TOKENS: NonZeroUsize = NonZeroUsize::new(4_096).expect("not zero");

#[derive(Debug)]
pub struct Authenticator {
    clock: Arc<dyn Clock>,
    /// Only tokens that exist, with the time at which each was asked for.
    tokens: Mutex<LruCache<TokenId, (Token, Timestamp)>>,
    uses_noted: Mutex<LruCache<TokenId, Timestamp>>,
}

impl Authenticator {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self {
            clock,
            tokens: LruCache::sparse(CACHED_TOKENS).into(),
            uses_noted: LruCache::sparse(CACHED_TOKENS).into(),
        }
    }

    pub async fn token(&self, headers: &HeaderMap, table: &Table) -> Result<Token, HttpError> {
        let (secret, now) = (bearer(headers)?, self.clock.now());
        let cached = self
            .tokens
            .lock()
            .get(secret.id())
            .filter(|(_, read_at)| now.since(*read_at) < TOKEN_FRESH_FOR)
            .cloned();
        let token = match cached {
            Some((token, _)) => Some(token),
            None => table
                .token(secret.id())
                .await?
                .inspect(|token| drop(self.tokens.lock().put(token.id.clone(), (token.clone(), now)))),
        };
        let token = token.filter(|token| token.accepts(&secret, now)).ok_or_else(|| {
            ErrorKind::Unauthorized.because("the token is unknown, or has expired or been revoked")
        })?;
        self.note_use(&token.id, token.valid_until, table).await;
        Ok(token)
    }

    /// Also of a portal link. No request depends on it, so it gets one try.
    pub async fn note_use(&self, id: &TokenId, valid_until: Option<Timestamp>, table: &Table) {
        let now = self.clock.now();
        if self.uses_noted.lock().get(id).is_some_and(|noted| now.since(*noted) < USE_NOTED_EVERY) {
            return;
        }
        self.uses_noted.lock().put(id.clone(), now);
        if let Err(error) = table.without_retries().note_use(id, valid_until).await {
            tracing::warn!(token = %id, error = %Causes(&error), "the token's use was not noted");
        }
    }
}

fn bearer(headers: &HeaderMap) -> Result<TokenSecret, HttpError> {
    let value =
        headers.get(AUTHORIZATION).map(|value| String::from_utf8_lossy(value.as_bytes())).unwrap_or_default();
    match value.trim().split_once(char::is_whitespace) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            token.parse().map_err(|why| ErrorKind::Unauthorized.because(why))
        }
        _ => Err(ErrorKind::Unauthorized
            .because("a token is needed, as the header `Authorization: Bearer <token>`")),
    }
}

/// The same whether that room exists or not.
pub fn for_another_room() -> HttpError {
    ErrorKind::Forbidden.because("the token is for another room")
}

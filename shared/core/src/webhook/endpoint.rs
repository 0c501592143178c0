//! What is stored of a webhook member. Ingest can read it, so no secret in it is in the clear.

use serde::{Deserialize, Serialize};

use super::headers::OwnHeaders;
use super::signature::WebhookSecret;
use super::url::WebhookUrl;
use crate::event_type::TypeFilter;
use crate::posta::keys::CryptoError;
use crate::secret::{MemberVault, Sealed};
use crate::time::Timestamp;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub url: WebhookUrl,
    #[serde(default, skip_serializing_if = "TypeFilter::is_empty")]
    pub types: TypeFilter,
    secret: StoredSecret,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    old_secret: Option<OldSecret>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    headers: Option<StoredHeaders>,
    /// Raised by every change, so that no other write can undo one.
    pub revision: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredSecret {
    /// From the stack's secret and this random label, which keeps the member's item small.
    Derived(String),
    /// One that its user brought along.
    Sealed(Sealed),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct OldSecret {
    secret: StoredSecret,
    until: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct StoredHeaders {
    count: usize,
    sealed: Sealed,
}

impl StoredSecret {
    /// A new secret, unless one is `given`.
    pub fn new(
        given: Option<&WebhookSecret>,
        vault: MemberVault<'_>,
        random: u64,
    ) -> Result<Self, CryptoError> {
        given.map_or(Ok(Self::Derived(format!("{random:016x}"))), |secret| {
            vault.seal(&secret.0).map(Self::Sealed)
        })
    }

    fn open(&self, vault: MemberVault<'_>) -> Result<WebhookSecret, CryptoError> {
        Ok(WebhookSecret(match self {
            Self::Derived(label) => vault.derive(label)?.to_vec().into(),
            Self::Sealed(sealed) => vault.open(sealed)?,
        }))
    }
}

impl Endpoint {
    pub fn new(url: WebhookUrl, types: TypeFilter, secret: StoredSecret) -> Self {
        Self { url, types, secret, old_secret: None, headers: None, revision: 0 }
    }

    pub fn secret(&self, vault: MemberVault<'_>) -> Result<WebhookSecret, CryptoError> {
        self.secret.open(vault)
    }

    /// The member's secret and, during a rotation, the one before it.
    pub fn signing_secrets(
        &self,
        vault: MemberVault<'_>,
        now: Timestamp,
    ) -> Result<Vec<WebhookSecret>, CryptoError> {
        let old = self.old_secret.iter().filter(|old| now < old.until).map(|old| &old.secret);
        std::iter::once(&self.secret).chain(old).map(|secret| secret.open(vault)).collect()
    }

    /// The present secret goes on signing until `old_until`. Doing it twice changes nothing more,
    /// because a write that seemed to fail may have applied.
    pub fn rotate(&mut self, new: &StoredSecret, old_until: Option<Timestamp>) {
        if self.secret != *new {
            let secret = std::mem::replace(&mut self.secret, new.clone());
            self.old_secret = old_until.map(|until| OldSecret { secret, until });
        }
    }

    pub fn header_count(&self) -> usize {
        self.headers.as_ref().map_or(0, |headers| headers.count)
    }

    pub fn headers(&self, vault: MemberVault<'_>) -> Result<OwnHeaders, CryptoError> {
        let Some(stored) = &self.headers else { return Ok(OwnHeaders::default()) };
        OwnHeaders::from_lines(String::from_utf8_lossy(&vault.open(&stored.sealed)?).lines())
            .map_err(|_| CryptoError)
    }

    pub fn set_headers(&mut self, headers: &OwnHeaders, vault: MemberVault<'_>) -> Result<(), CryptoError> {
        self.headers = match headers.count() {
            0 => None,
            count => Some(StoredHeaders { count, sealed: vault.seal(headers.to_lines().as_bytes())? }),
        };
        Ok(())
    }
}

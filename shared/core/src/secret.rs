//! The stack's one secret, from which every room key is derived.

use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};

use crate::ids::{KeyId, RoomName};
use crate::posta::keys::{CryptoError, SigningKey};

const SALT: &[u8] = b"postroom room key v1";
const MIN_SECRET_BYTES: usize = 32;

/// Redacted in `Debug` output, and wiped when dropped.
#[derive(Debug, Clone)]
pub struct StackSecret(SecretString);

#[derive(Debug, thiserror::Error)]
#[error("the secret must hold at least {MIN_SECRET_BYTES} characters")]
pub struct SecretTooShort;

impl StackSecret {
    pub fn new(secret: &str) -> Result<Self, SecretTooShort> {
        let secret = secret.trim();
        if secret.len() < MIN_SECRET_BYTES { Err(SecretTooShort) } else { Ok(Self(secret.into())) }
    }

    /// HKDF-SHA-256 over the room's name, a zero byte and the key's id.
    pub fn room_key(&self, room: &RoomName, key: &KeyId) -> Result<SigningKey, CryptoError> {
        let mut seed = Zeroizing::new([0; 32]);
        Salt::new(HKDF_SHA256, SALT)
            .extract(self.0.expose_secret().as_bytes())
            .expand(&[room.as_str().as_bytes(), &[0], key.as_str().as_bytes()], HKDF_SHA256)
            .and_then(|material| material.fill(seed.as_mut()))
            .map_err(|_| CryptoError)?;
        SigningKey::from_seed(key.as_str(), &seed)
    }
}

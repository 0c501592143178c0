//! Ed25519 keys and signatures, and their base64 forms.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::assumed::BASE64;

#[derive(Debug, thiserror::Error)]
#[error("the cryptography library failed")]
pub struct CryptoError;

#[derive(Debug, thiserror::Error)]
#[error("expected {0} bytes in base64")]
pub struct InvalidBase64(usize);

/// Reads the standard and the URL-safe alphabet, with or without padding.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim().trim_end_matches('=').replace('-', "+").replace('_', "/")).ok()
}

/// A fixed number of bytes, written as base64.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Encoded<const N: usize>([u8; N]);

pub type PublicKey = Encoded<32>;
pub type Signature = Encoded<64>;

impl PublicKey {
    pub fn verifies(&self, message: &[u8], signature: &Signature) -> bool {
        UnparsedPublicKey::new(&ED25519, &self.0).verify(message, &signature.0).is_ok()
    }
}

impl<const N: usize> Encoded<N> {
    /// From the operating system's secure source.
    pub fn generate() -> Result<Self, CryptoError> {
        let mut bytes = [0; N];
        aws_lc_rs::rand::fill(&mut bytes).map_err(|_| CryptoError)?;
        Ok(Self(bytes))
    }

    pub fn bytes(&self) -> &[u8; N] {
        &self.0
    }

    fn copied_from(slice: &[u8]) -> Self {
        let mut bytes = [0; N];
        bytes.copy_from_slice(slice);
        Self(bytes)
    }
}

impl<const N: usize> FromStr for Encoded<N> {
    type Err = InvalidBase64;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        decode_base64(text).and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or(InvalidBase64(N))
    }
}

impl<const N: usize> fmt::Display for Encoded<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64.encode(self.0))
    }
}

impl<const N: usize> Serialize for Encoded<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de, const N: usize> Deserialize<'de> for Encoded<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// A private key and the id under which its public half is listed.
#[derive(Debug)]
pub struct SigningKey {
    id: String,
    pair: Ed25519KeyPair,
}

impl SigningKey {
    pub fn from_seed(id: &str, seed: &[u8; 32]) -> Result<Self, CryptoError> {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).map_err(|_| CryptoError)?;
        Ok(Self { id: id.to_owned(), pair })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn public_key(&self) -> PublicKey {
        Encoded::copied_from(self.pair.public_key().as_ref())
    }

    pub fn sign(&self, message: &[u8]) -> Signature {
        Encoded::copied_from(self.pair.sign(message).as_ref())
    }
}

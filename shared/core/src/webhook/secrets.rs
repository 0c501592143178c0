//! A webhook member's secret, and the earlier ones that still sign.

use serde::{Deserialize, Serialize};

use super::signature::WebhookSecret;
use crate::posta::keys::CryptoError;
use crate::secret::{Sealed, Vault};
use crate::time::Timestamp;

/// Each adds a signature to every call.
pub const MAX_OLD_SECRETS: usize = 10;

/// It is flattened into the member's endpoint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secrets {
    secret: StoredSecret,
    /// The latest of the old ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    old_secret: Option<OldSecret>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    older_secrets: Vec<OldSecret>,
    /// An import made the secret up, because its file had none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    stand_in: bool,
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

/// An old secret in the clear, and the time at which it stops signing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Overlap {
    pub secret: WebhookSecret,
    pub until: Timestamp,
}

#[derive(Debug, thiserror::Error)]
pub enum RotationError {
    #[error(
        "{MAX_OLD_SECRETS} old secrets are still signing, which is the limit; wait until one ends, or rotate with an overlap of 0, which ends them all"
    )]
    TooMany,
    #[error(transparent)]
    Crypto(#[from] CryptoError),
}

impl StoredSecret {
    /// A new secret, unless one is `given`.
    pub fn new(given: Option<&WebhookSecret>, vault: Vault<'_>, random: u64) -> Result<Self, CryptoError> {
        given.map_or(Ok(Self::Derived(format!("{random:016x}"))), |secret| {
            vault.seal(&secret.0).map(Self::Sealed)
        })
    }

    fn open(&self, vault: Vault<'_>) -> Result<WebhookSecret, CryptoError> {
        Ok(WebhookSecret(match self {
            Self::Derived(label) => vault.derive(label)?.to_vec().into(),
            Self::Sealed(sealed) => vault.open(sealed)?,
        }))
    }
}

impl Secrets {
    pub fn new(secret: StoredSecret) -> Self {
        Self { secret, old_secret: None, older_secrets: Vec::new(), stand_in: false }
    }

    pub fn current(&self, vault: Vault<'_>) -> Result<WebhookSecret, CryptoError> {
        self.secret.open(vault)
    }

    /// Latest first.
    pub fn overlaps(&self, vault: Vault<'_>, now: Timestamp) -> Result<Vec<Overlap>, CryptoError> {
        let open = |old: &OldSecret| Ok(Overlap { secret: old.secret.open(vault)?, until: old.until });
        self.still_signing(now).map(open).collect()
    }

    /// The current secret, and then each old one whose overlap is running.
    pub fn signing(&self, vault: Vault<'_>, now: Timestamp) -> Result<Vec<WebhookSecret>, CryptoError> {
        let old = self.still_signing(now).map(|old| &old.secret);
        std::iter::once(&self.secret).chain(old).map(|secret| secret.open(vault)).collect()
    }

    /// The present secret goes on signing until `old_until`, and each earlier one until its own time.
    /// Without `old_until` they all stop. A rotation to the present secret adds no old one, so it can be repeated.
    pub fn rotate(
        &mut self,
        new: &StoredSecret,
        old_until: Option<Timestamp>,
        vault: Vault<'_>,
        now: Timestamp,
    ) -> Result<(), RotationError> {
        let present = old_until.map(|until| OldSecret { secret: self.secret.clone(), until });
        let earlier = self.still_signing(now).filter(|_| old_until.is_some()).cloned();
        let mut old = Vec::new();
        for candidate in present.into_iter().chain(earlier) {
            if candidate.secret.open(vault)? != new.open(vault)? {
                old.push(candidate);
            }
        }
        if old.len() > MAX_OLD_SECRETS {
            return Err(RotationError::TooMany);
        }
        *self = Self::with_old(new.clone(), old);
        Ok(())
    }

    /// Those of another stack. Without a `current` one, it gets a stand-in.
    pub fn imported(
        current: Option<&WebhookSecret>,
        overlaps: &[Overlap],
        vault: Vault<'_>,
        random: u64,
    ) -> Result<Self, CryptoError> {
        let seal = |Overlap { secret, until }: &Overlap| {
            Ok(OldSecret { secret: StoredSecret::new(Some(secret), vault, random)?, until: *until })
        };
        let old = overlaps.iter().take(MAX_OLD_SECRETS).map(seal).collect::<Result<_, _>>()?;
        let secrets = Self::with_old(StoredSecret::new(current, vault, random)?, old);
        Ok(Self { stand_in: current.is_none(), ..secrets })
    }

    /// When each old secret stops signing, latest first.
    pub fn overlap_ends(&self, now: Timestamp) -> Vec<Timestamp> {
        let mut ends: Vec<Timestamp> = self.still_signing(now).map(|old| old.until).collect();
        ends.sort_by(|a, b| b.cmp(a));
        ends
    }

    pub fn is_stand_in(&self) -> bool {
        self.stand_in
    }

    pub fn was_brought_along(&self) -> bool {
        matches!(self.secret, StoredSecret::Sealed(_))
    }

    fn with_old(secret: StoredSecret, old: Vec<OldSecret>) -> Self {
        let mut old = old.into_iter();
        Self { old_secret: old.next(), older_secrets: old.collect(), ..Self::new(secret) }
    }

    fn still_signing(&self, now: Timestamp) -> impl Iterator<Item = &OldSecret> {
        self.old_secret.iter().chain(&self.older_secrets).filter(move |old| now < old.until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::WebhookId;
    use crate::secret::StackSecret;

    #[test]
    fn each_old_secret_signs_until_its_own_time_and_one_too_many_is_refused() {
        let stack_secret = StackSecret::new(&"s".repeat(32)).unwrap();
        let room = "acme".parse().unwrap();
        let member = WebhookId::new(1);
        let vault = stack_secret.for_member(&room, &member);
        let at = Timestamp::from_millis;
        let numbered = |number| StoredSecret::new(None, vault, number).unwrap();
        let signing = |secrets: &Secrets, time| secrets.signing(vault, at(time)).unwrap().len();

        let mut secrets = Secrets::new(numbered(0));
        for number in 1..=10 {
            for _repeat in 0..2 {
                secrets.rotate(&numbered(number), Some(at(100 - number)), vault, at(0)).unwrap();
            }
        }
        assert_eq!([89, 90, 98, 99].map(|time| signing(&secrets, time)), [11, 10, 2, 1]);

        let before = secrets.clone();
        assert!(matches!(
            secrets.rotate(&numbered(11), Some(at(500)), vault, at(0)),
            Err(RotationError::TooMany)
        ));
        assert_eq!(secrets, before);
        secrets.rotate(&numbered(11), Some(at(500)), vault, at(90)).unwrap();
        secrets.rotate(&numbered(11), None, vault, at(90)).unwrap();
        assert_eq!(signing(&secrets, 0), 1);
    }
}

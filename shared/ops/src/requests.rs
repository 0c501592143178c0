//! Doing a request once, however often it comes.
//!
//! One try at a time holds the request's key, and stores its answer for the others. If it dies first, the
//! next try does the work again with the same [seed](Ops::with_seed), and so creates nothing twice.

use std::time::Duration;

use postroom_core::ids::digest;
use postroom_core::posta::keys::CryptoError;
use postroom_core::publication::IdempotencyKey;
use postroom_core::secret::Sealed;
use postroom_core::time::Timestamp;
use postroom_runtime::logs::Causes;
use postroom_store::RequestRecord;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::ops::Ops;

/// A repeat waits this often, and this long each time, for the try that is running.
const WAITS: u32 = 20;
const WAIT: Duration = Duration::from_millis(100);

/// It fits an item. A request with a longer answer is run again instead.
const MAX_ANSWER_BYTES: usize = 256 * 1024;

#[derive(Debug, Clone)]
pub struct KeyedRequest {
    id: String,
    body_digest: String,
}

/// It may hold a secret, so it is sealed in the table.
#[derive(Serialize, Deserialize)]
pub struct StoredAnswer {
    pub status: u16,
    pub location: Option<String>,
    pub body: String,
    /// What the request was about, for the audit trail of a repeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
}

/// The right to run a request now.
#[derive(Debug)]
pub struct Claim {
    id: String,
    record: RequestRecord,
}

pub enum Start {
    Claimed(Claim),
    Answered(StoredAnswer),
    /// Another try has not finished.
    Running,
}

impl KeyedRequest {
    /// Two requests with one key are the same only within one `scope`.
    pub fn new(scope: &str, key: &IdempotencyKey, body: &[u8]) -> Self {
        Self { id: digest(["request", scope, key.as_str()]), body_digest: digest([body]) }
    }
}

impl Claim {
    /// An earlier one was left unfinished.
    pub fn is_second_try(&self) -> bool {
        self.record.seed != self.record.holder
    }
    pub fn seed(&self) -> &str {
        &self.record.seed
    }
}

impl Ops {
    /// The caller must have stopped by `deadline`, when its claim ends.
    pub async fn start_request(&self, request: KeyedRequest, deadline: Timestamp) -> Result<Start> {
        let KeyedRequest { id, body_digest } = request;
        let secret = self.secret().await?;
        let vault = secret.for_request(&id);
        // Keyed, so that the table gives no way to guess at a password in the body.
        let fingerprint = digest([vault.derive(&body_digest)?]);
        let holder = self.platform().random.token();

        for _ in 0..WAITS {
            let stored = self.table.request(&id).await?;
            match stored {
                Some(record) if record.fingerprint != fingerprint => return Err(Error::KeyReused),
                Some(RequestRecord { answer: Some(answer), .. }) => {
                    let answer = serde_json::from_slice(&vault.open(&answer)?).map_err(|_| CryptoError)?;
                    return Ok(Start::Answered(answer));
                }
                // A write that seemed to fail has applied.
                Some(record) if record.holder == holder => return Ok(Start::Claimed(Claim { id, record })),
                Some(record) if self.now() < record.held_until => self.platform().clock.sleep(WAIT).await,
                _ => {
                    let record = RequestRecord {
                        fingerprint: fingerprint.clone(),
                        seed: stored.as_ref().map_or(&holder, |earlier| &earlier.seed).clone(),
                        holder: holder.clone(),
                        held_until: deadline,
                        answer: None,
                    };
                    if self.table.replace_request(&id, stored.as_ref(), &record).await? {
                        return Ok(Start::Claimed(Claim { id, record }));
                    }
                }
            }
        }
        Ok(Start::Running)
    }

    pub async fn finish_request(&self, claim: Claim, answer: &StoredAnswer) {
        let finish = async { self.release(&claim, self.seal(&claim, answer).await?).await };
        report(finish.await);
    }

    /// What the request with that scope and key was answered, for as long as that is kept.
    pub async fn answer_to(&self, request: &KeyedRequest) -> Result<Option<StoredAnswer>> {
        let Some(sealed) = self.table.request(&request.id).await?.and_then(|record| record.answer) else {
            return Ok(None);
        };
        let json = self.secret().await?.for_request(&request.id).open(&sealed)?;
        Ok(serde_json::from_slice(&json).ok())
    }

    /// For a try that failed, perhaps half-way.
    pub async fn leave_request_unfinished(&self, claim: Claim) {
        report(self.release(&claim, None).await);
    }

    /// For a request that was refused, so that its key can be used for the corrected one.
    pub async fn forget_request(&self, Claim { id, record }: Claim) {
        report(self.table.delete_request(&id, &record).await.map_err(Error::from));
    }

    async fn seal(&self, claim: &Claim, answer: &StoredAnswer) -> Result<Option<Sealed>> {
        let secret = self.secret().await?;
        let json = serde_json::to_vec(answer).ok().filter(|json| json.len() <= MAX_ANSWER_BYTES);
        Ok(json.map(|json| secret.for_request(&claim.id).seal(&json)).transpose()?)
    }

    async fn release(&self, Claim { id, record }: &Claim, answer: Option<Sealed>) -> Result<()> {
        let released = RequestRecord { held_until: Timestamp::EPOCH, answer, ..record.clone() };
        self.table.replace_request(id, Some(record), &released).await?;
        Ok(())
    }
}

/// The caller is owed the request's own answer. A claim that was not released ends by itself.
fn report(released: Result<()>) {
    if let Err(error) = released {
        tracing::warn!(error = %Causes(&error), "a request's idempotency key was not released");
    }
}

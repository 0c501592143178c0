//! Verifies envelopes against their senders' published keys.
//!
//! Documents are cached. An envelope that a cached document does not verify causes one fresh
//! fetch, in case the sender has a new key, but no stream of envelopes becomes a stream of fetches.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use postroom_core::posta::MAX_DOCUMENT_AGE;
use postroom_core::posta::actor::ActorDocument;
use postroom_core::posta::envelope::{AddressedEnvelope, VerifiedEnvelope};
use postroom_core::posta::refusal::{Code, Refusal};
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::clock::Clock;

use crate::{FetchError, Peers};

const CACHED_SENDERS: NonZeroUsize = NonZeroUsize::new(1_024).expect("not zero");

/// One URL is fetched at most this often in each window.
const FETCHES_PER_WINDOW: u32 = 3;
const WINDOW: Duration = Duration::from_secs(10);

pub struct Directory {
    peers: Arc<dyn Peers>,
    clock: Arc<dyn Clock>,
    senders: parking_lot::Mutex<LruCache<ParticipantUrl, Arc<tokio::sync::Mutex<Sender>>>>,
}

#[derive(Default)]
struct Sender {
    /// With the time at which its fetch began.
    document: Option<(ActorDocument, Timestamp)>,
    /// Why the latest fetch failed, if it did.
    failure: Option<FetchError>,
    window_start: Option<Timestamp>,
    fetches_in_window: u32,
}

impl Directory {
    pub fn new(peers: Arc<dyn Peers>, clock: Arc<dyn Clock>) -> Self {
        Self { peers, clock, senders: LruCache::new(CACHED_SENDERS).into() }
    }

    pub async fn verify(&self, envelope: &AddressedEnvelope) -> Result<VerifiedEnvelope, Refusal> {
        let sender = self.senders.lock().get_or_insert(envelope.sender().clone(), Arc::default).clone();
        // Held across the fetch, so that envelopes that arrive together share it.
        let mut sender = sender.lock().await;
        let now = self.clock.now();
        if let Some(Ok(verified)) = sender.verify(envelope, now) {
            return Ok(verified);
        }
        let wait = sender.wait_to_fetch(now);
        if wait.is_none() {
            match self.peers.document(envelope.sender()).await {
                Ok(document) => (sender.document, sender.failure) = (Some((document, now)), None),
                Err(error) => sender.failure = Some(error),
            }
        }
        // While the document cannot be had, the key may be a new one: the sender should try again.
        let why = match (&sender.failure, sender.verify(envelope, now)) {
            (None, Some(verdict)) => return verdict.map_err(|refusal| from_cache(refusal, wait)),
            (Some(error), _) => error.to_string(),
            (None, None) => "it was fetched too often".to_owned(),
        };
        Err(Refusal::new(
            Code::ActorDocUnavailable,
            format!("the sender's actor document cannot be had: {why}"),
        ))
    }
}

/// A refusal without a fresh fetch may be wrong about a brand-new key, and says so.
fn from_cache(refusal: Refusal, wait: Option<Duration>) -> Refusal {
    let Some(wait) = wait else { return refusal };
    let message =
        format!("{}; it was fetched seconds ago, so send again if the key is newer", refusal.message);
    Refusal { message, ..refusal }.retry_after(wait)
}

impl Sender {
    fn verify(
        &self,
        envelope: &AddressedEnvelope,
        now: Timestamp,
    ) -> Option<Result<VerifiedEnvelope, Refusal>> {
        let (document, fetched_at) = self.document.as_ref()?;
        (now.since(*fetched_at) < MAX_DOCUMENT_AGE).then(|| envelope.verify(document))
    }

    /// `None` if a fetch may be made now, and is counted.
    fn wait_to_fetch(&mut self, now: Timestamp) -> Option<Duration> {
        if self.window_start.is_none_or(|start| now.since(start) >= WINDOW) {
            (self.window_start, self.fetches_in_window) = (Some(now), 0);
        }
        self.fetches_in_window = self.fetches_in_window.saturating_add(1);
        let window_end = self.window_start? + WINDOW;
        (self.fetches_in_window > FETCHES_PER_WINDOW).then(|| window_end.since(now))
    }
}

//! Verifies envelopes against their senders' published keys.
//!
//! Documents are cached. An envelope that a cached document does not verify causes one fresh
//! fetch, in case the sender has a new key, but no stream of envelopes becomes a stream of fetches.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use postroom_core::posta::MAX_DOCUMENT_AGE;
use postroom_core::posta::actor::ActorDocument;
use postroom_core::posta::envelope::{AddressedEnvelope, VerifiedEnvelope};
use postroom_core::posta::refusal::{Code, Refusal};
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::clock::Clock;

use super::requests::{FetchError, fetch_document};
use crate::call::HttpClient;

const CACHED_SENDERS: NonZeroUsize = NonZeroUsize::new(1_024).expect("not zero");

/// One URL is fetched at most this often in each window.
const FETCHES_PER_WINDOW: u32 = 3;
const WINDOW: Duration = Duration::from_secs(10);

pub struct Directory {
    client: Arc<dyn HttpClient>,
    clock: Arc<dyn Clock>,
    senders: Mutex<LruCache<ParticipantUrl, Arc<Entry>>>,
}

#[derive(Default)]
struct Entry {
    /// Never held while waiting, so an envelope that the cached document verifies waits for no fetch.
    sender: Mutex<Sender>,
    /// Held during a fetch.
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Sender {
    /// With the time at which its fetch began.
    document: Option<(ActorDocument, Timestamp)>,
    /// Why the latest fetch failed, if it did.
    failure: Option<FetchError>,
    fetches_ended: u64,
    window_start: Option<Timestamp>,
    fetches_in_window: u32,
}

impl Directory {
    pub fn new(client: Arc<dyn HttpClient>, clock: Arc<dyn Clock>) -> Self {
        Self { client, clock, senders: LruCache::new(CACHED_SENDERS).into() }
    }

    pub async fn verify(&self, envelope: &AddressedEnvelope) -> Result<VerifiedEnvelope, Refusal> {
        let entry = self.senders.lock().get_or_insert(envelope.sender().clone(), Arc::default).clone();
        let ended_before = {
            let sender = entry.sender.lock();
            if let Some(Ok(verified)) = sender.verify(envelope, self.clock.now()) {
                return Ok(verified);
            }
            sender.fetches_ended
        };
        let _fetching = entry.fetching.lock().await;
        let now = self.clock.now();
        {
            let mut sender = entry.sender.lock();
            // The first fetch that ended meanwhile may have begun before this envelope's key was
            // published. Its failure is shared, but its document settles the matter only if it verifies.
            let is_settled = match sender.fetches_ended - ended_before {
                0 => false,
                1 => sender.failure.is_some() || matches!(sender.verify(envelope, now), Some(Ok(_))),
                _ => true,
            };
            if is_settled {
                return sender.conclude(envelope, now, None);
            }
            if let Some(wait) = sender.wait_to_fetch(now) {
                return sender.conclude(envelope, now, Some(wait));
            }
        }
        let fetched = fetch_document(self.client.as_ref(), envelope.sender()).await;
        let mut sender = entry.sender.lock();
        sender.fetches_ended += 1;
        match fetched {
            Ok(document) => (sender.document, sender.failure) = (Some((document, now)), None),
            Err(error) => sender.failure = Some(error),
        }
        sender.conclude(envelope, now, None)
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
    /// The answer once no further fetch will be made. `wait` is how long it is until one could be.
    fn conclude(
        &self,
        envelope: &AddressedEnvelope,
        now: Timestamp,
        wait: Option<Duration>,
    ) -> Result<VerifiedEnvelope, Refusal> {
        let why = match (self.verify(envelope, now), &self.failure) {
            (Some(Ok(verified)), _) => return Ok(verified),
            (Some(Err(refusal)), None) => return Err(from_cache(refusal, wait)),
            // While the document cannot be had, the key may be a new one: the sender should try again.
            (_, Some(error)) => error.to_string(),
            (None, None) => "it was fetched too often".to_owned(),
        };
        Err(Refusal::new(
            Code::ActorDocUnavailable,
            format!("the sender's actor document cannot be had: {why}"),
        ))
    }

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

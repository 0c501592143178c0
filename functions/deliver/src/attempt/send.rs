//! The second stage: making the call, within the instance's limits and the job's time.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use postroom_core::delivery::outcome::Fault;
use postroom_core::health::SLOW_CALL;
use postroom_core::time::Timestamp;
use postroom_outbound::{CallLimiter, CallPermit, HttpClient, MAX_CALLS, Request, Response};
use postroom_runtime::platform::Platform;

use super::record::AttemptResult;
use super::run::Run;

pub struct Sender {
    client: Arc<dyn HttpClient>,
    platform: Platform,
    limiter: CallLimiter,
    /// The hosts whose latest call was slow, and when it ended.
    slow_hosts: Mutex<LruCache<String, Timestamp>>,
}

/// Permission to make one call now.
pub struct Slot<'a> {
    pub started: Timestamp,
    host: &'a str,
    _permit: CallPermit,
}

pub struct Call {
    pub response: Result<Response, Fault>,
    pub started: Timestamp,
    pub ended: Timestamp,
}

impl Call {
    pub fn was_slow(&self) -> bool {
        self.ended.since(self.started) >= SLOW_CALL
    }
}

impl Sender {
    pub fn new(client: Arc<dyn HttpClient>, platform: Platform) -> Self {
        let slow_hosts = LruCache::sparse(const { NonZeroUsize::new(MAX_CALLS).expect("not zero") }).into();
        Self { client, platform, limiter: CallLimiter::default(), slow_hosts }
    }

    /// The error says why no call is to be made.
    pub async fn wait_for_slot<'a>(&self, host: &'a str, run: &Run) -> Result<Slot<'a>, AttemptResult> {
        let asked = self.platform.now();
        let permit = self.limiter.acquire(host).await;
        let started = self.platform.now();
        // One round of slow calls speaks for everyone who waited behind it.
        if self.slow_hosts.lock().peek(host).is_some_and(|&ended| ended > asked) {
            Err(AttemptResult::SlowHost)
        } else if !run.may_start_call(started) || self.platform.shutdown.is_cancelled() {
            Err(AttemptResult::OutOfTime)
        } else {
            Ok(Slot { started, host, _permit: permit })
        }
    }

    pub async fn send(&self, slot: Slot<'_>, request: Request) -> Call {
        let response = self.client.send(request).await;
        let call = Call { response, started: slot.started, ended: self.platform.now() };
        if call.was_slow() {
            self.slow_hosts.lock().put(slot.host.to_owned(), call.ended);
        } else {
            self.slow_hosts.lock().pop(slot.host);
        }
        call
    }
}

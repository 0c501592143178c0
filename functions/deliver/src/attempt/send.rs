//! The second stage: making the call, within the instance's limits and the job's time.

use std::sync::Arc;
use std::time::Duration;

use postroom_core::delivery::outcome::Fault;
use postroom_core::delivery::verdict::Verdict;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_outbound::{CallLimiter, CallPermit, HttpClient, Request, Response};
use postroom_runtime::platform::Platform;

use crate::hanging::HungCalls;

/// A member that takes this long is sent its next posts from the retry queue, where it holds
/// up nobody who is prompt.
const SLOW: Duration = Duration::from_secs(5);

pub struct Sender {
    client: Arc<dyn HttpClient>,
    platform: Platform,
    limiter: CallLimiter,
    hung_calls: HungCalls,
}

/// When a job's calls may be made.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub due_since: Timestamp,
    pub start_by: Timestamp,
}

/// Permission to make one call now.
pub struct Slot {
    pub started: Timestamp,
    _permit: CallPermit,
}

pub enum NotSent {
    OutOfTime,
    AnotherCallHung,
}

pub struct Call {
    pub response: Result<Response, Fault>,
    pub started: Timestamp,
    pub ended: Timestamp,
}

impl Call {
    pub fn was_slow(&self) -> bool {
        self.ended.since(self.started) >= SLOW
    }
}

impl Sender {
    pub fn new(client: Arc<dyn HttpClient>, platform: Platform) -> Self {
        Self { client, platform, limiter: CallLimiter::default(), hung_calls: HungCalls::default() }
    }

    pub async fn wait_for_slot(&self, url: &ParticipantUrl, window: Window) -> Result<Slot, NotSent> {
        let permit = self.limiter.acquire(url.host()).await;
        let started = self.platform.now();
        if started > window.start_by || self.platform.shutdown.is_cancelled() {
            Err(NotSent::OutOfTime)
        } else if self.hung_calls.should_skip(url, window.due_since, started) {
            Err(NotSent::AnotherCallHung)
        } else {
            Ok(Slot { started, _permit: permit })
        }
    }

    pub async fn send(&self, slot: Slot, request: Request) -> Call {
        let response = self.client.send(request).await;
        Call { response, started: slot.started, ended: self.platform.now() }
    }

    pub fn note_result(&self, url: &ParticipantUrl, call: &Call, verdict: &Verdict) {
        match verdict {
            Verdict::Transient { .. } if call.was_slow() => self.hung_calls.add(url, call.ended),
            _ => self.hung_calls.forget(url),
        }
    }
}

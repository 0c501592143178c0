//! Keeps members that always hang from filling the retry queue.
//!
//! A time-out never counts against a member, so a dead host stays one, and each post to it
//! holds an instance for five time-outs. A room that posts faster than those run out would
//! build a backlog in front of everybody's retries.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;

/// After this many hung calls in a row, a member is called once a minute. It is more than
/// the attempts at one post or the jobs of one batch, so that neither alone is enough.
const TOLERATED_CALLS: u32 = 10;

/// A tenth of the members that a room takes by default.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(10_000).expect("not zero");

/// One instance's knowledge. Losing it only costs time.
pub struct HungCalls(Mutex<LruCache<ParticipantUrl, History>>);

#[derive(Clone, Copy)]
struct History {
    calls: u32,
    last_ended: Timestamp,
}

impl Default for HungCalls {
    fn default() -> Self {
        Self(LruCache::sparse(REMEMBERED).into())
    }
}

impl HungCalls {
    /// Whether another call's fate can stand for an attempt that has been due since `due`.
    pub fn should_skip(&self, url: &ParticipantUrl, due: Timestamp, now: Timestamp) -> bool {
        let Some(&History { calls, last_ended }) = self.0.lock().peek(url) else { return false };
        // One round of calls then clears a backlog, however long it is and however many share the host.
        let hung_while_due = last_ended > due;
        // By the clock's minute, so that such members hang in one batch and not one after another.
        let is_resting = calls >= TOLERATED_CALLS && last_ended.minute() == now.minute();
        hung_while_due || is_resting
    }

    pub fn add(&self, url: &ParticipantUrl, ended: Timestamp) {
        let mut members = self.0.lock();
        let calls = members.peek(url).map_or(0, |hung| hung.calls).saturating_add(1);
        members.put(url.clone(), History { calls, last_ended: ended });
    }

    pub fn forget(&self, url: &ParticipantUrl) {
        self.0.lock().pop(url);
    }
}

//! The second stage: making the call, within the instance's limits and the job's time.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use postroom_core::delivery::outcome::Fault;
use postroom_core::health::SLOW_CALL;
use postroom_core::ids::MembershipId;
use postroom_core::time::Timestamp;
use postroom_outbound::{CallLimiter, CallPermit, HttpClient, MAX_CALLS, Request, Response};
use postroom_runtime::platform::Platform;

use super::record::AttemptResult;
use super::run::Run;

/// How long a host stays suspect after members had to wait behind its slow calls. It covers the time
/// that other instances need to hold the members in their own jobs.
const CROWDED_FOR: Duration = Duration::from_secs(10);

const PROVEN_HOSTS: NonZeroUsize = NonZeroUsize::new(10_000).expect("not zero");

pub struct Sender {
    client: Arc<dyn HttpClient>,
    platform: Platform,
    limiter: CallLimiter,
    slow_hosts: Mutex<LruCache<String, SlowHost>>,
    /// Their latest call was a prompt success.
    proven_hosts: Mutex<LruCache<String, ()>>,
}

/// A host whose latest call was slow.
struct SlowHost {
    ended: Timestamp,
    /// Others were waiting behind that call.
    is_crowded: bool,
}

/// Permission to make one call now.
pub struct Slot<'a> {
    pub started: Timestamp,
    host: &'a str,
    _permits: (CallPermit, Option<CallPermit>),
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
        Self {
            client,
            platform,
            limiter: CallLimiter::default(),
            slow_hosts,
            proven_hosts: LruCache::sparse(PROVEN_HOSTS).into(),
        }
    }

    /// The error says why no call is to be made.
    pub async fn wait_for_slot<'a>(
        &self,
        host: &'a str,
        member: &MembershipId,
        run: &Run,
    ) -> Result<Slot<'a>, AttemptResult> {
        // A member that is catching up has just been in trouble, and has a limit of its own.
        let (mut own_permit, mut is_proven) = (None, false);
        if !run.is_for_one_member() {
            let asked = self.platform.now();
            is_proven = self.proven_hosts.lock().contains(host);
            own_permit = Some(self.limiter.acquire_for_member(member.as_str(), is_proven).await);
            // Waiting behind its own slow calls says nothing about the host's other members.
            if self.slow_hosts.lock().peek(host).is_some_and(|slow| slow.ended > asked) {
                return Err(AttemptResult::SlowHost);
            }
        }
        let asked = self.platform.now();
        let permit = self.limiter.acquire(host, is_proven).await;
        let started = self.platform.now();
        if self.is_behind_slow_calls(host, asked, run) {
            Err(AttemptResult::SlowHost)
        } else if !run.may_start_call(started) || self.platform.shutdown.is_cancelled() {
            Err(AttemptResult::OutOfTime)
        } else {
            Ok(Slot { started, host, _permits: (permit, own_permit) })
        }
    }

    /// One round of slow calls speaks for everyone who waited behind it. If there were such members,
    /// it also speaks for the jobs that come just after, or they would start a second round.
    fn is_behind_slow_calls(&self, host: &str, asked: Timestamp, run: &Run) -> bool {
        let mut hosts = self.slow_hosts.lock();
        let Some(slow) = hosts.peek_mut(host) else { return false };
        let has_waited = slow.ended > asked;
        slow.is_crowded |= has_waited;
        has_waited || (slow.is_crowded && !run.is_for_one_member() && asked < slow.ended + CROWDED_FOR)
    }

    pub async fn send(&self, slot: Slot<'_>, request: Request) -> Call {
        let response = self.client.send(request).await;
        let call = Call { response, started: slot.started, ended: self.platform.now() };
        if !call.was_slow()
            && call.response.as_ref().is_ok_and(|response| (200..300).contains(&response.status))
        {
            self.proven_hosts.lock().get_or_insert_ref(slot.host, || ());
        } else {
            self.proven_hosts.lock().pop(slot.host);
        }
        if call.was_slow() {
            let mut hosts = self.slow_hosts.lock();
            let is_crowded =
                hosts.peek(slot.host).is_some_and(|slow| slow.is_crowded && slow.ended > call.started);
            hosts.put(slot.host.to_owned(), SlowHost { ended: call.ended, is_crowded });
        } else {
            self.slow_hosts.lock().pop(slot.host);
        }
        call
    }
}

//! Gives each call its turn, by the rules of [`postroom_core::delivery::pacing`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use postroom_core::delivery::pacing::{self, Feedback, HostPace, MemberPace, Turn};
use postroom_core::delivery::verdict::Verdict;
use postroom_core::ids::MembershipId;
use postroom_core::member::Member;
use postroom_runtime::clock::Clock;
use tokio::sync::{Mutex as AsyncMutex, Notify};

use crate::gauge::{Gauge, Share};
use crate::recent::Recent;

/// Of members, and of hosts. Forgetting one costs a few calls, and no post.
const REMEMBERED: usize = 10_000;

pub struct Pacer {
    clock: Arc<dyn Clock>,
    members: Recent<MembershipId, MemberState>,
    hosts: Recent<String, HostState>,
    open: Gauge,
    call_ended: Notify,
}

/// What this instance knows of its calls to one member.
#[derive(Default)]
pub struct MemberState {
    pub pace: Mutex<MemberPace>,
    /// Held while an answer changes the member's item. No call to it starts meanwhile.
    pub changing: AsyncMutex<()>,
    /// These two say what has happened here since its last success.
    pub has_stored_failure: AtomicBool,
    pub has_counted: AtomicBool,
    started: AtomicU64,
    successes: AtomicU64,
    /// The highest [`Place::number`] that has succeeded.
    latest_success: AtomicU64,
    line: AsyncMutex<()>,
}

#[derive(Default)]
struct HostState {
    pace: Mutex<HostPace>,
    /// Of the members that have no call open.
    line: AsyncMutex<()>,
}

/// One open call. It lasts until it is dropped.
pub struct Slot<'a> {
    pacer: &'a Pacer,
    id: MembershipId,
    member: Arc<MemberState>,
    host: Arc<HostState>,

    feedback: Feedback,
    _open: Share<'a>,
}

/// Where a call stands among the member's others, as it goes out.
#[derive(Clone, Copy)]
pub struct Place {
    number: u64,
    successes_before: u64,
}

/// A call that has been answered.
pub struct EndedCall {
    pub member: Arc<MemberState>,
    successes_before: u64,
}

impl Pacer {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self {
            clock,
            members: Recent::new(REMEMBERED),
            hosts: Recent::new(REMEMBERED),
            open: Gauge::default(),
            call_ended: Notify::new(),
        }
    }

    pub fn open_calls(&self) -> usize {
        self.open.get()
    }

    pub fn state_of(&self, member: &Member) -> Arc<MemberState> {
        self.members.get(member.membership.clone())
    }

    /// First come, first served. `None` if the member is to get no calls for a while.
    pub async fn wait_for_turn(&self, member: &Member) -> Option<Slot<'_>> {
        let state = self.state_of(member);
        let host = self.hosts.get(member.destination.host());

        let _first_of_member = state.line.lock().await;
        let mut first_of_host = None;
        loop {
            if first_of_host.is_none() && state.pace.lock().open() == 0 {
                first_of_host = Some(host.line.lock().await);
            }

            let unchanging = state.changing.lock().await;
            let call_ended = self.call_ended.notified();
            let now = self.clock.now();
            let turn =
                pacing::turn(&member.membership, &state.pace.lock(), &host.pace.lock(), self.open.get(), now);
            match turn {
                Turn::Now => return Some(self.start(member, &state, &host)),
                Turn::NotBefore(_) => return None,
                Turn::Later => drop(unchanging),
            }
            call_ended.await;
        }
    }

    fn start(&self, member: &Member, state: &Arc<MemberState>, host: &Arc<HostState>) -> Slot<'_> {
        state.pace.lock().note_start();
        host.pace.lock().note_start(&member.membership);
        Slot {
            pacer: self,
            id: member.membership.clone(),
            member: state.clone(),
            host: host.clone(),

            feedback: Feedback::None,
            _open: self.open.add(1),
        }
    }

    /// The caller holds [`MemberState::changing`], so no new one starts.
    pub async fn wait_for_open_calls(&self, member: &MemberState) {
        loop {
            let call_ended = self.call_ended.notified();
            if member.pace.lock().open() == 0 {
                return;
            }
            call_ended.await;
        }
    }
}

impl Slot<'_> {
    pub fn take_place(&self) -> Place {
        Place {
            number: self.member.started.fetch_add(1, Ordering::Relaxed),
            successes_before: self.member.successes.load(Ordering::Relaxed),
        }
    }

    pub fn end(mut self, place: Place, verdict: &Verdict, is_retry: bool) -> EndedCall {
        let has_taken_later_call = self.member.latest_success.load(Ordering::Relaxed) > place.number;
        self.feedback = Feedback::of(verdict, is_retry || has_taken_later_call);
        if *verdict == Verdict::Delivered {
            self.member.successes.fetch_add(1, Ordering::Relaxed);
            self.member.latest_success.fetch_max(place.number, Ordering::Relaxed);
        }
        if let Some(wait) = verdict.asked_wait() {
            self.member.pace.lock().pause(wait, self.pacer.clock.now());
        }
        EndedCall { member: self.member.clone(), successes_before: place.successes_before }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.member.pace.lock().note_end(self.feedback, self.pacer.clock.now());
        self.host.pace.lock().note_end(&self.id, self.feedback);
        self.pacer.call_ended.notify_waiters();
    }
}

impl EndedCall {
    /// Whether a call to the member has succeeded since this one began. Calls that are open together
    /// have no order, so this one's failure then says nothing about the member.
    pub fn is_overtaken(&self) -> bool {
        self.member.successes.load(Ordering::Relaxed) > self.successes_before
    }
}

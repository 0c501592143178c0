//! Bounds the calls that one instance has open: in all, to each host, and to each member.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use postroom_core::limits::CALLS_PER_HOST;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// For a host whose latest call was a prompt success.
pub const CALLS_PER_PROVEN_HOST: usize = 2 * CALLS_PER_HOST;

/// A full batch of jobs fits, and leaves most of Lambda's 1,024 descriptors to the pool.
pub const MAX_CALLS: usize = 256;

/// A call to a host that is not proven takes this many permits, and any other call one.
const UNPROVEN_WEIGHT: u32 = 2;

#[derive(Debug)]
pub struct CallLimiter {
    all: Arc<Semaphore>,
    hosts: Semaphores,
    members: Semaphores,
}

/// It lasts until it is dropped.
#[derive(Debug)]
pub struct CallPermit {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

/// One for each name that is in use.
#[derive(Debug)]
struct Semaphores {
    permits: usize,
    by_name: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Default for CallLimiter {
    fn default() -> Self {
        let with = |permits| Semaphores { permits, by_name: Mutex::default() };
        Self {
            all: Arc::new(Semaphore::new(MAX_CALLS)),
            hosts: with(CALLS_PER_PROVEN_HOST),
            members: with(CALLS_PER_PROVEN_HOST - UNPROVEN_WEIGHT as usize),
        }
    }
}

impl CallLimiter {
    /// Taken before [`Self::acquire`], it keeps one member's calls from filling its host's.
    pub async fn acquire_for_member(&self, member: &str, is_proven: bool) -> CallPermit {
        CallPermit { _permits: [self.members.acquire(member, is_proven).await, None] }
    }

    /// The host's permit comes first, so that calls that wait for one host do not use up the others' permits.
    pub async fn acquire(&self, host: &str, is_proven: bool) -> CallPermit {
        let host = self.hosts.acquire(host, is_proven).await;
        CallPermit { _permits: [host, self.all.clone().acquire_owned().await.ok()] }
    }
}

impl Semaphores {
    async fn acquire(&self, name: &str, is_proven: bool) -> Option<OwnedSemaphorePermit> {
        self.of(name).acquire_many_owned(if is_proven { 1 } else { UNPROVEN_WEIGHT }).await.ok()
    }

    fn of(&self, name: &str) -> Arc<Semaphore> {
        let mut by_name = self.by_name.lock();
        if let Some(semaphore) = by_name.get(name).and_then(Weak::upgrade) {
            return semaphore;
        }
        if by_name.len() >= 4 * MAX_CALLS {
            by_name.retain(|_, semaphore| semaphore.strong_count() > 0);
        }
        let semaphore = Arc::new(Semaphore::new(self.permits));
        by_name.insert(name.to_owned(), Arc::downgrade(&semaphore));
        semaphore
    }
}

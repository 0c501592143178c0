//! Bounds the calls that one instance has open, in all and to each host.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use postroom_core::limits::CALLS_PER_HOST;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// For a host whose latest call was a prompt success.
pub const CALLS_PER_PROVEN_HOST: usize = 2 * CALLS_PER_HOST;

/// A full batch of jobs fits, and leaves most of Lambda's 1,024 descriptors to the pool.
pub const MAX_CALLS: usize = 256;

#[derive(Debug)]
pub struct CallLimiter {
    all: Arc<Semaphore>,
    hosts: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Permission to make one call, until it is dropped.
#[derive(Debug)]
pub struct CallPermit {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Default for CallLimiter {
    fn default() -> Self {
        Self { all: Arc::new(Semaphore::new(MAX_CALLS)), hosts: Mutex::default() }
    }
}

impl CallLimiter {
    /// The host's permit comes first, so that calls that wait for one host do not use up the others' permits.
    pub async fn acquire(&self, host: &str, is_proven: bool) -> CallPermit {
        let host = self.semaphore_of(host).acquire_many_owned(if is_proven { 1 } else { 2 }).await.ok();
        CallPermit { _permits: [host, self.all.clone().acquire_owned().await.ok()] }
    }

    fn semaphore_of(&self, host: &str) -> Arc<Semaphore> {
        let mut hosts = self.hosts.lock();
        if let Some(semaphore) = hosts.get(host).and_then(Weak::upgrade) {
            return semaphore;
        }
        if hosts.len() >= 4 * MAX_CALLS {
            hosts.retain(|_, semaphore| semaphore.strong_count() > 0);
        }
        let semaphore = Arc::new(Semaphore::new(CALLS_PER_PROVEN_HOST));
        hosts.insert(host.to_owned(), Arc::downgrade(&semaphore));
        semaphore
    }
}

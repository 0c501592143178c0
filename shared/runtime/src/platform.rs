//! Everything ambient that a handler depends on, in one value that tests can replace.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use postroom_core::time::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::clock::{Clock, SystemClock};
use crate::metrics::Metrics;

#[derive(Debug, Clone)]
pub struct Platform {
    pub clock: Arc<dyn Clock>,
    pub random: Random,
    pub metrics: Arc<dyn Metrics>,
    /// Cancelled when the process is told to stop.
    pub shutdown: CancellationToken,
}

impl Platform {
    pub fn system(metrics: impl Metrics + 'static) -> Self {
        Self {
            clock: Arc::new(SystemClock),
            random: Random::unpredictable(),
            metrics: Arc::new(metrics),
            shutdown: CancellationToken::new(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }
}

/// For ids and jitter, never for secrets.
#[derive(Debug, Clone)]
pub struct Random(Arc<Mutex<fastrand::Rng>>);

impl Random {
    pub fn seeded(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    /// Seeded by the operating system. `fastrand` alone seeds from a monotonic clock, which
    /// two fresh Lambda instances may well agree on.
    fn unpredictable() -> Self {
        use std::hash::{BuildHasher, RandomState};
        Self::seeded(RandomState::new().hash_one(()))
    }

    pub fn u64(&self) -> u64 {
        self.0.lock().u64(..)
    }

    pub fn u32(&self) -> u32 {
        self.0.lock().u32(..)
    }

    pub fn u128(&self) -> u128 {
        self.0.lock().u128(..)
    }

    /// 32 hexadecimal digits.
    pub fn token(&self) -> String {
        format!("{:032x}", self.u128())
    }

    /// Shortens `wait` by up to half.
    pub fn jitter(&self, wait: Duration) -> Duration {
        wait.saturating_sub((wait / 2).mul_f64(self.0.lock().f64()))
    }
}

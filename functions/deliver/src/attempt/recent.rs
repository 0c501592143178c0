//! What one instance remembers of its latest calls. Losing it costs a few calls, and no post.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;
use postroom_core::ids::{MembershipId, PostId};

/// A tenth of the members that a room takes by default.
const MEMBERS: NonZeroUsize = NonZeroUsize::new(10_000).expect("not zero");
const POSTS: NonZeroUsize = NonZeroUsize::new(1_000).expect("not zero");

pub struct RecentCalls {
    /// Members whose last call from here failed.
    failed: Mutex<LruCache<MembershipId, ()>>,
    /// Members for whom a permanent failure has been counted here since their last success.
    counted: Mutex<LruCache<MembershipId, ()>>,
    /// How many members answered a post's first attempt with 401.
    unverified: Mutex<LruCache<PostId, usize>>,
}

impl Default for RecentCalls {
    fn default() -> Self {
        Self {
            failed: LruCache::sparse(MEMBERS).into(),
            counted: LruCache::sparse(MEMBERS).into(),
            unverified: LruCache::sparse(POSTS).into(),
        }
    }
}

impl RecentCalls {
    /// Says whether the call before this one failed too.
    pub fn add_failure(&self, member: &MembershipId) -> bool {
        self.failed.lock().put(member.clone(), ()).is_some()
    }

    pub fn add_counted(&self, member: &MembershipId) {
        self.counted.lock().put(member.clone(), ());
    }

    /// Says whether a failure has been counted here since the last one.
    pub fn add_success(&self, member: &MembershipId) -> bool {
        self.failed.lock().pop(member);
        self.counted.lock().pop(member).is_some()
    }

    pub fn add_unverified(&self, post: &PostId) {
        *self.unverified.lock().get_or_insert_mut_ref(post, || 0) += 1;
    }

    pub fn unverified(&self, post: &PostId) -> usize {
        self.unverified.lock().peek(post).copied().unwrap_or(0)
    }
}

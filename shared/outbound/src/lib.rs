//! Calls to other participants: one guarded client, and a cache of the keys that they publish.
//!
//! This crate is internal to postroom and its Rust interface is not stable.

pub mod address;
mod client;
mod directory;
mod limiter;
mod pool;
mod resolver;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use postroom_core::delivery::outcome::Fault;
use postroom_core::delivery::verdict::Answer;
use postroom_core::posta::actor::{ActorDocument, DocumentError};
use postroom_core::posta::outgoing::Signed;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::BoxError;
use postroom_runtime::lambda::Process;

pub use crate::client::GuardedClient;
pub use crate::directory::Directory;
pub use crate::limiter::{CALLS_PER_HOST, CallLimiter, CallPermit, MAX_CALLS};
pub use crate::resolver::{Resolver, SystemResolver};

/// From the name lookup to the last byte that is read.
pub const POST_TIMEOUT: Duration = Duration::from_secs(10);

/// Shorter, because a sender is waiting for its answer meanwhile.
pub const FETCH_TIMEOUT: Duration = Duration::from_secs(4);

/// The two things that one participant asks of another.
#[async_trait]
pub trait Peers: Send + Sync {
    async fn post(&self, to: &ParticipantUrl, envelope: Signed) -> Result<Answer, Fault>;

    async fn document(&self, url: &ParticipantUrl) -> Result<ActorDocument, FetchError>;
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FetchError {
    #[error(transparent)]
    Unreachable(#[from] Fault),
    #[error("its URL answered {0}")]
    Status(u16),
    #[error(transparent)]
    Document(#[from] DocumentError),
}

pub fn for_function(process: &Process) -> Result<Arc<dyn Peers>, BoxError> {
    let (url_policy, clock) = (process.settings.url_policy()?, process.platform.clock.clone());
    Ok(Arc::new(GuardedClient::new(&process.tls, Arc::new(SystemResolver), url_policy, clock)?))
}

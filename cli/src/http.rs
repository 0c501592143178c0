//! The command's own HTTP calls.

use std::time::Duration;

use anyhow::{Result, anyhow};
use postroom_runtime::tls::Tls;

pub fn system_tls() -> Result<Tls> {
    Tls::system().map_err(|error| anyhow!(error))
}

/// For posting to a room. It keeps no connection, so it never meets one that the room has just closed.
pub fn posting_client(tls: &Tls) -> Result<reqwest::Client> {
    Ok(tls.client().timeout(Duration::from_secs(30)).pool_max_idle_per_host(0).build()?)
}

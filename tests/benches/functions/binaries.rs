//! Where the binaries are, and a stack for them to run on.

use std::path::{Path, PathBuf};

use anyhow::Result;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_stack::http_server::Listener;
use postroom_stack::{Options, Stack};
use tempfile::TempDir;

pub fn binary(name: &str) -> PathBuf {
    let folder = if name == "minimal-function" { "../scripts/minimal-function/target" } else { "../target" };
    Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join("lambda").join(name).join("bootstrap")
}

pub async fn start_stack() -> Result<(Stack, ParticipantUrl, TempDir)> {
    let (dir, base_url) = (tempfile::tempdir()?, Listener::bind(0)?.url()?);
    let stack = Stack::start(Options::in_memory(dir.path(), base_url)?, &Platform::system(NoMetrics)).await?;
    let room = stack.ensure_room(&"feedback".parse()?).await?;
    Ok((stack, room, dir))
}

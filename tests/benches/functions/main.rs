//! Measures the real function binaries: their cold starts, and their peak memory.
//! `docs/performance.md` has the commands that build them first.

mod binaries;
mod cold_starts;
mod deliver_by_name;
mod memory;

use std::process::ExitCode;

use anyhow::Result;

/// As in deliver, whose part this program also plays.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An argument chooses one of the two.
fn main() -> Result<ExitCode> {
    if std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some() {
        return Ok(deliver_by_name::main());
    }
    let is_left_out_by = |other: &str| std::env::args().any(|argument| argument == other);
    tokio::runtime::Runtime::new()?.block_on(async {
        if !is_left_out_by("memory") {
            cold_starts::measure().await?;
        }
        if !is_left_out_by("cold-starts") {
            memory::measure().await?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

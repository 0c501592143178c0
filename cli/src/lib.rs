//! The `postroom` command. Its interface is its command line; see `postroom --help`.

mod args;
mod bench;
mod command_line;
mod commands;
mod hints;
mod http;
mod operator;
mod output;
mod terminal_log;

use std::io::ErrorKind;
use std::process::ExitCode;

/// Runs the command that the process's arguments name.
#[doc(hidden)]
pub fn run() -> ExitCode {
    let cli = command_line::Cli::from_process();
    let result = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(cli.run());
        // A read of standard input cannot be cancelled, and must not keep the process alive.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever was reading, `head` for one, has seen enough.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let hint = error.downcast_ref().and_then(hints::for_error).map(|hint| format!("; {hint}"));
            output::note(&format!("error: {error:#}{}", hint.unwrap_or_default()));
            ExitCode::FAILURE
        }
    }
}

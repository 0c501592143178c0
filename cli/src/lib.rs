//! The `postroom` command. Its interface is its command line; see `postroom --help`.

mod args;
mod bench;
mod command_line;
mod commands;
mod failure;
mod hints;
mod http;
mod labels;
mod operator;
mod output;
mod terminal_log;
mod words;

use std::io::ErrorKind;
use std::process::ExitCode;

/// Runs the command that the process's arguments name.
#[doc(hidden)]
pub fn run() -> ExitCode {
    let words = words::of_process();
    let as_json = words::asks_for_json(&words);
    let cli = match command_line::Cli::from_words(&words) {
        Ok(cli) => cli,
        Err(error) => return failure::of_usage(&error, as_json),
    };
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
        Err(error) => failure::of_command(&error, as_json),
    }
}

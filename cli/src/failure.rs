//! How a command says that it failed: in words, or under `--json` as JSON. Both go to standard error.

use std::process::ExitCode;

use postroom_ops::{Error, ErrorClass};
use serde_json::json;

use crate::{hints, output};

pub fn of_usage(error: &clap::Error, as_json: bool) -> ExitCode {
    if !as_json || !error.use_stderr() {
        error.exit();
    }
    let text = error.render().to_string();
    let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    print_json("usage", &message.split_whitespace().collect::<Vec<_>>().join(" "));
    ExitCode::from(2)
}

pub fn of_command(error: &anyhow::Error, as_json: bool) -> ExitCode {
    let of_ops = error.downcast_ref::<Error>();
    let hint = of_ops.and_then(hints::for_error).map(|hint| format!("; {hint}"));
    let message = format!("{error:#}{}", hint.unwrap_or_default());
    if as_json {
        let code = match of_ops.map(Error::class) {
            Some(ErrorClass::NotFound) => "not-found",
            Some(ErrorClass::Conflict) => "conflict",
            Some(ErrorClass::Invalid) => "invalid-request",
            Some(ErrorClass::Forbidden | ErrorClass::NotReady | ErrorClass::Fault) | None => "failed",
        };
        print_json(code, &message);
    } else {
        output::note(&format!("error: {message}"));
    }
    ExitCode::FAILURE
}

fn print_json(code: &str, message: &str) {
    output::note(&output::safe_json(&json!({"error": code, "message": message}).to_string()));
}

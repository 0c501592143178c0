//! Stops a build of x86-64 functions for a stack that runs on arm64.
//!
//! `sam deploy --guided` saves `Architecture=arm64` for `sam deploy` alone. A later plain `sam build`
//! takes the template's default, and nothing in SAM or Lambda notices until the functions are invoked.
//! SAM builds every function each time, so one of them is enough to stop it.

use std::env;
use std::path::Path;

use toml::Value;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if !is_for_lambda() {
        return;
    }
    let path = "../../samconfig.toml";
    println!("cargo::rerun-if-changed={path}");
    // SAM has its own word to say about a file that it cannot read.
    let config =
        std::fs::read_to_string(path).ok().and_then(|text| toml::from_str::<toml::Table>(&text).ok());
    let stacks: Vec<bool> =
        config.iter().flat_map(|config| config.values()).filter_map(runs_on_arm64).collect();

    // Nobody builds for arm64 by accident, and with stacks of both kinds either build may be meant.
    if variable("CARGO_CFG_TARGET_ARCH") == "x86_64" && !stacks.is_empty() && !stacks.contains(&false) {
        println!(
            "cargo::error=samconfig.toml deploys with Architecture=arm64, but this build is for x86_64, and Lambda \
             could not run it. Use `sam build --parameter-overrides Architecture=arm64`, or `cargo lambda build --arm64`."
        );
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// cargo-lambda always names its target, so its output lies in a folder of that name. `cargo install` does not.
fn is_for_lambda() -> bool {
    let target = variable("TARGET");
    variable("PROFILE") == "release"
        && Path::new(&variable("OUT_DIR")).iter().any(|folder| *folder == *target)
}

/// For one environment of the file, such as `default`. `None` if it deploys nothing.
pub fn runs_on_arm64(environment: &Value) -> Option<bool> {
    let parameters = ["deploy", "global"].map(|command| environment.get(command)?.get("parameters"));
    parameters.iter().flatten().next()?;
    let overrides = parameters.iter().flatten().find_map(|parameters| parameters.get("parameter_overrides"));
    let text = match overrides {
        Some(Value::Array(entries)) => entries.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        overrides => overrides.and_then(Value::as_str).unwrap_or_default().to_owned(),
    };
    let bare =
        text.replace(['"', '\'', '\\'], "").replace("ParameterKey=", "").replace(",ParameterValue", "");
    Some(bare.split_whitespace().any(|entry| entry == "Architecture=arm64"))
}

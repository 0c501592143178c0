//! A function's process: how it starts, learns its deadline and stops.

use std::process::ExitCode;
use std::time::Duration;

use postroom_core::time::{DAY, Timestamp};

use crate::logs::Causes;
use crate::metrics::EmbeddedMetrics;
use crate::platform::Platform;
use crate::settings::Settings;
use crate::tls::Tls;
use crate::{BoxError, logs, shutdown};

/// Lambda kills the process 500 ms after SIGTERM.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(300);

const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(1);

/// What a function's `main` is handed.
pub struct Process {
    pub settings: Settings,
    pub platform: Platform,
}

/// Runs `function` until it fails or the process is told to stop.
pub fn main(function: impl AsyncFnOnce(&Process) -> Result<(), BoxError>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(BoxError::from).and_then(|runtime| runtime.block_on(run(function))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let message = format!("the function stopped: {}", Causes(error.as_ref()));
            eprintln!("{}", serde_json::json!({"level": "ERROR", "message": message}));
            ExitCode::FAILURE
        }
    }
}

async fn run(function: impl AsyncFnOnce(&Process) -> Result<(), BoxError>) -> Result<(), BoxError> {
    let settings = Settings::from_env();
    tracing::subscriber::set_global_default(logs::json(logs::filter(&settings)?, std::io::stdout))?;
    let platform = Platform::system(EmbeddedMetrics::from_settings(&settings)?);
    shutdown::cancel_on_signal(&platform.shutdown)?;
    let process = Process { settings, platform };

    let runtime_api: String = process.settings.required("AWS_LAMBDA_RUNTIME_API")?;
    if let Err(error) = register_extension(&runtime_api).await {
        tracing::debug!(error = %Causes(error.as_ref()), "no Extensions API; carrying on without SIGTERM");
    }
    let stopped = async {
        process.platform.shutdown.cancelled().await;
        process.platform.clock.sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! {
        result = function(&process) => result,
        () = stopped => Ok(()),
    }
}

/// Lambda sends SIGTERM only to a function with an extension, so this registers one that
/// subscribes to nothing. `lambda_runtime`'s own helper panics where the API is missing.
pub async fn register_extension(runtime_api: &str) -> Result<(), BoxError> {
    let api = format!("http://{}/2020-01-01/extension", runtime_api.trim_start_matches("http://"));
    let client = Tls::trusting(Vec::new())?.client().build()?;
    let registered = client
        .post(format!("{api}/register"))
        .header("lambda-extension-name", "postroom-shutdown")
        .header("content-type", "application/json")
        .body(r#"{"events":[]}"#)
        .timeout(REGISTRATION_TIMEOUT)
        .send()
        .await?
        .error_for_status()?;
    let id =
        registered.headers().get("lambda-extension-identifier").ok_or("no extension id in the answer")?;
    // Init ends only when every extension has asked for an event. None will ever come.
    tokio::spawn(client.get(format!("{api}/event/next")).header("lambda-extension-identifier", id).send());
    Ok(())
}

/// When an invocation ends, from its context. `cargo lambda watch` sends the time allowed
/// where Lambda sends a point in time.
pub fn deadline(context_millis: u64, now: Timestamp) -> Timestamp {
    match Duration::from_millis(context_millis) {
        allowed if allowed < DAY => now + allowed,
        _ => Timestamp::from_millis(context_millis),
    }
}

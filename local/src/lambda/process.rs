//! One process of a real function binary, behind a minimal Lambda Runtime API. It is for the benchmarks, on Linux.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use postroom_core::time::{MINUTE, Timestamp};
use postroom_runtime::settings::Settings;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::QueueTrigger;
use crate::http_server::{Listener, Server, empty, respond};

pub struct FunctionProcess {
    pub started: Instant,
    /// Until it asked for its first event.
    pub init: Duration,
    events: UnboundedSender<Value>,
    /// `None` is a request for an event, and `Some` a result.
    heard: UnboundedReceiver<Option<Value>>,
    child: Child,
    _api: Server,
}

impl FunctionProcess {
    pub async fn start(binary: &Path, settings: &Settings) -> Result<Self> {
        let (listener, (events, waiting), (tell, heard)) =
            (Listener::bind(0)?, unbounded_channel::<Value>(), unbounded_channel());
        let (address, waiting) = (format!("127.0.0.1:{}", listener.port), Arc::new(Mutex::new(waiting)));
        let api = listener.serve(None, move |request| {
            let (tell, waiting) = (tell.clone(), waiting.clone());
            async move {
                match request.uri().path() {
                    "/2020-01-01/extension/register" => {
                        respond(200, &[("lambda-extension-identifier", "1")], "{}")
                    }
                    "/2020-01-01/extension/event/next" => std::future::pending().await,
                    "/2018-06-01/runtime/invocation/next" => {
                        let _ = tell.send(None);
                        let event = waiting.lock().await.recv().await.unwrap_or_default();
                        let deadline = (Timestamp::from(SystemTime::now()) + MINUTE).millis().to_string();
                        respond(
                            200,
                            &[
                                ("lambda-runtime-aws-request-id", "1"),
                                ("lambda-runtime-deadline-ms", &deadline),
                            ],
                            event.to_string(),
                        )
                    }
                    _ => {
                        let _ = tell.send(Some(serde_json::from_slice(request.body()).unwrap_or_default()));
                        empty(202)
                    }
                }
            }
        });
        let mut command = Command::new(binary);
        command.env_clear().envs(settings.iter()).stdout(Stdio::null()).envs([
            ("AWS_LAMBDA_RUNTIME_API", address.as_str()),
            ("AWS_LAMBDA_FUNCTION_NAME", "measured"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ]);
        let started = Instant::now();
        let child = command.spawn().with_context(|| {
            format!("cannot run {}; docs/performance.md says how to build it", binary.display())
        })?;
        let mut process = Self { started, init: Duration::ZERO, events, heard, child, _api: api };
        tokio::time::timeout(MINUTE, process.heard.recv()).await.context("the function did not start")?;
        process.init = started.elapsed();
        Ok(process)
    }

    pub async fn invoke(&mut self, event: Value) -> Result<Value> {
        self.events.send(event)?;
        loop {
            if let Some(result) =
                tokio::time::timeout(MINUTE, self.heard.recv()).await?.context("the API stopped")?
            {
                return Ok(result);
            }
        }
    }

    /// Hands deliver the next batch. Says whether there was one.
    pub async fn deliver(&mut self, queue: &QueueTrigger, wait_seconds: i32) -> Result<bool> {
        let batch = queue.receive(wait_seconds).await?;
        let records = Vec::from_iter(
            batch.iter().map(|message| json!({"messageId": message.message_id, "body": message.body})),
        );
        if !records.is_empty() {
            ensure!(
                self.invoke(json!({"Records": records})).await? == json!({"batchItemFailures": []}),
                "deliver failed"
            );
        }
        queue.delete(&batch).await.map(|()| !batch.is_empty())
    }

    /// Where Linux reports on it.
    pub fn proc_folder(&self) -> PathBuf {
        Path::new("/proc").join(self.child.id().to_string())
    }
}

impl Drop for FunctionProcess {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

//! The `postroom` binary, run as a user runs it.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::Notify;

use super::{World, patiently};

/// With none of the developer's settings, and nowhere for an AWS client to go but loopback.
pub fn postroom(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_postroom-under-test"));
    command.args(args).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true).env_clear().envs([
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub async fn of(command: &mut Command) -> Self {
        let output = patiently("the command to end", command.output()).await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status, stdout, stderr }
    }

    pub async fn with_input(command: &mut Command, input: &str) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
        Self::of(command.stdin(file)).await
    }

    #[track_caller]
    pub fn text(self) -> String {
        assert!(self.status.success(), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub fn assert_fails_with(&self, cause: &str) {
        assert!(
            matches!(self.status.code(), Some(1 | 2)) && self.stderr.contains(cause),
            "{cause:?} is not in {self:?}"
        );
    }
}

impl World {
    /// An operator's command on this world's stack.
    pub async fn cli(&self, args: &[&str]) -> Finished {
        Finished::of(postroom(self.stack.dir.path(), args).args(["--data-dir", "."])).await
    }

    /// The same for a command none of whose arguments has a space.
    pub async fn run(&self, line: &str) -> Finished {
        self.cli(&line.split(' ').collect::<Vec<_>>()).await
    }

    /// Presses Ctrl-C while the command waits to retry the first call to the table that `is_held_up`.
    /// Returns what it then writes to standard error.
    pub async fn interrupt(&self, args: &[&str], is_held_up: fn(&str, &Value) -> bool) -> String {
        let reached = Arc::new(Notify::new());
        let notify = reached.clone();
        let (endpoint, _proxy) = self.dynamodb_proxy(move |operation, body| {
            is_held_up(operation, &body).then(|| {
                notify.notify_one();
                (400, json!({"__type": "ThrottlingException"}))
            })
        });
        let changed = [("AWS_ENDPOINT_URL_DYNAMODB", endpoint.as_str()), ("POSTROOM_STORE_BACKOFF", "30s")];
        let (dir, settings) = (&self.stack.dir, &self.stack.settings);
        dir.write_environment(&settings.iter().chain(changed).collect()).unwrap();
        let child =
            postroom(dir.path(), args).args(["--data-dir", "."]).stderr(Stdio::piped()).spawn().unwrap();
        patiently("the call", reached.notified()).await;
        send(&child, Signal::SIGINT);
        let stopped = patiently("the command to stop", child.wait_with_output()).await.unwrap();
        dir.write_environment(settings).unwrap();
        assert_eq!(stopped.status.code(), Some(1), "{stopped:?}");
        String::from_utf8(stopped.stderr).unwrap()
    }

    pub async fn cli_json(&self, args: &[&str]) -> Value {
        self.cli(&[args, &["--json"]].concat()).await.json()
    }
}

fn send(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().unwrap().try_into().unwrap()), signal).unwrap();
}

/// A command that runs until it is stopped.
pub struct Running {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Reads on to the first line that holds `part`.
    pub async fn line_with(&mut self, part: &str) -> String {
        while let Some(line) = patiently(part, self.stdout.next_line()).await.unwrap() {
            println!("{line}");
            if line.contains(part) {
                return line;
            }
        }
        panic!("the command ended without printing {part:?}");
    }

    pub async fn type_line(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        send(&self.child, signal);
    }

    pub async fn stop(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        patiently("the command to stop", self.child.wait()).await.unwrap()
    }
}

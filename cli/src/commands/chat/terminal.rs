//! A chat's lines in and out. At a terminal the line can be edited, and what arrives is printed above it.

use std::io::{BufRead, IsTerminal, stderr, stdin, stdout};

use anyhow::Result;
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use parking_lot::Mutex;
use postroom_core::posta::payload::says_leave;
use postroom_core::text::one_line;
use rustyline::config::{Behavior, Config};
use rustyline::{DefaultEditor, ExternalPrinter};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::output;

/// Until [`Screen::read_lines`] is called, it prints plainly.
#[derive(Default)]
pub struct Screen {
    printer: Mutex<Option<Box<dyn ExternalPrinter + Send>>>,
}

/// The lines that are typed or piped in. When it is dropped, the terminal is as it was.
pub struct Lines {
    pub incoming: Receiver<Input>,
    /// Absent if the input is piped.
    terminal: Option<Termios>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Input {
    Blank,
    Help,
    Quit,
    Leave,
    Text(String),
}

impl Input {
    fn of(line: String) -> Self {
        match line.trim().to_lowercase().as_str() {
            "" => Self::Blank,
            "/help" => Self::Help,
            "/quit" => Self::Quit,
            word if says_leave(word.trim_start_matches('/')) => Self::Leave,
            _ => Self::Text(line),
        }
    }
}

impl Screen {
    pub fn read_lines(&self) -> Result<Lines> {
        let ((sender, incoming), terminal) = (channel(1), tcgetattr(stdin()).ok());
        if terminal.is_none() {
            std::thread::spawn(move || read_piped(&sender));
        } else {
            // The prompt must not end up in a file that the chat is written to.
            let behavior = if stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm };
            let mut editor = DefaultEditor::with_config(
                Config::builder().behavior(behavior).auto_add_history(true).build(),
            )?;
            *self.printer.lock() =
                editor.create_external_printer().ok().map(|printer| Box::new(printer) as _);
            std::thread::spawn(move || {
                // It must not take the terminal again once the chat is about to end.
                while let Ok(line) = editor.readline("> ") {
                    let input = Input::of(line);
                    let is_last = matches!(input, Input::Quit | Input::Leave);
                    if sender.blocking_send(input).is_err() || is_last {
                        return;
                    }
                }
            });
        }
        Ok(Lines { incoming, terminal })
    }

    /// What others say.
    pub fn say(&self, line: &str) -> Result<()> {
        if stdout().is_terminal() && self.print_above(line) { Ok(()) } else { output::say(line) }
    }

    pub fn note(&self, line: &str) {
        if !(stderr().is_terminal() && self.print_above(line)) {
            output::note(line);
        }
    }

    /// From now on it prints plainly again.
    pub fn stop_editing(&self) {
        *self.printer.lock() = None;
    }

    fn print_above(&self, line: &str) -> bool {
        self.printer
            .lock()
            .as_mut()
            .is_some_and(|printer| printer.print(format!("{}\n", one_line(line))).is_ok())
    }
}

fn read_piped(lines: &Sender<Input>) {
    for line in stdin().lock().split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if lines
            .blocking_send(Input::of(line.trim_start_matches('\u{feff}').trim_end_matches('\r').to_owned()))
            .is_err()
        {
            return;
        }
    }
}

impl Lines {
    pub fn is_piped(&self) -> bool {
        self.terminal.is_none()
    }
}

/// The editor's thread may be waiting for a key, and cannot be made to stop.
impl Drop for Lines {
    fn drop(&mut self) {
        if let Some(settings) = &self.terminal {
            let _ = tcsetattr(stdin(), SetArg::TCSANOW, settings);
            if stderr().is_terminal() {
                // Ends the editor's bracketed paste, and clears its prompt.
                eprint!("\x1b[?2004l\r\x1b[K");
            }
        }
    }
}

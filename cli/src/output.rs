//! Results go to standard output, as tables or as JSON. Progress and questions go to standard
//! error. No stranger's text reaches a terminal unescaped.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use postroom_core::text::{needs_escaping, one_line, prefix};
use postroom_ops::Progress;
use serde::Serialize;

#[derive(Debug, Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub yes: bool,
}

/// One line of a listing. Its `Serialize` form is its JSON.
pub trait Row: Serialize {
    const HEADINGS: &'static [&'static str];

    fn cells(&self) -> Vec<String>;
}

pub fn say(line: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", one_line(line))?)
}

pub fn note(text: &str) {
    for line in text.lines() {
        // With standard error gone there is nowhere left to complain.
        let _ = writeln!(io::stderr(), "{}", one_line(line));
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    json_text(&serde_json::to_string_pretty(value)?)
}

pub fn json_text(json: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", safe_json(json))?)
}

pub fn safe_json(json: &str) -> String {
    let mut safe = String::new();
    // serde_json leaves some characters raw that a terminal would obey.
    for c in json.chars() {
        if c != '\n' && needs_escaping(c) {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    safe
}

pub fn columns(rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|cells| cells.iter().map(|cell| one_line(cell)).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    Ok(writeln!(io::stdout(), "{}", table.trim_fmt())?)
}

/// A label and a value on each line. Those without a value are left out.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Result<()> {
    columns(facts.into_iter().filter_map(|(label, value)| Some(vec![label.to_owned(), value?])))
}

pub fn table<R: Row>(rows: &[R]) -> Result<()> {
    let headings = R::HEADINGS.iter().map(|&heading| heading.to_owned()).collect();
    columns([headings].into_iter().chain(rows.iter().map(Row::cells)))
}

/// As much of a text as fits in a table.
pub fn excerpt(text: &str) -> String {
    let start = prefix(text, 48);
    if start == text { text.to_owned() } else { format!("{start}…") }
}

/// "1 member", "2 members".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Drawn only on a terminal, and gone when it is dropped.
pub fn progress(what: &'static str, total: Option<u64>) -> ProgressBar {
    let layout = if total.is_some() { "{msg} {bar:30} {pos}/{len}" } else { "{spinner} {msg} {pos}" };
    let bar = total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_message(what)
        .with_finish(ProgressFinish::AndClear);
    bar.set_style(ProgressStyle::with_template(layout).unwrap_or_else(|_| ProgressStyle::default_spinner()));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

/// An operation's progress: a bar for each of its stages in turn.
#[derive(Default)]
pub struct ProgressBars(Mutex<Option<ProgressBar>>);

impl Progress for ProgressBars {
    fn start(&self, what: &'static str, total: Option<u64>) {
        let mut current = self.0.lock();
        drop(current.take());
        *current = Some(progress(what, total));
    }

    fn advance(&self, done: usize) {
        self.0.lock().iter().for_each(|bar| bar.inc(done as u64));
    }
}

impl Output {
    pub fn list<R: Row>(&self, rows: &[R], if_empty: &str) -> Result<()> {
        match (self.json, rows) {
            (true, _) => json(&rows),
            (false, []) => say(if_empty),
            (false, _) => table(rows),
        }
    }

    /// The result of a change: `value` for scripts, `sentence` for people.
    pub fn done(&self, value: &impl Serialize, sentence: &str) -> Result<()> {
        if self.json { json(value) } else { say(sentence) }
    }

    /// Asks a person at a terminal. A script goes ahead.
    pub fn confirm(&self, question: &str) -> Result<()> {
        if io::stdin().is_terminal() { self.require_confirmation(question) } else { Ok(()) }
    }

    /// For deleting what cannot be had again: a script needs `--yes`.
    pub fn require_confirmation(&self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            bail!("{question} Pass --yes to go ahead; nothing was changed");
        }
        write!(io::stderr(), "{} [y/N] ", one_line(question))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            bail!("nothing was changed");
        }
        Ok(())
    }
}

//! The logs and metrics of one test.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Once;

use parking_lot::Mutex;
use postroom_runtime::logs;
use postroom_runtime::metrics::{Metric, Metrics};
use postroom_runtime::settings::Settings;
use serde_json::Value;

#[derive(Debug, Default)]
pub struct RecordedMetrics(Mutex<BTreeMap<Metric, usize>>);

impl RecordedMetrics {
    pub fn total(&self, metric: Metric) -> usize {
        self.0.lock().get(&metric).copied().unwrap_or(0)
    }
}

impl Metrics for RecordedMetrics {
    fn add(&self, metric: Metric, count: usize) {
        *self.0.lock().entry(metric).or_default() += count;
    }
}

thread_local! {
    // Each test runs all its tasks on its own thread.
    static LOG: RefCell<Option<String>> = const { RefCell::new(None) };
}

struct ThreadLog;

impl Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| {
            if let Some(log) = log {
                let line = String::from_utf8_lossy(bytes);
                print!("{line}");
                log.push_str(&line);
            }
        });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts to keep this thread's logs, in the format of a deployment and at the most talkative level.
pub fn capture_logs() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let filter = logs::filter(&Settings::from_iter([("POSTROOM_LOG", "trace")])).unwrap();
        tracing::subscriber::set_global_default(logs::json(filter, || ThreadLog)).unwrap();
    });
    LOG.set(Some(String::new()));
}

pub fn logs() -> String {
    LOG.with_borrow(|log| log.clone().unwrap_or_default())
}

/// The fields of each line of the audit trail.
pub fn audit_trail() -> Vec<Value> {
    let fields = ["token", "link", "operation", "room", "object", "status"];
    let lines = Vec::from_iter(logs().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));

    let audited = lines.iter().filter(|line| line["message"] == "audit");
    audited
        .map(|line| fields.into_iter().filter_map(|name| Some((name, line.get(name)?.clone()))).collect())
        .collect()
}

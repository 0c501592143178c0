//! The hand-over has no gap: no post waits in a backlog with nobody left to send it.
//!
//! The member's next post would start a probe and so hide such a gap. That is why this is checked
//! as each invocation ends, and not only when the schedule does.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Model;
use crate::harness::gate::TaskId;

#[derive(Debug, Default)]
pub struct Backlog {
    /// For each entry, the task that wrote it.
    writers: BTreeMap<String, TaskId>,
    has_probe: bool,
    /// The task that last took the member's probe away.
    probe_ended_by: Option<TaskId>,
}

impl Model {
    pub(super) fn entry_changed(&mut self, task: TaskId, membership: &str, key: &str, item: &Value) {
        let Some(member) = self.members.values_mut().find(|member| member.membership == membership) else {
            return;
        };
        if item.is_null() {
            member.backlog.writers.remove(key);
        } else {
            member.backlog.writers.insert(key.to_owned(), task);
        }
    }

    pub(super) fn probe_changed(&mut self, task: TaskId, url: &str, health: &Value) {
        let Some(backlog) = self.members.get_mut(url).map(|member| &mut member.backlog) else { return };
        let has_probe = health["hold"]["M"].get("probe").is_some();
        if backlog.has_probe && !has_probe {
            backlog.probe_ended_by = Some(task);
            let is_paused = health.get("paused_since").is_some() || self.room_paused.is_some();
            self.events.extend((!is_paused && !backlog.writers.is_empty()).then_some("contested hand-over"));
        }
        backlog.has_probe = has_probe;
    }

    /// A task that failed comes again, and one that met a pause leaves its posts to the resume.
    pub(super) fn check_hand_overs(&self) {
        for (url, member) in &self.members {
            let Backlog { writers, has_probe, probe_ended_by } = &member.backlog;
            if *has_probe || member.paused.is_some() || self.room_paused.is_some() {
                continue;
            }
            let is_done = |task: &TaskId| {
                self.succeeded.contains(task) && self.started[task] > member.resumed.max(self.room_resumed)
            };
            assert!(
                !(probe_ended_by.as_ref().is_none_or(is_done) && writers.values().any(is_done)),
                "promise 2: a post waits for {url}, and no probe will come for it"
            );
        }
    }
}

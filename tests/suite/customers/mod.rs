//! Running many customers from one place.

mod audit;
mod catalogue;
mod health;
mod history;
mod ids;
mod migration;
mod resending;
mod sending;

use serde_json::{Value, json};

use crate::harness::{Endpoint, World};

/// One field of each item of a list.
fn column(items: &[Value], field: &str) -> Vec<Value> {
    items.iter().map(|item| item[field].clone()).collect()
}

/// Delivered, failed and waiting.
fn numbers(stats: &Value) -> [u64; 3] {
    ["delivered", "failed", "waiting"].map(|field| stats[field].as_u64().unwrap())
}

impl World {
    /// A room of its own, with one endpoint of the same name.
    async fn customer(&self, name: &str) -> Endpoint {
        self.api("POST /rooms", json!({"room": name})).await.json_of(201);
        self.endpoint_with(name, name, json!({})).await
    }

    /// So that an event which is refused is given up within the hour.
    async fn shorten_hold(&self, room: &str) {
        self.api(&format!("PATCH /rooms/{room}"), json!({"hold_seconds": 2_400})).await.json_of(200);
    }

    async fn publish_in(&self, path: &str, event_type: &str, data: impl Into<Value>) -> String {
        let body = json!({"type": event_type, "data": data.into()}).to_string();
        self.publish_to(path, body).await.json_of(202)["id"].as_str().unwrap().to_owned()
    }

    async fn change_member(&self, endpoint: &Endpoint, fields: Value) -> Value {
        self.api(&format!("PATCH {}", endpoint.path), fields).await.json_of(200)
    }

    /// Does long work and what it queues, and returns its report.
    async fn finish(&self, work: &Value) -> Value {
        assert!(self.work_in_background().await);
        self.settle().await;
        self.api_get(&format!("/work/{}", work["id"].as_str().unwrap())).await
    }
}

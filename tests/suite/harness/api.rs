//! Programs with tokens: publishers, and callers of the API.

use postroom_core::ids::PostId;
use postroom_core::token::Scope;
use postroom_ops::tokens::NewToken;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Answer, World, patiently};

impl World {
    pub async fn token(&self, scope: Scope, room: Option<&str>) -> String {
        let room = if let Some(name) = room {
            Some(self.stack.ops.room(&name.parse().unwrap()).await.unwrap())
        } else {
            None
        };
        self.stack
            .ops
            .create_token(NewToken { scope, room: room.as_ref(), name: None, valid_for: None })
            .await
            .unwrap()
            .token
    }

    pub async fn admin_token(&self) -> &str {
        self.admin_token.get_or_init(|| self.token(Scope::Admin, None)).await
    }

    /// `line` is a method and a path under the base URL.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.stack.base_url))
    }

    pub async fn answer(&self, request: RequestBuilder) -> Answer {
        Answer::of(patiently("the gateway", request.send()).await.unwrap()).await
    }

    /// With an admin token. `line` is a method and a path under `/api/v1`.
    pub async fn api(&self, line: &str, body: Value) -> Answer {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.answer(
            self.request(&line.replacen(' ', " /api/v1", 1)).bearer_auth(self.admin_token().await).body(body),
        )
        .await
    }

    pub async fn api_get(&self, path: &str) -> Value {
        self.api(&format!("GET {path}"), Value::Null).await.json_of(200)
    }

    /// Every item of a list, page by page. `path` has a query.
    pub async fn api_list(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.api_get(&format!("{path}&cursor={cursor}")).await;
            items.extend(page["items"].as_array().unwrap().clone());
            let Some(next) = page["next"].as_str() else { return items };
            next.clone_into(&mut cursor);
        }
    }

    pub async fn publish_to(&self, path: &str, body: impl Into<reqwest::Body>) -> Answer {
        self.answer(self.request(&format!("POST /{path}")).bearer_auth(self.admin_token().await).body(body))
            .await
    }

    /// Publishes to the world's room. Nothing is delivered until the test drains the queues.
    pub async fn publish(&self, event_type: &str, data: impl Into<Value>) -> PostId {
        let answer =
            self.publish_to("feedback", json!({"type": event_type, "data": data.into()}).to_string()).await;
        answer.json_of(202)["id"].as_str().unwrap().parse().unwrap()
    }
}

//! A stack for one test, on the embedded DynamoDB or on the one that the environment names.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use aws_sdk_dynamodb::types::{AttributeValue, PutRequest, WriteRequest};
use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::platform::{Platform, Random};
use postroom_runtime::settings::Settings;
use postroom_stack::engines::{DynamoDb, QueueMode};
use postroom_stack::{Options, Stack};
use postroom_store::{Aws, AwsConfig, http_connector};
use serde_json::Value;
use tempfile::TempDir;

use super::clock::TestClock;
use super::observed::RecordedMetrics;

pub fn external_dynamodb() -> Option<String> {
    std::env::var("POSTROOM_TEST_DYNAMODB_ENDPOINT").ok().filter(|endpoint| !endpoint.is_empty())
}

pub fn platform(clock: &Arc<TestClock>, metrics: &Arc<RecordedMetrics>, seed: u64) -> Platform {
    Platform {
        clock: clock.clone(),
        random: Random::seeded(seed),
        metrics: metrics.clone(),
        shutdown: Default::default(),
    }
}

/// Each has a secret of its own, and so a table of its own.
pub struct TestStack {
    stack: Stack,
    _dir: TempDir,
}

impl Deref for TestStack {
    type Target = Stack;

    fn deref(&self) -> &Stack {
        &self.stack
    }
}

impl TestStack {
    pub async fn start(platform: &Platform, base_url: ParticipantUrl, settings: &[(&str, &str)]) -> Self {
        Self::start_on(
            external_dynamodb().map_or(DynamoDb::InMemory, DynamoDb::At),
            platform,
            base_url,
            settings,
        )
        .await
    }

    pub async fn start_on(
        dynamodb: DynamoDb,
        platform: &Platform,
        base_url: ParticipantUrl,
        settings: &[(&str, &str)],
    ) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let options = Options {
            dynamodb,
            queues: QueueMode::DueOn(platform.clock.clone()),
            settings: settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect(),
            ..Options::in_memory(dir.path(), base_url).unwrap()
        };
        Self { stack: Stack::start(options, platform).await.unwrap(), _dir: dir }
    }

    pub fn setting(&self, name: &'static str) -> String {
        self.settings.required(name).unwrap()
    }

    /// Every item in DynamoDB's JSON, in order of key.
    pub async fn items(&self) -> Vec<Value> {
        let scan =
            self.aws.dynamodb().scan().table_name(self.setting("POSTROOM_TABLE")).consistent_read(true);
        let items: Vec<HashMap<String, AttributeValue>> =
            scan.into_paginator().items().send().try_collect().await.unwrap();
        let mut items: Vec<Value> = items
            .into_iter()
            .map(|item| serde_json::to_value(serde_dynamo::Item::from(item)).unwrap())
            .collect();
        items.sort_by_key(|item| (item["pk"].to_string(), item["sk"].to_string()));
        items
    }

    pub async fn item(&self, pk: &str, sk: &str) -> Value {
        let found =
            self.items().await.into_iter().find(|item| item["pk"]["S"] == pk && item["sk"]["S"] == sk);
        found.unwrap_or_else(|| panic!("there is no item at {pk} and {sk}"))
    }

    /// Access through `http`, made as a function's is.
    pub async fn connect(&self, platform: &Platform, http: SharedHttpConnector) -> Aws {
        Aws::connect(&AwsConfig::from_settings(&self.settings).unwrap(), platform, http).await
    }

    /// Writes an item, given in DynamoDB's JSON, past all of our own code.
    pub async fn put_item(&self, item: Value) {
        let item: serde_dynamo::Item = serde_json::from_value(item).unwrap();
        self.aws
            .dynamodb()
            .put_item()
            .table_name(self.setting("POSTROOM_TABLE"))
            .set_item(Some(item.into()))
            .send()
            .await
            .unwrap();
    }

    pub async fn put_items(&self, items: impl IntoIterator<Item = Value>) {
        let write = |item: Value| {
            let item: serde_dynamo::Item = serde_json::from_value(item).unwrap();
            WriteRequest::builder()
                .put_request(PutRequest::builder().set_item(Some(item.into())).build().unwrap())
                .build()
        };
        let client = self.aws.dynamodb();
        for batch in Vec::from_iter(items.into_iter().map(write)).chunks(25) {
            client
                .batch_write_item()
                .request_items(self.setting("POSTROOM_TABLE"), batch.to_vec())
                .send()
                .await
                .unwrap();
        }
    }

    pub async fn send_message(&self, queue: &'static str, body: &str) {
        self.aws.sqs().send_message().queue_url(self.setting(queue)).message_body(body).send().await.unwrap();
    }
}

impl Drop for TestStack {
    fn drop(&mut self) {
        if external_dynamodb().is_some() {
            delete_table(&self.settings, self.aws.platform());
        }
    }
}

/// On a thread of its own, because the test's runtime is blocked meanwhile.
fn delete_table(settings: &Settings, platform: &Platform) {
    let delete = async {
        let aws =
            Aws::connect(&AwsConfig::from_settings(settings).unwrap(), platform, http_connector()).await;
        let _ = aws
            .dynamodb()
            .delete_table()
            .table_name(settings.required::<String>("POSTROOM_TABLE").unwrap())
            .send()
            .await;
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(delete)
        });
    });
}

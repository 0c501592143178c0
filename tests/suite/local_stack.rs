//! Where our code meets Lambda, and the part of Lambda that the local stack plays.

use aws_sdk_sqs::error::ProvideErrorMetadata;
use postroom_core::time::Timestamp;
use postroom_runtime::lambda::{deadline, register_extension};
use postroom_runtime::metrics::{EmbeddedMetrics, Metric};
use postroom_runtime::settings::Settings;
use postroom_stack::engines::DynamoDb;
use postroom_stack::http_server::{Listener, empty, respond};
use postroom_stack::lambda::StreamReader;
use postroom_stack::{Options, Stack};
use serde_json::{Value, json};
use tokio::sync::mpsc::unbounded_channel;

use crate::harness::{World, seconds};

#[tokio::test]
async fn an_extension_is_registered_and_asks_for_its_first_event() {
    let (api, (seen, mut requests)) = (Listener::bind(0).unwrap(), unbounded_channel());
    let address = format!("127.0.0.1:{}", api.port);
    let _api = api.serve(None, move |request| {
        seen.send(request).unwrap();
        async { respond(200, &[("lambda-extension-identifier", "abc")], "{}") }
    });
    register_extension(&address).await.unwrap();
    let (register, next) = (requests.recv().await.unwrap(), requests.recv().await.unwrap());
    assert_eq!(
        (register.uri().path(), &register.body()[..]),
        ("/2020-01-01/extension/register", &br#"{"events":[]}"#[..])
    );
    assert_eq!(next.uri().path(), "/2020-01-01/extension/event/next");
    assert_eq!(next.headers()["lambda-extension-identifier"], "abc");
}

#[tokio::test]
async fn a_missing_extensions_api_is_an_error_to_pass_over_and_no_panic() {
    let api = Listener::bind(0).unwrap();
    let address = format!("127.0.0.1:{}", api.port);
    let _api = api.serve(None, |_| async { empty(404) });
    assert!(register_extension(&address).await.is_err());
}

#[test]
fn a_deadline_is_a_point_in_time_or_from_an_emulator_a_duration() {
    let now = Timestamp::from_millis(1_800_000_000_000);
    assert_eq!([deadline(1_800_000_060_000, now), deadline(60_000, now)], [now + seconds(60); 2]);
}

#[test]
fn a_metric_is_one_line_of_embedded_metric_format() {
    let metrics =
        EmbeddedMetrics::from_settings(&Settings::from_iter([("POSTROOM_STACK", "rooms")])).unwrap();
    let line: Value =
        serde_json::from_str(&metrics.line(Metric::MembersRemoved, 2, Timestamp::from_millis(5))).unwrap();
    let definition = json!({"Namespace": "postroom", "Dimensions": [["Stack"]], "Metrics": [{"Name": "MembersRemoved", "Unit": "Count"}]});
    assert_eq!(
        line,
        json!({"_aws": {"Timestamp": 5, "CloudWatchMetrics": [definition]}, "Stack": "rooms", "MembersRemoved": 2})
    );
}

#[tokio::test]
async fn the_local_queues_refuse_what_sqs_refuses() {
    let world = World::new().await;
    let send = world.stack.aws.sqs().send_message().queue_url(world.stack.setting("POSTROOM_JOB_QUEUE_URL"));
    for request in [send.clone().message_body("x").delay_seconds(901), send.message_body("\u{ffff}")] {
        assert_eq!(request.send().await.unwrap_err().code(), Some("InvalidParameterValue"));
    }
}

#[tokio::test]
async fn every_shard_is_read_and_parents_before_their_children() {
    let world = World::new().await;
    let (endpoint, _proxy) = world.dynamodb_proxy(|operation, request| {
        let shards = match request["ExclusiveStartShardId"].as_str() {
            None => json!({"Shards": [{"ShardId": "child", "ParentShardId": "parent"}], "LastEvaluatedShardId": "child"}),
            Some(_) => json!({"Shards": [{"ShardId": "parent", "ParentShardId": "trimmed"}, {"ShardId": "other"}]}),
        };
        let records = |id: &str| json!([{"eventID": id, "dynamodb": {"SequenceNumber": "1"}}]);
        let answer = match (operation, request["ShardIterator"].as_str()) {
            ("DescribeStream", _) => json!({"StreamDescription": shards}),
            ("GetShardIterator", _) => json!({"ShardIterator": request["ShardId"]}),
            ("GetRecords", Some("parent")) => json!({"Records": records("parent")}),
            ("GetRecords", Some("tip")) => json!({"Records": [], "NextShardIterator": "tip"}),
            ("GetRecords", Some(shard)) => json!({"Records": records(shard), "NextShardIterator": "tip"}),
            _ => return None,
        };
        Some((200, answer))
    });
    let folder = tempfile::tempdir().unwrap();
    let mut options = Options {
        dynamodb: DynamoDb::At(endpoint),
        ..Options::in_memory(folder.path(), world.stack.base_url.clone()).unwrap()
    };
    options.settings.insert("POSTROOM_TABLE".to_owned(), world.stack.setting("POSTROOM_TABLE"));
    let stack = Stack::start(options, &world.wiring.platform).await.unwrap();

    let (mut reader, mut read) = (StreamReader::new(&stack), Vec::new());
    while let Some(record) = reader.read().await.unwrap().pop() {
        read.push(record["eventID"].clone());
    }
    assert_eq!(read, ["parent", "child", "other"]);
}

//! Work that outlasts its request.

use postroom_core::url::ParticipantUrl;
use postroom_core::work::Work;
use postroom_stack::Function;
use serde_json::{Value, json};

use crate::harness::faults::{AwsFault, DENIED, THROTTLED};
use crate::harness::tap::ALWAYS;
use crate::harness::{Latch, World, seconds, until, url};

fn crowd(size: usize) -> Vec<ParticipantUrl> {
    (0..size).map(|index| url(&format!("https://crowd.example.net/{index:04}"))).collect()
}

/// The first invocation fails half-way, and the stream brings its record again.
async fn work_with_a_crash(world: &World, operation: &'static str) {
    world.tap.inject(Function::Api, operation, AwsFault::AppliedThen500, 1);
    world.tap.inject(Function::Api, operation, DENIED, ALWAYS);
    assert!(!world.work_in_background().await);
    world.tap.mend();
    assert!(world.work_in_background().await);
    assert!(!json!(world.stack.items().await).to_string().contains("work##pending"));
}

#[tokio::test]
async fn a_long_resend_goes_on_in_the_background() {
    let world = World::new().await;
    for number in 0..130 {
        world.publish("a", number).await;
        world.clock.advance(seconds(1));
    }
    world.settle().await;
    let hook = world.endpoint("hook").await;
    let answer =
        world.api(&format!("POST {}/resend", hook.path), json!({"since": "2000-01-01"})).await.json_of(202);
    assert_eq!([&answer["queued"], &answer["finished"]], [&json!(100), &json!(false)]);
    work_with_a_crash(&world, "PutItem").await;
    world.settle().await;
    let mut arrived = hook.take_data();
    arrived.sort_by_key(Value::as_u64);
    assert_eq!(arrived, Vec::from_iter(0..130));

    let report = world.api_get(&format!("/work/{}", answer["id"].as_str().unwrap())).await;
    assert_eq!([&report["queued"], &report["finished"]], [&json!(130), &json!(true)]);
}

#[tokio::test]
async fn all_work_is_in_one_partition_and_what_a_batch_has_no_time_for_comes_again() {
    let world = World::new().await;
    for room in ["acme", "other"] {
        let room = world.stack.ops.create_room(&room.parse().unwrap(), &Default::default()).await.unwrap();
        world.stack.ops.hand_over(world.stack.ops.plan(Some(&room.name), Work::Tasks)).await.unwrap();
    }
    let partitions = async || {
        let items = world.stack.items().await;
        Vec::from_iter(
            items.iter().filter(|item| item["type"]["S"] == "work").map(|item| item["pk"]["S"].clone()),
        )
    };
    assert_eq!(partitions().await, ["work##pending"; 2]);

    let latch = Latch::default();
    world.tap.hold_up(|call| call.operation == "TransactWriteItems", &latch);
    let use_up_the_time = async {
        until("the first to end", async || world.tap.count(Function::Api, "TransactWriteItems") > 0).await;
        world.clock.advance(seconds(14));
        latch.open();
    };
    let (is_done, ()) = tokio::join!(world.work_in_background(), use_up_the_time);
    assert_eq!((is_done, partitions().await.len()), (false, 1));
    assert!(world.work_in_background().await);
    assert_eq!(partitions().await.len(), 0);
}

#[tokio::test]
async fn a_replay_in_a_large_room_goes_on_in_the_background() {
    let world = World::new().await;
    let post = world.publish("posta.text", json!({"text": "hello"})).await;
    world.settle().await;
    world.stack.table.seed_members(&world.room, &crowd(1_060)).await.unwrap();
    let answer =
        world.api(&format!("POST /rooms/feedback/posts/{post}/replay"), Value::Null).await.json_of(202);
    assert_eq!((answer["queued"].as_array().unwrap().len(), &answer["finished"]), (1_000, &json!(false)));
    work_with_a_crash(&world, "SendMessageBatch").await;
    let mut queued: Vec<_> =
        world.take_jobs().await.into_iter().flat_map(|job| job.members).map(|member| member.key).collect();
    queued.sort();
    queued.dedup();
    assert_eq!(queued, crowd(1_060));
}

#[tokio::test]
async fn a_deleted_room_is_gone_at_once_its_jobs_end_quietly_and_what_it_stored_follows() {
    let world = World::new().await;
    let ([alice, lost], hook) = (world.members(["alice", "lost"]).await, world.endpoint("hook").await);
    lost.answer_always(404);
    hook.answer_always(503);
    for _ in 0..4 {
        world.say(&alice, "hello").await;
        world.publish("a", 1).await;
        world.pass(seconds(6)).await;
    }
    world.api("POST /rooms/feedback/bans", json!({"url": "troll.example.net"})).await.json_of(201);
    world.stack.table.seed_members(&world.room, &crowd(40)).await.unwrap();

    // The waits before these retries use up the request's time.
    world.tap.inject(Function::Api, "Query", THROTTLED, 3);
    world.api("DELETE /rooms/feedback", Value::Null).await.json_of(202);
    world.api("GET /rooms/feedback", Value::Null).await.assert_error(404, "no room");
    world.api("POST /rooms", json!({"room": "feedback"})).await.assert_error(409, "still being deleted");
    assert_eq!((world.get("*/*").await.status, world.api_list("/rooms?").await.len()), (404, 0));
    assert_eq!(world.cli_json(&["status"]).await["rooms"][0]["unfinished"], json!([{"task": "delete"}]));

    hook.take_requests();
    world.settle().await;
    work_with_a_crash(&world, "TransactWriteItems").await;
    let mut left = world.stack.items().await;
    left.retain(|item| {
        !["tokens", "used##tokens", "rate#", "work##reports", "work##settings"]
            .iter()
            .any(|other| item["pk"]["S"].as_str().unwrap().starts_with(other))
    });
    assert_eq!((left, hook.take_requests().len()), (Vec::new(), 0));
    assert_eq!(world.api("POST /rooms", json!({"room": "feedback"})).await.json_of(201)["members"], 0);
}

#[tokio::test]
async fn a_deleted_posts_records_follow_it_even_if_the_request_fails_in_between() {
    let world = World::new().await;
    world.endpoint("hook").await;
    let post = world.publish("a", 1).await;
    world.settle().await;
    world.tap.inject(Function::Api, "Query", DENIED, ALWAYS);
    let path = format!("/rooms/feedback/posts/{post}");
    assert_eq!(world.api(&format!("DELETE {path}"), Value::Null).await.status, 500);
    world.tap.mend();
    world.api(&format!("GET {path}"), Value::Null).await.assert_error(404, "no post");
    assert!(world.work_in_background().await);
    assert!(!json!(world.stack.items().await).to_string().contains(&post.to_string()));
}

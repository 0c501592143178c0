//! A room whose settings nobody has touched loses no event and no customer.

use postroom_core::time::{DAY, MINUTE};
use serde_json::{Value, json};

use crate::harness::{Endpoint, World, seconds};

/// The different numbers that arrived, in order.
fn numbers(hook: &Endpoint) -> Vec<u64> {
    let mut numbers: Vec<u64> = hook.take_data().iter().map(|data| data.as_u64().unwrap()).collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

async fn outcomes(world: &World, hook: &Endpoint) -> Vec<Value> {
    let posts = world.api_list(&format!("{}/deliveries?", hook.path)).await;
    posts.into_iter().map(|mut post| post["outcome"].take()).collect()
}

#[tokio::test]
async fn a_proxy_that_answers_404_for_a_moment_removes_nobody_and_loses_nothing() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    hook.answer_always(404);
    for number in 0..20 {
        world.publish("a", number).await;
        world.pass(seconds(1) / 10).await;
    }
    assert_eq!(world.api_get(&hook.path).await["consecutive_perm_failures"], 1);

    hook.take_requests();
    hook.answer_always(200);
    world.settle().await;
    assert_eq!(numbers(&hook), Vec::from_iter(0..20));
    assert_eq!(world.standing(&hook).await, "active 0");
}

#[tokio::test]
async fn a_404_that_lasts_removes_a_member_after_an_hour_and_restoring_it_sends_all_that_it_missed() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    hook.answer_always(404);
    for number in 0..3 {
        world.publish("a", number).await;
    }
    world.pass(59 * MINUTE).await;
    assert_eq!(world.standing(&hook).await, "held 2");
    world.pass(61 * MINUTE).await;
    assert_eq!(world.standing(&hook).await, "removed 3");

    hook.take_requests();
    hook.answer_always(200);
    world.api(&format!("POST {}/restore", hook.path), Value::Null).await.json_of(200);
    assert!(world.work_in_background().await);
    world.settle().await;
    assert_eq!(numbers(&hook), [0, 1, 2]);
}

#[tokio::test]
async fn a_410_counts_at_once_and_so_does_a_404_without_a_grace() {
    for (status, grace) in [(410, "default"), (410, "1d"), (404, "off"), (404, "0")] {
        let world = World::new().await;
        world.run(&format!("rooms update feedback --grace {grace}")).await.text();
        let hook = world.endpoint("hook").await;
        hook.answer_always(status);
        for expected in ["failing 1", "failing 2", "removed 3"] {
            world.publish("a", 1).await;
            world.drain().await;
            assert_eq!(world.standing(&hook).await, expected, "{status} with the grace {grace}");
        }
    }
}

#[tokio::test]
async fn a_refused_event_is_sent_again_whatever_the_grace() {
    for (status, grace) in [(404, Value::Null), (410, Value::Null), (404, json!(0))] {
        let world = World::new().await;
        let room = world.api("PATCH /rooms/feedback", json!({"grace_seconds": grace})).await.json_of(200);
        assert_eq!(room["grace_seconds"], grace);
        let hook = world.endpoint("hook").await;
        hook.answer_next([status]);
        world.publish("a", 1).await;
        world.settle().await;
        assert_eq!(outcomes(&world, &hook).await, ["delivered"]);
        assert_eq!(world.standing(&hook).await, "active 0");
    }
}

#[tokio::test]
async fn in_one_room_an_event_waits_three_days_for_a_webhook_member_and_a_posta_member_gets_five_calls() {
    let world = World::with(&[("POSTROOM_RETRY_SCHEDULE", "5s,30s,5m,8h")]).await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    let hook = world.endpoint("hook").await;
    bob.answer_always(503);
    hook.answer_always(503);
    world.say(&alice, "hello").await;
    world.pass(3 * DAY - MINUTE).await;
    assert_eq!(bob.arrivals().len(), 5);
    assert_eq!(outcomes(&world, &hook).await, ["retrying"]);
    world.pass(DAY).await;
    assert_eq!(outcomes(&world, &hook).await, ["gave-up"]);
}

#[tokio::test]
async fn a_restored_member_gets_an_event_that_had_been_retried_for_hours_when_it_was_removed() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    hook.answer_always(500);
    world.publish("a", 0).await;
    world.pass(200 * MINUTE).await;
    hook.answer_next([200, 410, 410, 410]);
    for number in 1..5 {
        world.publish("a", number).await;
        world.drain().await;
    }
    hook.take_requests();
    hook.answer_always(200);
    world.api(&format!("POST {}/restore", hook.path), Value::Null).await.json_of(200);
    assert!(world.work_in_background().await);
    world.settle().await;
    assert_eq!(numbers(&hook), [0, 2, 3, 4]);
}

#[tokio::test]
async fn time_spent_paused_does_not_spend_the_hold() {
    for pauses_the_room in [false, true] {
        let world = World::new().await;
        world.api("PATCH /rooms/feedback", json!({"hold_seconds": 10})).await.json_of(200);
        let hook = world.endpoint("hook").await;
        let change = format!("PATCH {}", if pauses_the_room { "/rooms/feedback" } else { &hook.path });
        world.api(&change, json!({"paused": true})).await.json_of(200);
        for number in 0..40 {
            world.publish("a", number).await;
        }
        world.pass(seconds(20)).await;

        hook.answer_always(503);
        world.api(&change, json!({"paused": false})).await.json_of(200);
        world.pass(seconds(3)).await;
        assert!(!hook.take_requests().is_empty());
        hook.answer_always(200);
        world.settle().await;
        assert_eq!(numbers(&hook), Vec::from_iter(0..40));
    }
}

#[tokio::test]
async fn time_spent_paused_brings_no_removal_nearer() {
    let world = World::new().await;
    world.api("PATCH /rooms/feedback", json!({"remove_unreachable_after_seconds": 3_600})).await.json_of(200);
    let hook = world.endpoint("hook").await;
    hook.answer_always(404);
    world.publish("a", 0).await;
    world.drain().await;
    world.api(&format!("PATCH {}", hook.path), json!({"paused": true})).await.json_of(200);
    world.publish("a", 1).await;
    world.pass(DAY).await;
    world.api(&format!("PATCH {}", hook.path), json!({"paused": false})).await.json_of(200);
    world.pass(MINUTE).await;
    assert_eq!(world.standing(&hook).await, "failing 1");
}

#[tokio::test]
async fn a_shorter_keep_deletes_posts_only_when_the_request_says_so() {
    let world = World::new().await;
    world.publish("a", 1).await;
    world.pass(2 * DAY).await;
    world.api("PATCH /rooms/feedback", json!({"keep_seconds": 3 * 86_400})).await.json_of(200);

    let before = world.stored_room().await;
    let shorter = json!({"keep_seconds": 86_400, "name": "Changed", "paused": true});
    world.api("PATCH /rooms/feedback", shorter).await.assert_error(409, "delete_older_posts");
    assert_eq!(world.stored_room().await, before);
    assert_eq!(world.api_list("/rooms/feedback/posts?").await.len(), 1);

    let meant = json!({"keep_seconds": 86_400, "delete_older_posts": true});
    world.api("PATCH /rooms/feedback", meant).await.json_of(200);
    assert_eq!(world.api_list("/rooms/feedback/posts?").await.len(), 0);
}

#[tokio::test]
async fn the_hold_that_a_new_room_starts_with_follows_its_keep() {
    let world = World::new().await;
    world.api("POST /rooms", json!({"room": "acme"})).await.json_of(201);
    for (keep, hold) in [(86_400, 86_400), (2_592_000, 259_200)] {
        let room = world.api("PATCH /rooms/acme", json!({"keep_seconds": keep})).await.json_of(200);
        assert_eq!(room["hold_seconds"], hold);
    }
}

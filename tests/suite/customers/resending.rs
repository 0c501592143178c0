//! Sending events again after a bug.

use serde_json::{Value, json};

use super::{column, numbers};
use crate::harness::{Endpoint, World, seconds};

fn sorted_data(hook: &Endpoint) -> Vec<u64> {
    let mut data = Vec::from_iter(hook.take_data().iter().map(|data| data.as_u64().unwrap()));
    data.sort_unstable();
    data
}

/// Four events an hour apart, of which the second and the fourth are `b`. The endpoint refused the second.
async fn customer_with_history(world: &World, name: &str) -> Endpoint {
    let hook = world.customer(name).await;
    world.shorten_hold(name).await;
    for (number, event_type) in ["a", "b", "a", "b"].into_iter().enumerate() {
        hook.answer_always(if number == 1 { 404 } else { 200 });
        world.publish_in(name, event_type, number).await;
        world.settle().await;
        world.clock.advance(seconds(3_600));
    }
    hook.take_requests();
    hook
}

#[tokio::test]
async fn a_resend_selects_by_type_time_and_failure_and_a_dry_run_counts_the_same() {
    let world = World::new().await;
    let hook = customer_with_history(&world, "acme").await;
    let times = column(&world.api_list("/rooms/acme/posts?").await, "received_at");

    for (mut fields, expected) in [
        (json!({"since": "2000-01-01", "only_failed": true}), vec![1]),
        (json!({"since": "2000-01-01", "only_failed": true}), vec![]),
        (json!({"since": "2000-01-01", "types": ["b"]}), vec![1, 3]),
        (json!({"since": times[2], "until": times[1]}), vec![1, 2]),
    ] {
        let work = async |fields: &Value| {
            let work = world.api(&format!("POST {}/resend", hook.path), fields.clone()).await.json_of(202);
            world.finish(&work).await
        };
        fields["dry_run"] = true.into();
        assert_eq!(work(&fields).await["queued"], expected.len(), "{fields}");
        assert!(hook.take_requests().is_empty());

        fields["dry_run"] = false.into();
        assert_eq!(work(&fields).await["queued"], expected.len(), "{fields}");
        assert_eq!(sorted_data(&hook), expected);
    }
}

#[tokio::test]
async fn a_resend_reaches_one_room_or_all_and_no_member_that_joined_later() {
    let world = World::new().await;
    let one = customer_with_history(&world, "one").await;
    let two = customer_with_history(&world, "two").await;
    let late = world.endpoint_with("one", "late", json!({})).await;

    let work = world.api("POST /rooms/one/resend", json!({"since": "2000-01-01"})).await.json_of(202);
    world.finish(&work).await;
    assert_eq!([&one, &two, &late].map(sorted_data), [vec![0, 1, 2, 3], vec![], vec![]]);

    let answer = world.api("POST /resend", json!({"since": "2000-01-01", "only_failed": true})).await;
    let report = world.finish(&answer.json_of(202)).await;
    assert_eq!([&one, &two, &late].map(sorted_data), [vec![], vec![1], vec![]]);

    let id = report["id"].as_str().unwrap();
    assert!(answer.headers["location"].to_str().unwrap().ends_with(&format!("/work/{id}")));
    assert_eq!(
        [&report["finished"], &report["queued"], &report["rooms"]],
        [&json!(true), &json!(1), &json!(3)]
    );
    assert_eq!(world.cli_json(&["work", id]).await, report);
}

#[tokio::test]
async fn the_command_counts_and_resends_in_all_rooms() {
    let world = World::new().await;
    let hooks = [world.customer("one").await, world.customer("two").await];
    for (room, event_type, number) in [("one", "a", 1), ("one", "b", 2), ("two", "a", 3)] {
        world.publish_in(room, event_type, number).await;
    }
    world.drain().await;
    hooks.iter().for_each(|hook| drop(hook.take_requests()));

    for (flag, sent) in [("--dry-run", [vec![], vec![]]), ("--yes", [vec![1], vec![3]])] {
        let work = world.run(&format!("resend --all-rooms --since 1h --types a --json {flag}")).await.json();
        assert_eq!(work["queued"], 2);
        world.settle().await;
        assert_eq!(hooks.each_ref().map(sorted_data), sent);
    }
}

#[tokio::test]
async fn events_that_were_delivered_and_then_failed_in_a_resend_are_caught_up_on() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    for number in 0..20 {
        world.publish("a", number).await;
    }
    world.settle().await;

    hook.answer_always(404);
    world.clock.advance(seconds(600));
    world.api("PATCH /rooms/feedback", json!({"grace_seconds": 0})).await.json_of(200);
    let work = world.api(&format!("POST {}/resend", hook.path), json!({"since": "1h"})).await.json_of(202);
    world.finish(&work).await;
    assert_eq!(world.api_get(&hook.path).await["state"], "removed");
    let states = async || column(&world.api_list(&format!("{}/deliveries?", hook.path)).await, "state");
    assert_eq!(states().await, ["failed"; 20]);

    hook.answer_always(200);
    hook.take_requests();
    world.api(&format!("POST {}/restore", hook.path), json!({"catch_up": true})).await;
    assert!(world.work_in_background().await);
    world.settle().await;
    assert_eq!(sorted_data(&hook), Vec::from_iter(0..20));
    assert_eq!(states().await, ["delivered"; 20]);
    assert_eq!(numbers(&world.api_get(&format!("{}/stats", hook.path)).await)[1..], [0, 0]);
}

#[tokio::test]
async fn sending_a_retrying_event_again_takes_the_place_of_its_retry() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    hook.answer_next([503]);
    world.publish("a", 1).await;
    world.drain().await;
    hook.take_requests();

    let work = world.api(&format!("POST {}/resend", hook.path), json!({"since": "1h"})).await.json_of(202);
    world.finish(&work).await;
    assert_eq!(hook.take_data(), [1]);
}

#[tokio::test]
async fn a_restore_sends_what_was_missed_and_no_type_that_was_taken_only_later() {
    let world = World::new().await;
    let hook = world.endpoint_with("feedback", "hook", json!({"types": ["a"]})).await;
    hook.answer_always(410);
    world.publish("b", 9).await;
    world.pass(seconds(5)).await;
    world.change_member(&hook, json!({"types": ["a", "b"]})).await;
    for number in 0..4 {
        world.pass(seconds(120)).await;
        world.publish("a", number).await;
    }
    world.settle().await;

    let latest = &world.api_list(&format!("{}/deliveries?state=failed", hook.path)).await[0];
    assert_eq!(latest["outcome"], "missed");
    let of_post = format!("/rooms/feedback/posts/{}/deliveries?", latest["id"].as_str().unwrap());
    assert_eq!(column(&world.api_list(&of_post).await, "outcome"), ["missed"]);

    hook.answer_always(200);
    hook.take_requests();
    world.api(&format!("POST {}/restore", hook.path), json!({"catch_up": true})).await;
    assert!(world.work_in_background().await);
    world.settle().await;
    assert_eq!(sorted_data(&hook), [0, 1, 2, 3]);
}

#[tokio::test]
async fn a_first_attempt_that_comes_after_a_resend_does_not_take_its_place() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    world.change_member(&hook, json!({"paused": true})).await;
    world.publish("a", 1).await;
    let late = world.take_job().await;

    world.clock.advance(seconds(1));
    world.api(&format!("POST {}/resend", hook.path), json!({"since": "1h"})).await.json_of(202);
    assert!(world.handle(&late).await);
    hook.answer_next([500]);
    world.change_member(&hook, json!({"paused": false})).await;
    world.settle().await;
    assert_eq!(column(&world.api_list(&format!("{}/deliveries?", hook.path)).await, "state"), ["delivered"]);
}

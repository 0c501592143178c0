//! Who gets an event: channels, and members that are disabled.

use serde_json::{Value, json};

use super::{column, numbers};
use crate::harness::{World, seconds};

#[tokio::test]
async fn a_member_that_names_channels_gets_only_events_that_share_one() {
    let world = World::new().await;
    let all = world.endpoint("all").await;
    let eu = world.endpoint_with("feedback", "eu", json!({"channels": ["eu", "uk"]})).await;
    for (query, data) in [("", 1), ("?channels=eu", 2), ("?channels=us", 3), ("?channels=us,uk,eu", 4)] {
        world.publish_in(&format!("feedback{query}"), "a", data).await;
        world.pass(seconds(1)).await;
    }

    assert_eq!([all.take_data(), eu.take_data()], [vec![1, 2, 3, 4], vec![2, 4]]);
    assert_eq!(world.api_list(&format!("{}/deliveries?limit=1", eu.path)).await.len(), 2);

    let work = world.api(&format!("POST {}/resend", eu.path), json!({"since": "1h"})).await.json_of(202);
    assert_eq!(world.finish(&work).await["queued"], 2);
    assert_eq!(eu.take_data().len(), 2);
}

#[tokio::test]
async fn nothing_waits_for_a_disabled_member() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    hook.answer_next([503]);
    world.publish("a", "retrying").await;
    world.drain().await;
    world.change_member(&hook, json!({"paused": true})).await;
    world.publish("a", "in the backlog").await;
    world.drain().await;
    hook.take_requests();

    assert_eq!(world.change_member(&hook, json!({"disabled": true})).await["state"], "disabled");
    world.publish("a", "meanwhile").await;
    world.settle().await;
    assert_eq!(world.api_get(&hook.path).await["waiting"], 0);
    assert_eq!(numbers(&world.api_get(&format!("{}/stats", hook.path)).await)[2], 0);
    assert_eq!(column(&world.api_list("/members?state=disabled").await, "id"), [hook.id.as_str()]);
    world
        .api(&format!("POST {}/resend", hook.path), json!({"since": "1h"}))
        .await
        .assert_error(409, "disabled");

    world.run(&format!("members enable feedback {}", hook.id)).await.text();
    world.change_member(&hook, json!({"paused": false})).await;
    world.publish("a", "after").await;
    world.settle().await;
    assert_eq!(hook.take_data(), ["after"]);
}

#[tokio::test]
async fn one_command_changes_a_setting_of_all_rooms() {
    let world = World::new().await;
    for room in ["one", "two"] {
        world.api("POST /rooms", json!({"room": room})).await.json_of(201);
    }
    let graces = async || column(&world.api_list("/rooms?").await, "grace_seconds");

    world.run("rooms update --all-rooms --grace 2h").await.text();
    assert_eq!(graces().await, [7_200; 3]);

    let work = world.api("PATCH /rooms", json!({"grace_seconds": 60})).await.json();
    let report = world.finish(&work).await;
    assert_eq!([&report["finished"], &report["rooms"]], [&Value::Bool(true), &json!(3)]);
    assert_eq!(graces().await, [60; 3]);

    assert_eq!(world.api("PATCH /rooms", json!({"external_id": "One.For.All"})).await.status, 400);
}

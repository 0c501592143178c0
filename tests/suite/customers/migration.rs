//! What versions 1 and 2 stored comes into the lists and the counts.

use postroom_stack::Function;
use serde_json::{Value, json};

use super::{column, numbers};
use crate::formats::{lines, world_in_2100};
use crate::harness::World;
use crate::harness::faults::{AwsFault, DENIED};
use crate::harness::tap::ALWAYS;

const HEALTHY: &str = "/rooms/acme/members/hook_4dda1bc7277a55f9";
const FAILED: &str = "/rooms/acme/members/hook_b805bceb77b9b2a5";

async fn world_with_old_data() -> World {
    let world = world_in_2100().await;
    for item in ["items.jsonl", "../v2/items.jsonl", "../v2/webhooks.jsonl"].map(lines).concat() {
        if item["type"]["S"] != "work" {
            world.stack.put_item(item).await;
        }
    }
    world
}

async fn assert_lists_are_complete(world: &World) {
    assert_eq!(world.api_get("/status").await["paused_rooms"], 1);
    world.stack.ops.resume_room(&world.room).await.unwrap();

    let urls = async |state: &str| column(&world.api_list(&format!("/members?state={state}")).await, "url");
    assert_eq!(urls("paused").await, ["https://paused.example.net"]);
    assert!(urls("held").await.contains(&Value::from("https://down.example.net")));
    assert!(urls("removed").await.contains(&Value::from("https://lost.example.net")));

    assert_eq!(world.api_list("/rooms/acme/posts?type=invoice.paid").await.len(), 1);
    assert_eq!(world.api_list("/rooms/acme/posts?failed=true").await.len(), 3);
    assert_eq!(world.api_list(&format!("{FAILED}/deliveries?state=failed")).await.len(), 3);
    assert_eq!(numbers(&world.api_get(&format!("{FAILED}/stats")).await), [0, 3, 0]);
    assert_eq!(numbers(&world.api_get(&format!("{HEALTHY}/stats")).await), [2, 0, 0]);
}

#[tokio::test]
async fn the_first_request_that_needs_them_finds_the_lists_complete() {
    assert_lists_are_complete(&world_with_old_data().await).await;
}

#[tokio::test]
async fn the_command_migrates_and_a_second_run_changes_nothing() {
    let world = world_with_old_data().await;
    world.run("migrate").await.text();
    let of_rooms = async || {
        let mut items = world.stack.items().await;
        items.retain(|item| !item["pk"]["S"].as_str().unwrap().starts_with("work#"));
        items
    };

    let once = of_rooms().await;
    world.run("migrate").await.text();
    assert_eq!(of_rooms().await, once);
    assert_lists_are_complete(&world).await;
}

#[tokio::test]
async fn a_cold_start_migrates_in_the_background_and_a_crash_counts_nothing_twice() {
    let world = world_with_old_data().await;
    world.stack.api(&world.wiring).await.unwrap().warm_up().await;
    world.tap.inject(Function::Api, "UpdateItem", AwsFault::AppliedThen500, 3);
    world.tap.inject(Function::Api, "UpdateItem", DENIED, ALWAYS);
    assert!(!world.work_in_background().await);

    world.tap.mend();
    assert!(world.work_in_background().await);
    assert!(world.stack.ops.room(&"acme".parse().unwrap()).await.unwrap().is_indexed());
    assert_lists_are_complete(&world).await;
}

#[tokio::test]
async fn lists_answer_503_while_the_index_is_being_built_and_events_are_delivered() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    for function in Function::ALL {
        world.tap.inject(function, "Query", AwsFault::Backfilling, ALWAYS);
    }
    for path in ["/status", "/rooms/feedback/posts?failed=true"] {
        assert_eq!(world.api(&format!("GET {path}"), Value::Null).await.status, 503, "{path}");
    }

    world.publish("a", 1).await;
    world.settle().await;
    assert_eq!(hook.take_data(), [1]);
}

#[tokio::test]
async fn a_resend_that_version_2_stored_for_the_portal_still_leaves_out_hidden_texts() {
    let world = World::new().await;
    let hidden = world.publish("posta.text", json!({"text": "hush"})).await;
    world.publish("a", 1).await;
    world.settle().await;
    world.run(&format!("posts hide feedback {hidden}")).await.text();
    let hook = world.endpoint("hook").await;

    let mut work =
        lines("../v2/webhooks.jsonl").into_iter().find(|item| item["type"]["S"] == "work").unwrap();
    work["room"] = json!({"S": "feedback"});
    let resend = &mut work["work"]["M"]["resend"]["M"];
    resend["member"] = json!({"S": hook.id});
    resend["since"] = json!({"N": "0"});
    resend["which"] = json!({"S": "not_hidden"});
    world.stack.put_item(work).await;

    assert!(world.work_in_background().await);
    world.settle().await;
    assert_eq!(hook.take_data(), [1]);
}

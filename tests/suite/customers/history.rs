//! What the index answers, and in how many reads.

use postroom_stack::Function;
use serde_json::{Value, json};

use super::{column, numbers};
use crate::harness::{World, seconds};

/// A page, and the most items that the calls for it can have read.
async fn page_and_reads(world: &World, path: &str) -> (Vec<Value>, [usize; 2]) {
    let before = world.tap.calls().len();
    let page = world.api_get(path).await;
    assert_eq!(page["next"], Value::Null, "{path}");

    let calls = world.tap.calls().split_off(before);
    let limits = calls.iter().filter_map(|call| call.body["Limit"].as_u64()).sum::<u64>();
    (page["items"].as_array().unwrap().clone(), [calls.len(), usize::try_from(limits).unwrap()])
}

#[tokio::test]
async fn failures_and_a_rare_type_fill_one_page_in_reads_that_do_not_grow_with_the_room() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    world.shorten_hold("feedback").await;
    let mut rare = Vec::new();
    for number in 0..3 {
        hook.answer_always(404);
        rare.insert(0, world.publish_in(&format!("feedback?external_id=E{number}"), "rare", 0).await);
        world.settle().await;

        hook.answer_always(200);
        world.publish("common", 0).await;
        world.settle().await;
    }

    let lists = [
        (format!("{}/deliveries?state=failed&limit=5", hook.path), &rare[..]),
        ("/rooms/feedback/posts?failed=true&limit=5".to_owned(), &rare[..]),
        ("/rooms/feedback/posts?type=rare&limit=5".to_owned(), &rare[..]),
        ("/rooms/feedback/posts?external_id=E0".to_owned(), &rare[2..]),
    ];
    let mut reads = Vec::new();
    for others in [0, 120] {
        for _ in 0..others {
            world.publish("common", 0).await;
        }
        world.settle().await;
        world.api_get("/rooms").await;

        for (path, expected) in &lists {
            let (items, cost) = page_and_reads(&world, path).await;
            assert_eq!(column(&items, "id"), *expected, "{path}");
            reads.push(cost);
        }
    }
    assert_eq!(reads[..lists.len()], reads[lists.len()..]);
}

#[tokio::test]
async fn an_attempt_is_found_by_its_id_in_its_own_room_alone() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    hook.answer_next([503]);
    world.publish("a", 1).await;
    world.settle().await;
    world.customer("other").await;

    let delivery = world.api_list(&format!("{}/deliveries?", hook.path)).await.remove(0);
    let attempts = delivery["attempts"].as_array().unwrap();
    assert_eq!(column(attempts, "status"), [503, 200]);
    for attempt in attempts {
        let id = attempt["id"].as_str().unwrap();
        let found = world.api_get(&format!("/rooms/feedback/attempts/{id}")).await;
        assert_eq!([&found["status"], &found["at"]], [&attempt["status"], &attempt["at"]]);
        assert_eq!(world.cli_json(&["attempt", "feedback", id]).await, found);
        assert_eq!(world.api(&format!("GET /rooms/other/attempts/{id}"), Value::Null).await.status, 404);
    }
}

#[tokio::test]
async fn counts_follow_each_event_by_the_hour_of_its_arrival_for_30_days() {
    let world = World::new().await;
    world.shorten_hold("feedback").await;
    let good = world.endpoint("good").await;
    let shaky = world.endpoint("shaky").await;
    let stats = async |path: &str| world.api_get(&format!("{path}/stats")).await;

    shaky.answer_always(404);
    world.publish("a", 1).await;
    world.settle().await;
    world.clock.advance(seconds(7_200));
    shaky.answer_always(200);
    shaky.answer_next([503]);
    world.publish("a", 2).await;
    world.drain().await;

    let by_hour = |stats: &Value| Vec::from_iter(stats["hours"].as_array().unwrap().iter().map(numbers));
    assert_eq!(by_hour(&stats(&good.path).await), [[1, 0, 0], [1, 0, 0]]);
    assert_eq!(by_hour(&stats(&shaky.path).await), [[0, 1, 0], [0, 0, 1]]);
    assert_eq!(numbers(&stats("/rooms/feedback").await), [2, 1, 1]);
    assert_eq!(world.api_list(&format!("{}/deliveries?state=waiting", shaky.path)).await.len(), 1);

    world.settle().await;
    assert_eq!(by_hour(&stats(&shaky.path).await), [[0, 1, 0], [1, 0, 0]]);
    assert_eq!(numbers(&world.cli_json(&["stats", "feedback"]).await), [3, 1, 0]);

    world.clock.advance(seconds(31 * 86_400));
    assert_eq!(stats("/rooms/feedback").await["hours"], json!([]));
}

#[tokio::test]
async fn a_repeated_job_counts_once_and_publishers_write_no_count() {
    let world = World::new().await;
    world.endpoint("hook").await;
    world.publish("a", 1).await;
    let job = world.take_job().await;
    assert!(world.handle(&job).await && world.handle(&job).await);
    assert_eq!(numbers(&world.api_get("/rooms/feedback/stats").await), [1, 0, 0]);

    let calls = world.tap.calls();
    let mut writers = calls.iter().filter(|call| call.operation == "UpdateItem");
    let is_count = |body: &Value| body.to_string().contains("#counts#");
    assert!(writers.clone().any(|call| is_count(&call.body)));
    assert!(writers.all(|call| call.function == Function::Deliver || !is_count(&call.body)));
}

#[tokio::test]
async fn a_successful_test_ends_a_hold_and_a_run_of_permanent_failures() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    hook.answer_always(404);
    for number in 0..4 {
        world.publish("a", number).await;
        world.pass(seconds(60)).await;
    }
    assert_eq!(world.standing(&hook).await, "held 1");

    hook.answer_always(200);
    hook.take_requests();
    world.api(&format!("POST {}/test", hook.path), Value::Null).await.json_of(200);
    world.drain().await;
    assert_eq!(world.standing(&hook).await, "active 0");
    assert!(hook.take_requests().len() > 1, "what waited goes out at once");
}

//! A stack with 10,000 rooms.

use serde_json::{Value, json};

use crate::harness::World;
use crate::harness::stack::external_dynamodb;

/// Each with its own key, so that `doctor` has all of them to check.
async fn add_rooms(world: &World, numbers: std::ops::Range<usize>) {
    let (model, room) = (world.stack.item("rooms", "feedback").await, world.stored_room().await);
    let copy = |number: usize| {
        let (name, mut item) = (format!("room{number:05}"), model.clone());
        let key = world.stack.secret.room_key(&name.parse().unwrap(), &room.keys[0].id).unwrap().public_key();
        (item["sk"], item["name"]) = (json!({"S": name}), json!({"S": name}));
        item["keys"]["L"][0]["M"]["public_key"] = json!({"S": key});
        item
    };
    world.stack.put_items(numbers.map(copy)).await;
}

/// What starting the functions, publishing, and a page of rooms ask of the table.
async fn requests(world: &World) -> Vec<Value> {
    world.clock.advance(std::time::Duration::from_mins(1));
    let before = world.tap.calls().len();
    world.stack.ingest(&world.wiring).await.unwrap().warm_up().await;
    world.stack.api(&world.wiring).await.unwrap().warm_up().await;
    world.publish("a", 1).await;
    world.api_get("/rooms?limit=5").await;
    let size = |body: &Value| {
        body["RequestItems"]
            .as_object()
            .and_then(|tables| Some(tables.values().next()?["Keys"].as_array()?.len()))
    };
    let calls = world.tap.calls().split_off(before);
    assert!(calls.iter().all(|call| call.operation != "Query" || call.body["Limit"].is_u64()));
    calls.iter().map(|call| json!([call.operation, call.body["Limit"], size(&call.body)])).collect()
}

#[tokio::test]
async fn ten_thousand_rooms_cost_a_request_no_more_than_ten_and_status_and_doctor_stay_short() {
    let (world, rooms) =
        (World::on_loopback().await, if external_dynamodb().is_some() { 500 } else { 10_000 });
    add_rooms(&world, 1..10).await;
    // The first time, the token's use is noted, and the migration is begun.
    requests(&world).await;
    let with_ten = requests(&world).await;
    add_rooms(&world, 10..rooms).await;
    assert_eq!(requests(&world).await, with_ten);

    world.cli(&["rooms", "pause", "room00123"]).await.text();
    let status = world.cli(&["status"]).await.text();
    assert!(
        status.contains(&format!("All is well in {} rooms", rooms - 1))
            && status.contains("room00123: 0 members, and the room is paused"),
        "{status}"
    );
    let doctor = world.cli(&["doctor"]).await.text();
    assert!(
        doctor.contains(&format!("keys of {} more rooms", rooms - 25))
            && status.lines().count() + doctor.lines().count() < 45,
        "{doctor}"
    );
}

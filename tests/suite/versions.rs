//! While an update rolls out, what is too new for a function waits, and what is unknown is kept.

use postroom_core::delivery::outcome::Outcome;
use postroom_core::format::{FORMAT_VERSION, Kind};
use postroom_core::posta::payload::PayloadJson;
use postroom_core::time::MINUTE;
use postroom_stack::{FORMAT_SETTING, Function};
use postroom_store::QueueName;
use serde_json::{Value, json};

use crate::harness::faults::DENIED;
use crate::harness::tap::ALWAYS;
use crate::harness::{Endpoint, Reply, World};

/// Stores the item as a later release would have.
async fn put_too_new(world: &World, item: &Value) {
    let mut item = item.clone();
    item["v"] = json!({"N": (FORMAT_VERSION + 1).to_string()});
    world.stack.put_item(item).await;
}

async fn item_under(world: &World, prefix: &str) -> Value {
    let items = world.stack.items().await;
    items.into_iter().find(|item| item["pk"]["S"].as_str().unwrap().starts_with(prefix)).unwrap()
}

#[tokio::test]
async fn changing_an_item_keeps_the_attributes_that_this_release_does_not_know() {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    let post = world.broadcast(&alice, "hello").await;
    let run = async |command: &str| world.cli(&command.split(' ').collect::<Vec<_>>()).await.text();
    run("ban feedback troll.example.net").await;
    run("ban feedback --host spam.example.net").await;
    world.stack.table.record_key_fault(&world.room).await.unwrap();

    let later = json!({"S": "from a later release"});
    let mut before = world.stack.items().await;
    for item in &mut before {
        item["later"] = later.clone();
        if item["pk"]["S"] == "rooms" {
            item["limits"]["M"]["later"] = later.clone();
            item["keys"]["L"][0]["M"]["later"] = later.clone();
        }
        world.stack.put_item(item.clone()).await;
    }
    for command in [
        "rooms update feedback --name News --keep 90d --max-members 9",
        "keys rotate feedback",
        "ban feedback troll.example.net --reason spam",
        "ban feedback --host spam.example.net --reason spam",
        &format!("posts hide feedback {post}"),
    ] {
        run(command).await;
    }
    world.stack.table.record_key_fault(&world.room).await.unwrap();
    world.members(["carol"]).await;
    bob.answer_next([Reply::from(404), 204.into()]);
    world.broadcast(&alice, "counted").await;
    world.broadcast(&alice, "reset").await;

    let after = world.stack.items().await;
    let now = |item: &Value| {
        after.iter().find(|now| (&now["pk"], &now["sk"]) == (&item["pk"], &item["sk"])).unwrap()
    };
    for item in &before {
        assert_eq!(now(item)["later"], later, "{item}");
    }
    let room = world.stack.item("rooms", "feedback").await;
    assert_eq!([&room["limits"]["M"]["later"], &room["keys"]["L"][0]["M"]["later"]], [&later, &later]);
    assert_eq!((&room["limits"]["M"]["max_members"]["N"], room.get("keep_change")), (&json!("9"), None));
}

#[tokio::test]
async fn an_item_of_a_later_version_is_neither_misread_nor_written_over() {
    let world = World::new().await;
    let mut room = world.stack.item("rooms", "feedback").await;
    room["v"] = json!({"N": (Kind::Room.newest() + 1).to_string()});
    world.stack.put_item(room.clone()).await;
    world
        .cli(&["rooms", "update", "feedback", "--name", "News"])
        .await
        .assert_fails_with("which this release cannot read");
    assert_eq!(world.stack.item("rooms", "feedback").await, room);
}

#[tokio::test]
async fn a_member_that_is_too_new_holds_up_nobody_and_gets_its_post_after_the_update() {
    let world = World::new().await;
    let [alice, bob, carol] = world.members(["alice", "bob", "carol"]).await;
    let readable = world.stack.item("members#feedback", bob.url.as_str()).await;
    put_too_new(&world, &readable).await;
    let post = world.say(&alice, "hello").await;
    world.pass(10 * MINUTE).await;
    assert_eq!((bob.texts().len(), carol.texts().len()), (0, 1));
    assert_eq!(world.post(&bob, &PayloadJson::text("me too")).await.status, 503);

    world.stack.put_item(readable).await;
    world.settle().await;
    assert_eq!(bob.texts(), ["hello"]);
    assert_eq!(world.outcomes(&post, &bob).await.last(), Some(&Outcome::Delivered));
}

#[tokio::test]
async fn a_job_or_a_backlog_waits_while_any_item_that_it_needs_is_too_new() {
    for partition in ["rooms", "posts#", "members#", "health#"] {
        let world = World::new().await;
        let hook = world.endpoint("hook").await;
        world.api(&format!("PATCH {}", hook.path), json!({"paused": true})).await.json_of(200);
        world.publish("a", 1).await;
        world.drain().await;
        world.api(&format!("PATCH {}", hook.path), json!({"paused": false})).await.json_of(200);

        let readable = item_under(&world, partition).await;
        put_too_new(&world, &readable).await;
        world.pass(MINUTE).await;
        assert_eq!(hook.take_requests().len(), 0, "{partition}");
        world.stack.put_item(readable).await;
        world.settle().await;
        assert_eq!(hook.take_data(), [1], "{partition}");
    }
}

#[tokio::test]
async fn a_stream_record_that_is_too_new_comes_again_and_is_not_set_aside() {
    for item in [
        json!({"pk": {"S": "posts#feedback"}, "sk": {"S": "event#1"}, "type": {"S": "event"}}),
        json!({"pk": {"S": "post#feedback#wake#1"}, "sk": {"S": "1"}, "type": {"S": "fanout"}, "wake": {"M": {}}}),
    ] {
        let world = World::new().await;
        put_too_new(&world, &item).await;
        assert_eq!([world.fan_out().await, world.fan_out().await], [false; 2]);
        assert_eq!(world.dead_letters(QueueName::DeadRecord).depth().await.unwrap().total(), 0);
    }
}

#[tokio::test]
async fn a_message_that_is_too_new_is_not_acknowledged() {
    let world = World::new().await;
    world.stack.send_message("POSTROOM_JOB_QUEUE_URL", &json!({"v": FORMAT_VERSION + 1}).to_string()).await;
    assert_eq!(world.settle_with_dead_letters().await, 1);
}

/// Leaves the resending of three events to the background.
async fn leave_work(world: &World) -> Endpoint {
    let hook = world.endpoint("hook").await;
    hook.answer_next([410; 3]);
    for number in 0..3 {
        world.publish("a", number).await;
        world.drain().await;
    }
    world.settle().await;
    hook.take_requests();
    world.api(&format!("POST {}/restore", hook.path), json!({"catch_up": true})).await.json_of(202);
    hook
}

#[tokio::test]
async fn background_work_that_is_too_new_damaged_or_too_old_is_kept_until_it_can_be_done() {
    for trouble in ["too new", "damaged", "too old"] {
        let world = World::new().await;
        let hook = leave_work(&world).await;
        let readable = item_under(&world, "work##pending").await;
        match trouble {
            "too new" => {
                put_too_new(&world, &readable).await;
                assert!(!world.work_in_background().await);
            }
            "damaged" => {
                let mut damaged = readable.clone();
                damaged["room"] = json!({"BOOL": true});
                world.stack.put_item(damaged).await;
                assert!(world.work_in_background().await);
            }
            _ => {
                world.tap.inject(Function::Api, "GetItem", DENIED, ALWAYS);
                assert!(!world.work_in_background().await);
                world.clock.advance(361 * MINUTE);
                assert!(world.work_in_background().await);
                world.tap.mend();
            }
        }

        world.stack.put_item(readable).await;
        let redriven = world.cli_json(&["redrive"]).await;
        let expected = [trouble == "damaged", trouble == "too old"].map(u8::from);
        assert_eq!([&redriven["records"], &redriven["batches"]], [&json!(expected[0]), &json!(expected[1])]);
        assert!(world.work_in_background().await);
        world.settle().await;
        assert_eq!(hook.take_requests().len(), 3, "{trouble}");
    }
}

#[tokio::test]
async fn the_command_reads_a_local_stack_that_is_too_old_and_does_not_change_it() {
    let world = World::new().await;
    assert_eq!(world.run("rooms update feedback --about Hello").await.stderr, "");
    let older = (FORMAT_VERSION - 1).to_string();
    let settings = world.stack.settings.iter().chain([(FORMAT_SETTING, older.as_str())]).collect();
    world.stack.dir.write_environment(&settings).unwrap();
    let before = world.stack.items().await;
    for command in ["rooms pause feedback", "rooms create news", "tokens create --scope admin"] {
        world.run(command).await.assert_fails_with("deploy this release first");
    }
    assert_eq!(world.stack.items().await, before);
    assert!(world.run("rooms list").await.text().contains("feedback"));
}

//! Releases side by side: during an update, after a rollback, and with a newer CLI.

use postroom_core::delivery::job::Job;
use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::delivery::record::JobRecord;
use postroom_core::format::{Formats, Kind, Versioned};
use postroom_stack::FORMATS_SETTING;
use postroom_store::{StoreError, Table};
use serde_json::{Value, json};

use crate::harness::cli::Finished;
use crate::harness::{Reply, World};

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
async fn a_value_gets_a_new_version_only_if_it_needs_one_and_is_not_written_for_functions_that_cannot_read_it()
 {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    world.say(&alice, "hello").await;
    let job: Job = world.take_job().await;
    let record = |reason| JobRecord::new(&job, world.now(), [(bob.key(), Outcome::Skipped(reason))]);
    assert_eq!([Reason::Banned, Reason::UnreadableMember].map(|reason| record(reason).version()), [1, 2]);

    let aws = world.stack.aws.clone().writing_only(Formats::oldest());
    let (table, before) =
        (Table::new(&aws, &world.stack.setting("POSTROOM_TABLE")), world.stack.items().await);
    let refused = table.put_record_once(&job, record(Reason::UnreadableMember)).await;
    assert!(
        matches!(refused, Err(StoreError::StackTooOld { kind: Kind::Record, version: 2 })),
        "{refused:?}"
    );
    assert_eq!(world.stack.items().await, before);
    table.put_record_once(&job, record(Reason::Banned)).await.unwrap();
}

#[tokio::test]
async fn the_cli_says_when_a_local_stack_is_of_another_release() {
    let world = World::new().await;
    world.members(["bob"]).await;
    let with_formats = async |formats: &str| -> Finished {
        let settings = world.stack.settings.iter().chain([(FORMATS_SETTING, formats)]).collect();
        world.stack.dir.write_environment(&settings).unwrap();
        world.cli(&["rooms", "update", "feedback", "--about", "Hello"]).await
    };
    let current = Formats::current().to_string();
    assert_eq!(with_formats(&current).await.stderr, "");
    assert!(
        with_formats(&format!("{current},unheard_of=2")).await.stderr.contains("newer than this postroom")
    );
    let (older, before) = (with_formats("").await, world.stack.items().await);
    for command in [
        "rooms pause feedback",
        "rooms update feedback --hold 3d",
        "rooms create news --remove-unreachable-after 7d",
        "members pause feedback bob.example.net",
        "members resend feedback bob.example.net --since 1h",
    ] {
        world
            .cli(&command.split(' ').collect::<Vec<_>>())
            .await
            .assert_fails_with("so it was not written; update it with");
    }
    assert_eq!(world.stack.items().await, before);
    assert!(older.stderr.contains("has not been updated") && older.text().contains("Hello"));
}

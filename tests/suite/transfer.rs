//! Exporting a room, and importing it into another stack.

use std::collections::BTreeSet;

use postroom_core::delivery::backlog::Waiting;

use postroom_core::post::PostRef;
use serde_json::{Value, json};

use crate::harness::cli::{Finished, postroom};
use crate::harness::{Endpoint, World, seconds};

async fn next_request(world: &World, hook: &Endpoint) -> http::Request<bytes::Bytes> {
    world.publish("invoice.sent", 1).await;
    world.settle().await;
    hook.take_requests().pop().unwrap()
}

async fn import(world: &World, export: &str, flags: &[&str]) -> Finished {
    Finished::with_input(
        postroom(world.stack.dir.path(), &["import", "-", "--json", "--data-dir", "."]).args(flags),
        export,
    )
    .await
}

/// A stack without a room of the name `feedback`.
async fn other_stack() -> World {
    let world = World::new().await;
    world.api("DELETE /rooms/feedback", Value::Null).await.json_of(204);
    world
}

async fn lived_in() -> (World, Endpoint) {
    let world = World::new().await;
    let [alice, _] = world.members(["alice", "bob"]).await;
    let hook = world
        .endpoint_with("feedback", "hook", json!({"types": ["invoice.*"], "headers": {"X-Key": "hush"}}))
        .await;
    let hidden = world.say(&alice, "å \u{202e} \"quoted\"\n").await;
    world.clock.advance(seconds(1));
    world.publish("posta.text", json!({"text": "ours"})).await;
    let keyed = world
        .request("POST /feedback?type=invoice.paid")
        .bearer_auth(world.admin_token().await)
        .header("idempotency-key", "1");
    world.answer(keyed.body("{ \"odd\" :\t1.0 }\n")).await.json_of(202);
    for command in [
        &format!("posts hide feedback {hidden}"),
        "ban feedback --host spam.example.net --reason spam",
        "members pause feedback bob.example.net",
        "rooms update feedback --name Ideas --access announce --hold 2d --keep 90d",
    ] {
        world.run(command).await.text();
    }
    (world, hook)
}

#[tokio::test]
async fn a_room_moves_whole_its_members_verify_as_before_and_no_old_post_is_sent_again() {
    let ((old, hook), new) = (lived_in().await, other_stack().await);
    let export = old.run("export feedback --with-secrets").await.text();
    let (listener, alice) = (new.endpoint_host("hook"), new.peer("alice"));
    let counts =
        |done: Value| ["members", "bans", "posts", "new_secrets"].map(|field| done[field].as_u64().unwrap());
    assert_eq!(
        counts(import(&new, &format!("\u{feff}{}", export.replace('\n', "\r\n")), &[]).await.json()),
        [3, 1, 5, 0]
    );
    assert_eq!(counts(import(&new, &export, &[]).await.json()), [0; 4]);
    assert_eq!(new.run("export feedback --with-secrets").await.text(), export);
    new.settle().await;
    assert_eq!((listener.take_requests().len(), alice.arrivals().len()), (0, 0));

    let keyed = new
        .request("POST /feedback?type=invoice.paid")
        .bearer_auth(new.admin_token().await)
        .header("idempotency-key", "1");
    new.answer(keyed.body("{}")).await.assert_error(422, "used before");
    new.publish("invoice.sent", 1).await;
    new.settle().await;
    let [request] = &listener.take_requests()[..] else { panic!("one call is expected") };
    assert!(Endpoint::verifies(&hook.secret, request) && request.headers()["x-key"] == "hush");
}

#[tokio::test]
async fn secrets_are_left_out_unless_they_are_asked_for() {
    let (world, hook) = lived_in().await;
    let export = world.run("export feedback").await.text();
    assert!(!export.contains(&hook.secret) && !export.contains("hush") && export.contains(&hook.id));
    let before = world.stack.items().await;
    import(&world, &export, &["--as", "copy"])
        .await
        .assert_fails_with("lacks the secrets of 1 webhook member");
    assert_eq!(world.stack.items().await, before);
    let copy = import(&world, &export, &["--as", "copy", "--new-secrets"]).await;
    assert!(copy.stderr.contains("1 webhook member got a new one") && copy.json()["room"] == "copy");
}

#[tokio::test]
async fn a_file_that_is_damaged_or_would_meet_another_room_imports_nothing() {
    let ((old, _), new) = (lived_in().await, World::new().await);
    let (export, before) = (old.run("export feedback").await.text(), new.stack.items().await);
    import(&new, &export, &[])
        .await
        .assert_fails_with("exists already; give this one another name with --as");
    for (damaged, cause) in [
        (export.replace("{\"kind\":\"end\"}\n", ""), "cut short"),
        (export[..export.len() - 30].to_owned(), "line 10"),
        (export.replace("https://hook.example.net", "https://10.0.0.1"), "line 3"),
        (export.replace("\"format\":2", "\"format\":3"), "newer postroom"),
        (export.repeat(2), "two rooms"),
        (String::new(), "cut short"),
        (" ".repeat(5_000_000), "more than 4194304 bytes"),
    ] {
        import(&new, &damaged, &["--as", "copy"]).await.assert_fails_with(cause);
    }
    assert_eq!(new.stack.items().await, before);
}

#[tokio::test]
async fn an_export_that_was_stopped_goes_on_from_the_word_that_it_printed() {
    let (world, _) = lived_in().await;
    let whole = world.run("export feedback").await.text();
    let (endpoint, _proxy) = world.dynamodb_proxy(|_, body| {
        body.to_string().contains("posts#").then(|| (400, json!({"__type": "AccessDeniedException"})))
    });
    world
        .stack
        .dir
        .write_environment(
            &world.stack.settings.iter().chain([("AWS_ENDPOINT_URL_DYNAMODB", endpoint.as_str())]).collect(),
        )
        .unwrap();
    let stopped = world.run("export feedback").await;
    world.stack.dir.write_environment(&world.stack.settings).unwrap();
    let from = stopped.stderr.split('`').nth(1).unwrap();
    assert_eq!(stopped.stdout.clone() + &world.run(&format!("export feedback {from}")).await.text(), whole);
}

#[tokio::test]
async fn what_was_deleted_comes_back_from_a_restored_table() {
    let (world, _) = lived_in().await;
    let (whole, restored) = (
        world.run("export feedback --with-secrets").await.text(),
        format!("{}-restored", world.stack.setting("POSTROOM_TABLE")),
    );
    let dynamodb = world.stack.aws.dynamodb();
    let live = dynamodb
        .describe_table()
        .table_name(world.stack.setting("POSTROOM_TABLE"))
        .send()
        .await
        .unwrap()
        .table
        .unwrap();
    let keys =
        live.attribute_definitions().iter().filter(|attribute| !attribute.attribute_name.starts_with('i'));
    let keys = keys.cloned().collect();
    let create = dynamodb.create_table().table_name(&restored).billing_mode("PAY_PER_REQUEST".into());
    create.set_key_schema(live.key_schema).set_attribute_definitions(Some(keys)).send().await.unwrap();
    for item in world.stack.items().await {
        let item: serde_dynamo::Item = serde_json::from_value(item).unwrap();
        dynamodb.put_item().table_name(&restored).set_item(Some(item.into())).send().await.unwrap();
    }

    for loss in ["erase feedback alice.example.net --yes", "rooms delete feedback --yes"] {
        world.run(loss).await.text();
        import(
            &world,
            &world.run(&format!("export feedback --table {restored} --with-secrets")).await.text(),
            &["--bring-back"],
        )
        .await
        .text();
        assert_eq!(world.run("export feedback --with-secrets").await.text(), whole, "{loss}");
    }
    dynamodb.delete_table().table_name(restored).send().await.unwrap();
}

#[tokio::test]
async fn importing_over_a_room_brings_back_what_has_expired_and_bans_none_of_its_members() {
    let (world, _) = lived_in().await;
    let export = world.run("export feedback").await.text();
    world.run("unban feedback --host spam.example.net").await.text();
    let [forgiven] = world.members(["forgiven.spam"]).await;
    let mut post = world.stack.items().await.into_iter().find(|item| item["type"]["S"] == "event").unwrap();
    post["expires_at"] = json!({"N": "1"});
    world.stack.put_item(post.clone()).await;

    let done = import(&world, &export, &[]).await.json();
    assert_eq!(["posts", "bans", "bans_of_members"].map(|field| done[field].clone()), [1, 0, 1]);
    assert!(world.member(&forgiven).await.is_some());
    world
        .run(&format!("replay feedback {}", post["id"]["S"].as_str().unwrap()))
        .await
        .assert_fails_with("was imported");
    let long_ago = export
        .replace(&format!(r#""received_at":"{:.4}"#, world.now().to_string()), r#""received_at":"2001"#);
    assert_eq!(
        import(&world, &long_ago, &["--as", "copy", "--new-secrets"]).await.json()["posts_too_old"],
        5
    );
}

#[tokio::test]
async fn an_export_that_lacks_an_unreadable_item_says_so() {
    let world = World::new().await;
    world
        .stack
        .put_item(json!({"pk": {"S": "members#feedback"}, "sk": {"S": "https://odd.example.net"}}))
        .await;
    world.run("export feedback").await.assert_fails_with("lacks 1 item");
}

#[tokio::test]
async fn an_export_of_the_first_format_is_still_imported() {
    let world = other_stack().await;
    let done = import(&world, include_str!("../fixtures/v2/export.jsonl"), &[]).await.json();
    assert_eq!(["members", "bans", "posts"].map(|field| done[field].clone()), [3, 1, 5]);
}

#[tokio::test]
async fn backlogs_running_overlaps_and_removed_members_move_too() {
    let (old, new) = (World::new().await, other_stack().await);
    let mut hooks = Vec::new();
    for name in ["paused", "down", "removed"] {
        hooks.push((old.endpoint(name).await, new.endpoint_host(name)));
    }
    let [(paused, new_paused), (down, new_down), (removed, new_removed)] = &hooks[..] else { unreachable!() };
    old.api(&format!("PATCH {}", paused.path), json!({"paused": true})).await.json_of(200);
    down.answer_always(503);
    removed.answer_always(410);
    for number in 0..4 {
        old.publish("a", number).await;
        old.pass(seconds(60)).await;
    }
    for _ in 0..2 {
        old.api(&format!("POST {}/secret/rotate", paused.path), Value::Null).await.json_of(200);
    }
    old.run("rooms pause feedback").await.text();
    old.settle().await;
    let export = old.run("export feedback --with-secrets").await.text();

    new.clock.advance(old.now().since(new.now()));
    let done = import(&new, &export, &[]).await.json();
    assert_eq!(["members", "removed", "waiting"].map(|field| done[field].clone()), [2, 1, 8]);
    new.run("rooms resume feedback").await.text();
    new.settle().await;
    assert_eq!([new_paused, new_down].map(|hook| hook.take_requests().len()), [0, 4]);
    new.run(&format!("members resume feedback {}", paused.id)).await.text();
    new.api(&format!("POST {}/restore", removed.path), Value::Null).await.json_of(200);
    assert!(new.work_in_background().await);
    new.settle().await;
    for (before, after) in [(paused, new_paused), (removed, new_removed)] {
        let requests = after.take_requests();
        assert!(
            requests.len() == 4 && requests.iter().all(|request| Endpoint::verifies(&before.secret, request))
        );
    }
    assert_eq!(import(&new, &export, &[]).await.json()["waiting"], 0);
}

#[tokio::test]
async fn a_backlog_of_several_pages_is_exported_whole() {
    let world = World::new().await;
    let post = world.publish("a", 1).await;
    let post = world.stack.table.post(&world.room, &post).await.unwrap().unwrap().reference();
    for (name, length) in [("long", 1_100), ("short", 3)] {
        let hook = world.endpoint(name).await;
        world.api(&format!("PATCH {}", hook.path), json!({"paused": true})).await.json_of(200);
        let member = world.stack.table.member(&world.room, &hook.id.into()).await.unwrap().unwrap();
        for number in 0..length {
            let post = PostRef { id: format!("{number:032x}").parse().unwrap(), ..post.clone() };
            let entry = Waiting { post, attempt: 1, replayed_at: None, doubted: false, stamp: String::new() };
            world.stack.table.backlog(&world.room, &member.membership).put(&entry).await.unwrap();
        }
    }
    let export = world.run("export feedback").await.text();
    let waiting: Vec<&str> = export.lines().filter(|line| line.contains(r#""kind":"waiting""#)).collect();
    assert_eq!([waiting.len(), BTreeSet::from_iter(&waiting).len()], [1_103; 2]);
}

#[tokio::test]
async fn the_full_file_repairs_an_import_without_secrets_but_undoes_no_rotation() {
    let ((old, hook), new) = (lived_in().await, other_stack().await);
    let moved = new.endpoint_host("hook");
    let full = old.run("export feedback --with-secrets").await.text();
    import(&new, &old.run("export feedback").await.text(), &["--new-secrets"]).await.text();
    new.api(&format!("PATCH {}", hook.path), json!({"types": ["*"]})).await.json_of(200);
    assert!(!Endpoint::verifies(&hook.secret, &next_request(&new, &moved).await));

    assert_eq!(import(&new, &full, &[]).await.json()["repaired"], 1);
    let request = next_request(&new, &moved).await;
    assert!(Endpoint::verifies(&hook.secret, &request) && request.headers()["x-key"] == "hush");

    new.api(&format!("POST {}/secret/rotate", hook.path), json!({"overlap_seconds": 0})).await.json_of(200);
    assert_eq!(import(&new, &full, &[]).await.json()["repaired"], 0);
    assert!(!Endpoint::verifies(&hook.secret, &next_request(&new, &moved).await));
}

#[tokio::test]
async fn those_who_have_left_or_been_deleted_or_erased_since_the_export_stay_out() {
    let (world, hook) = lived_in().await;
    let [carol] = world.members(["carol"]).await;
    let export = world.run("export feedback --with-secrets").await.text();
    world.leave(&carol).await;
    world.api(&format!("DELETE {}", hook.path), Value::Null).await.json_of(204);
    let room = world.stored_room().await;
    world.stack.ops.erase(&room, world.peer("alice").key(), &()).await.unwrap();

    let done = import(&world, &export, &[]).await.json();
    assert_eq!(["members", "posts", "departed"].map(|field| done[field].clone()), [0, 0, 5]);
    let table = json!(world.stack.items().await).to_string();
    assert!(!table.replace("rate#feedback#alice.example.net", "the host's counter").contains("alice"));
}

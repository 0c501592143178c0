//! Who may take part in an open, an announce and a private room.

use postroom_core::posta::payload::PayloadJson;
use postroom_core::room::Access;
use postroom_core::room::settings::RoomSettings;
use serde_json::{Value, json};

use crate::harness::{World, seconds};

async fn world_with(access: &str) -> World {
    let world = World::new().await;
    world
        .cli(&[
            "rooms",
            "update",
            "feedback",
            "--access",
            access,
            "--name",
            "Acme Ltd",
            "--about",
            "Their invoices",
        ])
        .await
        .text();
    world.clock.advance(seconds(2));
    world
}

#[tokio::test]
async fn anyone_joins_an_announce_room_but_only_authors_and_tokens_post_texts() {
    let world = world_with("announce").await;
    let ([reader], editor, stranger) =
        (world.members(["reader"]).await, world.peer("editor"), world.peer("stranger"));
    world.cli(&["members", "add", "feedback", "--posta", "editor.example.net", "--author"]).await.text();
    for peer in [&reader, &stranger] {
        world.post(peer, &PayloadJson::text("me too")).await.assert_refused(403, "forbidden", "authors");
    }
    world.broadcast(&editor, "news").await;
    world.publish("posta.text", json!({"text": "more news"})).await;
    world.settle().await;
    assert_eq!(
        (reader.texts(), world.member_count().await),
        (vec!["news".to_owned(), "more news".to_owned()], 2)
    );
    assert!(world.get("text/html").await.body.contains("Only the room’s authors can post"));

    world.cli(&["members", "update", "feedback", "reader.example.net", "--author"]).await.text();
    world.say(&reader, "now I may").await;
    world.cli(&["members", "update", "feedback", "reader.example.net", "--no-author"]).await.text();
    world.post(&reader, &PayloadJson::text("again")).await.assert_refused(403, "forbidden", "authors");
    world.leave(&reader).await;
}

#[tokio::test]
async fn a_private_room_refuses_a_stranger_without_fetching_anything_and_shows_nothing() {
    let world = world_with("private").await;
    let [alice, bob, stranger] = ["alice", "bob", "stranger"].map(|name| world.peer(name));
    for payload in [PayloadJson::join(), PayloadJson::text("let me in"), PayloadJson::leave()] {
        world.post(&stranger, &payload).await.assert_refused(403, "forbidden", "private");
    }
    assert_eq!(stranger.fetches(), 0);

    for peer in [&alice, &bob] {
        world
            .api("POST /rooms/feedback/members", json!({"kind": "posta", "url": peer.url}))
            .await
            .json_of(201);
    }
    world.broadcast(&alice, "between us").await;
    assert_eq!(bob.texts(), ["between us"]);
    let page = world.get("text/html").await;
    assert!(
        page.status == 404 && page.body.contains("No public room here") && !page.body.contains("between us")
    );
    let document = world.get("application/posta+json").await.json();
    assert_eq!(document.as_object().unwrap().keys().collect::<Vec<_>>(), ["keys", "kind", "url"]);

    world.leave(&bob).await;
    world.post(&bob, &PayloadJson::join()).await.assert_refused(403, "forbidden", "private");
}

#[tokio::test]
async fn a_room_that_has_just_become_private_lets_nobody_in_through_ingests_cache() {
    let world = World::new().await;
    world.members(["alice"]).await;
    world.cli(&["rooms", "update", "feedback", "--access", "private"]).await.text();
    world.post(&world.peer("late"), &PayloadJson::join()).await.assert_refused(403, "forbidden", "private");
}

#[tokio::test]
async fn a_new_room_is_private_and_then_keeps_30_days_and_holds_3() {
    let world = World::new().await;
    let settings = |room: Value| json!([room["access"], room["keep_seconds"], room["hold_seconds"]]);
    let by_api = async |fields| settings(world.api("POST /rooms", fields).await.json_of(201));
    let by_cli = async |args: &[&str]| settings(world.cli_json(&[&["rooms", "create"], args].concat()).await);
    assert_eq!(by_cli(&["a"]).await, json!(["private", 2_592_000, 259_200]));
    assert_eq!(by_cli(&["g", "--access", "open"]).await, json!(["open", null, null]));
    assert_eq!(by_cli(&["b", "--access", " Private"]).await, json!(["private", 2_592_000, 259_200]));
    assert_eq!(
        by_cli(&["c", "--access", "private", "--keep", "1d"]).await,
        json!(["private", 86_400, 86_400])
    );
    assert_eq!(by_api(json!({"room": "d"})).await, json!(["private", 2_592_000, 259_200]));
    assert_eq!(
        by_api(json!({"room": "e", "keep_seconds": null, "hold_seconds": null})).await,
        json!(["private", null, null])
    );
    assert_eq!(by_api(json!({"room": "f", "access": "announce"})).await, json!(["announce", null, null]));
}

async fn set_access(world: &World, access: &str) {
    world.api("PATCH /rooms/feedback", json!({"access": access})).await.json_of(200);
    world.clock.advance(seconds(2));
}

#[tokio::test]
async fn a_room_that_becomes_private_keeps_only_those_who_were_added() {
    let world = World::new().await;
    let [stranger, vouched_for, removed] = world.members(["stranger", "vouched", "removed"]).await;
    let added = world.peer("added");
    let hook = world.endpoint("hook").await;
    for peer in [&added, &vouched_for] {
        world.run(&format!("members add feedback --posta {}", peer.url)).await.text();
    }
    removed.answer_always(410);
    for _ in 0..3 {
        world.broadcast(&added, "public").await;
    }

    let changed = world.run("rooms update feedback --access private").await;
    assert!(changed.stderr.contains("Removed 1 member"), "{changed:?}");
    world.run("members restore feedback --since 1h").await.text();
    assert_eq!(world.member_count().await, 3);
    world.broadcast(&added, "private").await;
    assert_eq!([&stranger, &vouched_for].map(|peer| peer.texts().len()), [3, 4]);
    assert_eq!(hook.take_events().len(), 4);
    world.post(&stranger, &PayloadJson::text("me too")).await.assert_refused(403, "forbidden", "private");
}

#[tokio::test]
async fn a_stranger_is_shut_out_before_it_has_been_removed_and_the_room_stays_private_until_then() {
    let world = World::new().await;
    let [stranger] = world.members(["stranger"]).await;
    let private = RoomSettings { access: Some(Access::Private), ..RoomSettings::default() };
    world.stack.ops.update_room(&world.room, &private).await.unwrap();

    world.publish("posta.text", json!({"text": "private"})).await;
    world.settle().await;
    assert!(world.member(&stranger).await.is_some() && stranger.arrivals().is_empty());
    world.post(&stranger, &PayloadJson::text("me too")).await.assert_refused(403, "forbidden", "private");
    world.run("rooms update feedback --access open").await.assert_fails_with("--access private` finishes it");
    set_access(&world, "private").await;
    assert_eq!(world.member_count().await, 0);
}

#[tokio::test]
async fn the_texts_of_a_private_time_are_never_published_or_sent_to_a_stranger() {
    let world = World::new().await;
    let mut texts = Vec::new();
    for (access, text) in
        [("open", "first"), ("private", "hush"), ("announce", "second"), ("private", "hush")]
    {
        set_access(&world, access).await;
        texts.push(world.publish("posta.text", json!({"text": text})).await);
    }
    set_access(&world, "open").await;
    let [stranger] = world.members(["stranger"]).await;
    world.run("members resend feedback stranger.example.net --since 1h").await.text();
    world.settle().await;
    assert!(
        stranger.texts().contains(&"second".to_owned()) && !stranger.texts().contains(&"hush".to_owned())
    );

    let export = world.run("export feedback").await.text();
    std::fs::write(world.stack.dir.path().join("export"), export).unwrap();
    world.run("import export --as copy").await.text();
    for room in ["feedback", "copy"] {
        let get = async |path: &str| {
            world.answer(world.request(&format!("GET /{room}{path}")).header("accept", "text/html")).await
        };
        for path in ["", "/feed.atom", "/texts.json"] {
            let body = get(path).await.body;
            assert!(body.contains("first") && body.contains("second") && !body.contains("hush"), "{body}");
        }
        for (text, status) in texts.iter().zip([200, 404, 200, 404]) {
            assert_eq!(get(&format!("/texts/{text}")).await.status, status);
        }
    }
}

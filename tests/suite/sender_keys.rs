//! Fetching and caching senders' actor documents.

use postroom_core::posta::payload::PayloadJson;
use postroom_stack::http_server::respond;

use crate::harness::{Reply, World, seconds};

#[tokio::test]
async fn a_document_for_another_url_does_not_verify_its_sender() {
    let world = World::new().await;
    let (alice, mallory) = (world.peer("alice"), world.peer("mallory"));
    mallory.serve_as_document(Some(Reply::with(move || respond(200, &[], alice.me().document().to_json()))));
    world.post(&mallory, &PayloadJson::join()).await.assert_refused(
        502,
        "actor-doc-unavailable",
        "`url` is not",
    );
}

#[tokio::test]
async fn a_rotated_key_is_picked_up_and_unknown_keys_do_not_become_a_stream_of_fetches() {
    let world = World::new().await;
    let [alice] = world.members(["alice"]).await;
    world.say(&alice, "from the cache").await;
    assert_eq!(alice.fetches(), 1);
    alice.rotate_key("2");
    world.say(&alice, "with the new key").await;
    assert_eq!(alice.fetches(), 2);

    for index in 0..20 {
        world.post_with(&alice, "keyId", format!("guess{index}")).await.assert_refused(
            401,
            "unknown-key",
            "does not list",
        );
    }
    world.say(&alice, "still verified").await;
    assert_eq!(alice.fetches(), 3);

    alice.rotate_key("2");
    world.clock.advance(seconds(3));
    let too_soon = world.post(&alice, &PayloadJson::join()).await;
    too_soon.assert_refused(401, "bad-signature", "send again");
    assert_eq!(too_soon.headers["retry-after"], "7");
    world.clock.advance(seconds(7));
    world.say(&alice, "a new key under the old id").await;
}

#[tokio::test]
async fn a_withdrawn_key_stops_verifying_after_five_minutes() {
    let world = World::new().await;
    let [alice] = world.members(["alice"]).await;
    let old = alice.me();
    alice.rotate_key("2");
    world.clock.advance(seconds(300));
    let signed = old.sign(&world.room_url, "late", &PayloadJson::join(), world.now());
    world.send(signed).await.assert_refused(401, "unknown-key", "does not list");
}

#[tokio::test]
async fn a_sender_whose_document_is_down_is_not_fetched_for_every_post() {
    let world = World::new().await;
    let alice = world.peer("alice");
    alice.serve_as_document(Some(500.into()));
    for _ in 0..10 {
        world.post(&alice, &PayloadJson::join()).await.assert_refused(502, "actor-doc-unavailable", "500");
    }
    assert_eq!(alice.fetches(), 3);
    alice.serve_as_document(None);
    world.clock.advance(seconds(10));
    world.join(&alice).await;
}

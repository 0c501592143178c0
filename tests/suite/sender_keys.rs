//! Fetching and caching senders' actor documents.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD};
use futures::FutureExt;
use futures::future::join_all;
use http::Request;
use postroom_core::posta::SIGNATURE_HEADER;
use postroom_core::posta::keys::SigningKey;
use postroom_core::posta::outgoing::Draft;
use postroom_core::posta::payload::PayloadJson;
use postroom_outbound::posta::FETCH_TIMEOUT;
use postroom_runtime::metrics::Metric;
use postroom_stack::http_server::respond;
use serde_json::json;

use crate::harness::{Peer, Reply, World, patiently, seconds, until};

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

#[tokio::test]
async fn a_key_is_accepted_as_people_publish_it_and_an_unusable_one_is_named_as_such() {
    let world = World::new().await;
    // A key whose base64 differs between the two alphabets.
    let key = |seed| SigningKey::from_seed("1", &[seed; 32]).unwrap();
    let key = (0..).map(key).find(|key| key.public_key().to_string().contains(['+', '/'])).unwrap();
    let bytes = *key.public_key().bytes();
    let standard = STANDARD.encode(bytes);
    let cases = [
        (json!({"id": "1", "publicKey": standard}), None),
        (json!({"id": "1", "algorithm": null, "publicKey": format!("{standard}\n")}), None),
        (json!({"id": "1", "algorithm": "Ed25519", "publicKey": STANDARD_NO_PAD.encode(bytes)}), None),
        (json!({"id": "1", "publicKey": URL_SAFE.encode(bytes)}), None),
        (json!({"id": "1", "publicKey": URL_SAFE_NO_PAD.encode(bytes)}), None),
        (
            json!({"id": "1", "algorithm": "rsa", "publicKey": standard}),
            Some("unusable: its `algorithm` is not ed25519"),
        ),
        (
            json!({"id": "1", "publicKey": hex::encode(bytes)}),
            Some("unusable: its `publicKey` is not 32 bytes in base64"),
        ),
        (json!({"id": "1"}), Some("unusable: its `publicKey`")),
        (json!({"id": "2", "algorithm": "rsa"}), Some("does not list")),
    ];
    for (index, (listed, cause)) in cases.into_iter().enumerate() {
        let peer = world.peer(&format!("case{index}"));
        let document = json!({"url": peer.url, "keys": [listed]}).to_string();
        peer.serve_as_document(Some(Reply::with(move || respond(200, &[], document.clone()))));
        let signed =
            Draft::new(&peer.url, &key, "1", &PayloadJson::join()).sign(&world.room_url, world.now());
        match (world.send(signed).await, cause) {
            (answer, None) => answer.assert_accepted(),
            (answer, Some(cause)) => answer.assert_refused(401, "unknown-key", cause),
        }
    }
}

/// Hands ingest `count` posts from `peer`, and returns once each has got as far as it can.
async fn posts_at_once<'a>(
    world: &'a World,
    peer: &Peer,
    count: usize,
) -> impl Future<Output = Vec<u16>> + use<'a> {
    // The room is then in memory, so each post goes straight on to its sender's keys.
    world.get("*/*").await;
    let post = |_| {
        let signed = world.sign(peer, &PayloadJson::join());
        let request = Request::post("/feedback").header(SIGNATURE_HEADER, signed.signature.to_string());
        world
            .gateway
            .clone()
            .handle(request.body(signed.body.into()).unwrap())
            .map(|answer| answer.status().as_u16())
    };
    let (mut answers, fetches) = (Box::pin(join_all((0..count).map(post))), peer.fetches());
    tokio::select! {
        biased;
        answers = &mut answers => panic!("answered without the document: {answers:?}"),
        () = until("the fetch", async || peer.fetches() > fetches) => answers,
    }
}

#[tokio::test]
async fn posts_that_wait_for_a_document_that_hangs_share_one_fetch_and_its_failure() {
    let world = World::new().await;
    let alice = world.peer("alice");
    alice.serve_as_document(Some(Reply::never()));
    let answers = posts_at_once(&world, &alice, 12).await;
    world.clock.advance(FETCH_TIMEOUT);
    assert_eq!(patiently("the answers", answers).await, [502; 12]);
    assert_eq!((alice.fetches(), world.metrics.total(Metric::InternalErrors)), (1, 0));
}

#[tokio::test]
async fn a_post_that_the_cached_document_verifies_does_not_wait_for_someone_elses_fetch() {
    let world = World::new().await;
    let [alice] = world.members(["alice"]).await;
    let old = alice.me();
    alice.rotate_key("2");
    alice.serve_as_document(Some(Reply::never()));
    let _waiting = posts_at_once(&world, &alice, 1).await;
    world.send(old.sign(&world.room_url, "2", &PayloadJson::join(), world.now())).await.assert_accepted();
}

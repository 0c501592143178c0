//! Each limit, at its edge.

use futures::future::join_all;
use postroom_core::ids::RoomName;
use postroom_core::limits::{MAX_TEXT_ENVELOPE_BYTES, MAX_URL_BYTES};
use postroom_core::posta::assumed::MAX_BODY_BYTES;
use postroom_core::posta::outgoing::Draft;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::room::RoomLimits;
use postroom_stack::http_server::respond;
use postroom_stack::lambda::Gateway;
use serde_json::{Value, json};

use crate::harness::{Peer, Reply, World, seconds, url};

/// An envelope of exactly `size` bytes.
fn padded(world: &World, peer: &Peer, payload: &PayloadJson, size: usize) -> Vec<u8> {
    let mut body = world.sign(peer, payload).body;
    body.resize(size, b' ');
    body
}

#[tokio::test]
async fn a_body_may_have_65536_bytes_and_a_texts_48000() {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    for (payload, limit) in [(PayloadJson::join(), 65_536), (PayloadJson::text("hello"), 48_000)] {
        world.post_bytes(&alice, padded(&world, &alice, &payload, limit)).await.assert_accepted();
        let over = world.post_bytes(&alice, padded(&world, &alice, &payload, limit + 1)).await;
        over.assert_refused(413, "malformed-envelope", &limit.to_string());
    }
    world.settle().await;
    assert_eq!(bob.texts(), ["hello"]);
}

#[tokio::test]
async fn the_largest_text_fits_a_broadcast_between_the_longest_urls() {
    let world = World::new().await;
    let longest = url(&format!("{:x<MAX_URL_BYTES$}", "https://example.net/"));
    let room = "r".repeat(64).parse::<RoomName>().unwrap().url_under(&longest);
    let key = world.stack.secret.room_key(&world.room, &world.change_room(|_| ()).await.keys[0].id).unwrap();
    let payload = PayloadJson::broadcast(&[0; MAX_TEXT_ENVELOPE_BYTES], key.sign(b""));
    assert!(
        Draft::new(&room, &key, &"0".repeat(32), &payload).sign(&longest, world.now()).body.len()
            <= MAX_BODY_BYTES
    );
}

#[tokio::test]
async fn json_may_be_nested_32_deep() {
    let world = World::new().await;
    let alice = world.peer("alice");
    let nested = |levels| (0..levels).fold(json!("[[[{{{ in a string \" [["), |inner, _| json!([inner]));
    world.post_with(&alice, "extra", nested(31)).await.assert_accepted();
    world.post_with(&alice, "extra", nested(32)).await.assert_refused(400, "malformed-envelope", "32 levels");
    world.post_bytes(&alice, "[".repeat(60_000)).await.assert_refused(400, "malformed-envelope", "32 levels");
}

#[tokio::test]
async fn a_url_may_have_512_bytes() {
    let world = World::new().await;
    let address = format!("{:x<512}", "https://long.example.net/");
    let ([alice], long) = (world.members(["alice"]).await, world.peer_at(&address, "long"));
    world.join(&long).await;
    world.broadcast(&alice, "hello").await;
    assert_eq!(long.texts(), ["hello"]);
    world.post_with(&long, "sender", address + "x").await.assert_refused(401, "bad-signature", "512 bytes");
}

#[tokio::test]
async fn an_actor_document_may_have_65536_bytes_and_32_keys_of_any_kind() {
    let world = World::new().await;
    let cases =
        [(32, 65_536, None), (33, 10_000, Some("more than 32 keys")), (1, 65_537, Some("larger than 65536"))];
    for (index, (keys, size, cause)) in cases.into_iter().enumerate() {
        let peer = world.peer(&format!("case{index}"));
        let mut document: Value = serde_json::from_str(&peer.me().document().to_json()).unwrap();
        let listed = document["keys"].as_array_mut().unwrap();
        listed.resize(keys, json!({"id": "1", "algorithm": "rsa", "publicKey": 7}));
        listed.reverse();
        let mut body = document.to_string().into_bytes();
        body.resize(size, b' ');
        peer.serve_as_document(Some(Reply::with(move || respond(200, &[], body.clone()))));
        let answer = world.post(&peer, &PayloadJson::join()).await;
        match cause {
            None => answer.assert_accepted(),
            Some(cause) => answer.assert_refused(502, "actor-doc-unavailable", cause),
        }
    }
}

#[tokio::test]
async fn a_full_room_takes_no_new_member_until_one_leaves() {
    let world = World::new().await;
    world.cli(&["rooms", "update", "feedback", "--max-members", "3"]).await.text();
    let [alice] = world.members(["alice"]).await;
    let rush: Vec<Peer> = (0..6).map(|index| world.peer(&format!("rush{index}"))).collect();
    let join = PayloadJson::join();
    let answers = join_all(rush.iter().map(|peer| world.post(peer, &join))).await;
    assert_eq!(answers.iter().filter(|answer| answer.status == 204).count(), 2);

    let late = world.peer("late");
    world.post(&late, &join).await.assert_refused(403, "forbidden", "3 members");
    world.say(&alice, "members still post").await;
    world.leave(&alice).await;
    world.join(&late).await;
}

/// With these limits, ten seconds into a minute.
async fn limited(sender_rate: u32, host_rate: u32) -> World {
    let world = World::new().await;
    world
        .cli(&[
            "rooms",
            "update",
            "feedback",
            "--sender-rate",
            &sender_rate.to_string(),
            "--host-rate",
            &host_rate.to_string(),
        ])
        .await
        .text();
    world.clock.advance(seconds(70) - std::time::Duration::from_millis(world.now().millis() % 60_000));
    world
}

#[tokio::test]
async fn the_senders_rate_holds_across_instances_and_never_blocks_a_leave() {
    assert_eq!(RoomLimits::default(), RoomLimits { max_members: 100_000, sender_rate: 60, host_rate: 600 });
    let world = limited(3, 600).await;
    let (alice, text) = (world.peer("alice"), PayloadJson::text("hello"));
    let first = world.sign(&alice, &text);
    world.send(first.clone()).await.assert_accepted();
    for _ in 0..2 {
        let signed = world.sign(&alice, &text);
        let request = http::Request::post("/feedback")
            .header("posta-signature", signed.signature.to_string())
            .body(signed.body.into());
        assert_eq!(
            Gateway::new(&world.stack, &world.wiring).await.unwrap().handle(request.unwrap()).await.status(),
            204
        );
    }

    let refused = world.post(&alice, &text).await;
    refused.assert_refused(429, "rate-limited", "3 posts a minute from one sender");
    assert_eq!(refused.headers["retry-after"], "50");
    world.send(first).await.assert_refused(409, "duplicate-id", "accepted before");
    world.leave(&alice).await;
    world.clock.advance(seconds(50));
    world.post(&alice, &text).await.assert_accepted();
}

#[tokio::test]
async fn the_hosts_rate_covers_all_its_senders_and_counts_only_verified_posts() {
    let world = limited(60, 2).await;
    let [a, b, c] =
        ["a", "b", "c"].map(|name| world.peer_at(&format!("https://shared.example.net/{name}"), name));
    for _ in 0..3 {
        world.post_with(&world.peer("forger"), "sender", a.url.as_str()).await.assert_refused(
            401,
            "bad-signature",
            "does not match",
        );
    }
    world.join(&a).await;
    world.join(&b).await;
    world.post(&c, &PayloadJson::join()).await.assert_refused(
        429,
        "rate-limited",
        "2 posts a minute from one host",
    );
    assert!(world.member(&c).await.is_none());
    world.members(["elsewhere"]).await;
}

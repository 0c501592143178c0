//! A fault in the room's own actor document must not count against its members.

use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::room::{KEY_LEAD, RoomKey};
use postroom_runtime::metrics::Metric;
use postroom_stack::Function;
use postroom_stack::http_server::respond;

use crate::harness::faults::{DENIED, SERVER_ERROR};
use crate::harness::tap::ALWAYS;
use crate::harness::{Reply, World, seconds};

#[tokio::test]
async fn nobody_is_removed_while_the_rooms_document_is_down_or_wrong_and_the_posts_arrive_once_it_is_mended()
{
    for lists_another_key in [false, true] {
        let world = World::new().await;
        let [alice, bob, carol] = world.members(["alice", "bob", "carol"]).await;
        // A check that went well a moment before the fault must not vouch for what follows.
        carol.answer_next([Reply::code(401, "unknown-key")]);
        world.broadcast(&alice, "before").await;

        let mut wrong = world.get("*/*").await.json();
        wrong["keys"][0]["publicKey"] = alice.me().key.public_key().to_string().into();
        world.serve_as_room_document(Some(if lists_another_key {
            Reply::with(move || respond(200, &[], wrong.to_string()))
        } else {
            503.into()
        }));
        let mut posts = Vec::new();
        for index in 0..5 {
            posts.push(world.say(&alice, &format!("post {index}")).await);
            world.drain().await;
        }
        assert_eq!((world.failures(&bob).await, world.failures(&carol).await), (Some(0), Some(1)));
        assert_eq!(world.metrics.total(Metric::OwnKeyUnavailable), 10);
        assert!(world.metrics.total(Metric::InternalErrors) > 0, "an alarm watches this one");

        world.clock.advance(seconds(60));
        world.drain().await;
        world.serve_as_room_document(None);
        world.settle().await;
        for post in &posts {
            let outcomes = world.outcomes(post, &bob).await;
            assert_eq!(
                (outcomes[0].reason(), outcomes.last()),
                (Some(Reason::OwnKeyUnavailable), Some(&Outcome::Delivered))
            );
        }
        assert_eq!((carol.texts().len(), world.failures(&carol).await), (6, Some(0)));
    }
}

#[tokio::test]
async fn a_member_that_may_still_hold_the_wrong_document_is_not_counted_by_any_instance() {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    world.serve_as_room_document(Some(503.into()));
    world.say(&alice, "during the fault").await;
    world.drain().await;

    world.serve_as_room_document(None);
    world.restart_deliver().await;
    bob.answer_always(Reply::code(401, "bad-signature"));
    world.clock.advance(seconds(299));
    world.drain().await;
    assert_eq!((bob.arrivals().len(), world.failures(&bob).await), (2, Some(0)));

    world.settle().await;
    assert_eq!(world.failures(&bob).await, Some(1), "once no cache can be to blame, it counts");
}

#[tokio::test]
async fn the_rooms_key_is_still_served_for_five_minutes_while_ingest_cannot_read_the_table() {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    let post = world.say(&alice, "hello").await;
    world.tap.inject(Function::Ingest, "GetItem", SERVER_ERROR, ALWAYS);
    world.clock.advance(seconds(299));
    world.drain().await;
    assert_eq!(world.outcomes(&post, &bob).await, [Outcome::Delivered]);
    world.clock.advance(seconds(1));
    world.get("*/*").await.assert_refused(503, "internal", "unavailable");
}

#[tokio::test]
async fn a_401_is_not_counted_when_our_own_key_cannot_be_checked() {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    bob.answer_next([Reply::code(401, "unknown-key")]);
    world.tap.inject(Function::Deliver, "GetItem", DENIED, 1);
    let post = world.broadcast(&alice, "hello").await;
    assert_eq!(world.outcomes(&post, &bob).await[0].reason(), Some(Reason::OwnKeyUnavailable));
}

#[tokio::test]
async fn a_new_key_is_published_for_longer_than_a_document_may_be_cached_before_it_signs() {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    let new = RoomKey::new(&world.stack.secret, &world.room, world.now() + KEY_LEAD, 7).unwrap();
    let old = world.change_room(|room| room.keys.push(new.clone())).await.keys.remove(0);
    for (wait, key) in [(599, old), (1, new)] {
        world.clock.advance(seconds(wait));
        world.broadcast(&alice, "hello").await;
        let arrival = bob.arrivals().pop().unwrap();
        assert!(arrival.authored.is_some() && arrival.envelope["keyId"] == key.id.as_str());
    }
}

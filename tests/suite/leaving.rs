//! Leaves from those who are not members, and senders who race with themselves.

use futures::future::join_all;
use postroom_core::posta::payload::PayloadJson;
use postroom_runtime::metrics::Metric;
use postroom_stack::Function;

use crate::harness::faults::AwsFault;
use crate::harness::tap::ALWAYS;
use crate::harness::{World, seconds};

/// With these rates, at the start of a minute.
async fn limited(sender_rate: u32, host_rate: u32) -> World {
    let world = World::new().await;
    world
        .change_room(|room| (room.limits.sender_rate, room.limits.host_rate) = (sender_rate, host_rate))
        .await;
    world.clock.advance(seconds(60 - world.now().seconds() % 60));
    world
}

fn writes(world: &World) -> usize {
    ["TransactWriteItems", "UpdateItem", "PutItem"]
        .iter()
        .map(|write| world.tap.count(Function::Ingest, write))
        .sum()
}

#[tokio::test]
async fn a_flood_of_leaves_from_a_stranger_makes_bounded_writes_and_none_can_end_a_later_membership() {
    let world = limited(5, 600).await;
    let (stranger, before) = (world.peer("stranger"), world.stack.items().await.len());
    let (mut leaves, mut statuses) = (Vec::new(), Vec::new());
    for index in 0..100 {
        world.clock.advance(seconds(u64::from(index == 50)));
        leaves.push(world.sign(&stranger, &PayloadJson::leave()));
        statuses.push(world.send(leaves[index].clone()).await.status);
    }
    assert_eq!(statuses, [&[204; 5][..], &[429; 95]].concat());
    assert_eq!(
        writes(&world),
        5 + 2,
        "one for each leave that was taken, and one for each second of refusals"
    );
    assert_eq!(
        world.stack.items().await.len() - before,
        5 + 3,
        "the guards, two counters and the last refusal"
    );
    world.send(leaves[0].clone()).await.assert_refused(409, "duplicate-id", "accepted before");

    world.join(&stranger).await;
    world.send(leaves[4].clone()).await.assert_refused(409, "duplicate-id", "");
    world.send(leaves[49].clone()).await.assert_refused(409, "duplicate-id", "before the sender joined");
    assert!(world.member(&stranger).await.is_some());
    world.leave(&stranger).await;
    assert!(world.member(&stranger).await.is_none(), "its real leave is taken, though the minute is full");
}

#[tokio::test]
async fn a_strangers_leave_that_is_replayed_does_not_end_the_membership_that_followed_it() {
    let world = World::new().await;
    let bob = world.peer("bob");
    let leave = world.sign(&bob, &PayloadJson::leave());
    world.send(leave.clone()).await.assert_accepted();
    world.join(&bob).await;
    world.send(leave).await.assert_refused(409, "duplicate-id", "accepted before");
    assert!(world.member(&bob).await.is_some());
}

#[tokio::test]
async fn strangers_on_one_host_share_its_rate_and_do_not_hold_back_a_member_there() {
    let world = limited(60, 3).await;
    let on_host = |name: &str| world.peer_at(&format!("https://shared.example.net/{name}"), name);
    let member = on_host("member");
    world.join(&member).await;
    let before = writes(&world);
    for index in 0..10 {
        let answer = world.post(&on_host(&index.to_string()), &PayloadJson::leave()).await;
        if index >= 3 {
            answer.assert_refused(429, "rate-limited", "3 leaves of non-members a minute from one host");
        }
    }
    assert_eq!(writes(&world) - before, 3);
    world.say(&member, "posts have counters of their own").await;
    world.leave(&member).await;
    assert_eq!(world.member_count().await, 0);
}

#[tokio::test]
async fn sixty_joins_and_leaves_at_once_get_no_5xx_and_raise_no_alarm() {
    let world = World::new().await;
    let [alice] = world.members(["alice"]).await;
    let payloads = [PayloadJson::join(), PayloadJson::leave()];
    let answers = join_all(payloads.iter().cycle().take(60).map(|payload| world.post(&alice, payload))).await;
    for pair in answers.chunks(2) {
        assert!(matches!((pair[0].status, pair[1].status), (204 | 429, 204)), "{pair:?}");
    }
    assert_eq!(world.member_count().await, u64::from(world.member(&alice).await.is_some()));
    assert_eq!(world.metrics.total(Metric::InternalErrors), 0);
}

#[tokio::test]
async fn an_envelope_that_keeps_meeting_other_writers_is_asked_to_wait_and_raises_no_alarm() {
    let world = World::new().await;
    let signed = world.sign(&world.peer("alice"), &PayloadJson::join());
    world.tap.inject(
        Function::Ingest,
        "TransactWriteItems",
        AwsFault::Cancelled("TransactionConflict"),
        ALWAYS,
    );
    let answer = world.send(signed.clone()).await;
    answer.assert_refused(429, "rate-limited", "send the same envelope again");
    assert_eq!(
        (&answer.headers["retry-after"], world.metrics.total(Metric::InternalErrors)),
        (&"1".parse::<http::HeaderValue>().unwrap(), 0)
    );
    world.tap.mend();
    world.send(signed).await.assert_accepted();
}

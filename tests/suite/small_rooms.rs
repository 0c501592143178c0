//! What makes small rooms cheap: jobs that share a message and their reads, and a room that ingest remembers.

use std::time::Duration;

use postroom_core::delivery::message::Message;
use postroom_core::delivery::pacing::FIRST_HOST_WINDOW;
use postroom_stack::Function;
use serde_json::json;

use crate::harness::faults::DENIED;
use crate::harness::tap::ALWAYS;
use crate::harness::{Endpoint, Latch, Reply, World, until};

fn reads_of_members(world: &World, function: Function) -> usize {
    let calls = world.tap.calls();
    calls
        .iter()
        .filter(|call| call.function == function && call.body.to_string().contains("members#"))
        .count()
}

#[tokio::test]
async fn events_that_come_together_share_a_message_and_the_reads_before_their_calls() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    for number in 0..6 {
        world.publish("a", number).await;
    }
    assert_eq!(world.tap.count(Function::Ingest, "GetItem"), 2, "the token and the room are read once");
    assert!(world.fan_out().await);
    assert_eq!(world.stack.jobs.depth().await.unwrap().total(), 1);
    world.settle().await;
    assert_eq!(hook.take_data().len(), 6);
    assert_eq!(reads_of_members(&world, Function::Fanout), 1);
    assert!(
        (2..=1 + 6).contains(&reads_of_members(&world, Function::Deliver)),
        "those after the calls may be shared too"
    );

    world.clock.advance(Duration::from_millis(500));
    world.publish("a", 6).await;
    assert_eq!(world.tap.count(Function::Ingest, "GetItem"), 3);
}

#[tokio::test]
async fn the_members_of_different_small_rooms_are_read_together() {
    let world = World::new().await;
    let mut hooks = Vec::new();
    for room in ["a", "b", "c", "d", "e", "f"] {
        world.api("POST /rooms", json!({"room": room})).await.json_of(201);
        hooks.push(world.endpoint_with(room, room, json!({})).await);
        world.publish_to(room, json!({"type": "a", "data": room}).to_string()).await.json_of(202);
    }
    world.settle().await;

    assert_eq!(
        json!(Vec::from_iter(hooks.iter().flat_map(Endpoint::take_data))),
        json!(["a", "b", "c", "d", "e", "f"])
    );
    let reads = reads_of_members(&world, Function::Deliver);
    assert!(reads <= 1 + 6, "one before the calls, and at most one after each: {reads}");
}

#[tokio::test]
async fn a_job_that_cannot_be_done_neither_holds_up_nor_repeats_the_others_in_its_pack() {
    // The job leaves its pack, unless it cannot be queued.
    for (is_queue_down, dead_jobs) in [(false, 1), (true, 2)] {
        let world = World::new().await;
        world.api("POST /rooms", json!({"room": "broken"})).await.json_of(201);
        let (stuck, hook) =
            (world.endpoint_with("broken", "stuck", json!({})).await, world.endpoint("hook").await);
        world.publish_to("broken?type=a", "{}").await.json_of(202);
        world.publish("a", 1).await;
        let room = world.stack.item("rooms", "broken").await;
        world.stack.put_item(json!({"pk": room["pk"], "sk": room["sk"]})).await;
        if is_queue_down {
            world.tap.inject(Function::Deliver, "SendMessageBatch", DENIED, ALWAYS);
        }

        world.drain().await;
        assert_eq!(hook.take_data(), [1]);
        assert_eq!(world.settle_with_dead_letters().await, 1);
        world.stack.put_item(room).await;
        world.run("redrive").await.text();
        world.tap.mend();
        let redriven = world.take_jobs().await;
        assert_eq!(redriven.len(), dead_jobs);
        for job in redriven {
            assert!(world.handle(&job).await);
        }
        assert_eq!([stuck.take_requests().len(), hook.take_requests().len()], [1, 0]);
    }
}

#[tokio::test]
async fn a_host_gets_more_calls_at_once_while_it_answers_well_and_fewer_when_it_is_overloaded() {
    let world = World::new().await;
    let mut hook = world.endpoint("hook").await;
    for _ in 1..4 * FIRST_HOST_WINDOW {
        hook = world.endpoint("hook").await;
    }
    for (answer, at_once) in
        [(200, FIRST_HOST_WINDOW), (503, 4 * FIRST_HOST_WINDOW), (200, FIRST_HOST_WINDOW)]
    {
        let (latch, arrived) = (Latch::default(), std::cell::Cell::new(0));
        hook.take_requests();
        hook.answer_always(Reply::from(answer).after(&latch));
        world.publish("a", 1).await;
        let count = async || {
            arrived.set(arrived.get() + hook.take_requests().len());
            arrived.get()
        };
        let watch = async {
            until("the first calls", async || count().await >= at_once).await;
            // A call of our own takes as long to come back as any more of those would need to arrive.
            world.api_get("/rooms/feedback").await;
            assert_eq!(count().await, at_once);
            latch.open();
        };
        tokio::join!(world.drain(), watch);
    }
}

#[tokio::test]
async fn a_success_clears_a_failure_of_the_same_batch_without_waiting_for_the_jobs_other_calls() {
    let world = World::new().await;
    let (hook, neighbour) = (world.endpoint("hook").await, world.endpoint("neighbour").await);
    let (success, end) = (Latch::default(), Latch::default());
    hook.answer_next([404.into(), Reply::from(200).after(&success)]);
    neighbour.answer_always(Reply::from(200).after(&end));
    world.publish("a", 1).await;
    world.publish("a", 2).await;
    let watch = async {
        until("the failure", async || world.standing(&hook).await == "failing 1").await;
        // Its write may have been read here before deliver has had the answer.
        world.api_get("/rooms/feedback").await;
        success.open();
        until("the reset", async || world.standing(&hook).await == "active 0").await;
        end.open();
    };
    tokio::join!(world.drain(), watch);
}

#[tokio::test]
async fn a_burst_of_401s_in_many_small_rooms_removes_nobody() {
    let (world, latch, mut members) = (World::new().await, Latch::default(), Vec::new());
    for room in ["a", "b", "c", "d"] {
        let member = world.peer(&format!("member-{room}"));
        world.api("POST /rooms", json!({"room": room})).await.json_of(201);
        let fields = json!({"kind": "posta", "url": member.url});
        world.api(&format!("POST /rooms/{room}/members"), fields).await.json_of(201);
        member.answer_next(vec![Reply::code(401, "unknown-key").after(&latch); 3]);
        for text in ["1", "2", "3"] {
            world
                .publish_to(room, json!({"type": "posta.text", "data": {"text": text}}).to_string())
                .await
                .json_of(202);
        }
        members.push((room, member));
    }
    let watch = async {
        for (_, member) in &members {
            member.await_arrivals(3).await;
        }
        latch.open();
    };
    tokio::join!(world.drain(), watch);
    world.settle().await;
    for (room, member) in &members {
        assert_eq!(world.api_get(&format!("/rooms/{room}")).await["members"], 1, "{room}");
        assert_eq!(member.arrivals().len(), 6, "{room}");
    }
}

#[test]
fn a_stored_pack_is_still_read() {
    assert_eq!(Message::decode(include_str!("../fixtures/v2/pack.json")).unwrap().jobs().len(), 2);
}

//! What makes small rooms cheap: jobs that share a message and their reads, and a room that ingest remembers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use postroom_core::delivery::job::Lane;
use postroom_core::delivery::message::Message;
use postroom_core::health::SLOW_CALL;
use postroom_core::limits::CALLS_PER_HOST;
use postroom_outbound::CALLS_PER_PROVEN_HOST;
use postroom_stack::Function;
use serde_json::json;

use crate::harness::faults::DENIED;
use crate::harness::tap::ALWAYS;
use crate::harness::{Latch, Reply, World, until, url};

fn reads_of_members(world: &World, function: Function) -> usize {
    let calls = world.tap.calls();
    calls
        .iter()
        .filter(|call| {
            call.function == function
                && call.operation == "Query"
                && call.body.to_string().contains("members#")
        })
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
    assert_eq!(world.stack.queues.lane(Lane::Prompt).depth().await.unwrap().total(), 1);
    world.settle().await;
    assert_eq!(hook.take_data().len(), 6);
    assert_eq!(
        [Function::Fanout, Function::Deliver].map(|function| reads_of_members(&world, function)),
        [1, 1 + 6]
    );

    world.clock.advance(Duration::from_millis(500));
    world.publish("a", 6).await;
    assert_eq!(world.tap.count(Function::Ingest, "GetItem"), 3);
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
        for (_, job) in redriven {
            assert!(world.handle(&job).await);
        }
        assert_eq!([stuck.take_requests().len(), hook.take_requests().len()], [1, 0]);
    }
}

#[tokio::test]
async fn a_host_gets_twice_the_calls_at_once_only_while_it_answers_well() {
    let world = World::new().await;
    let mut hook = world.endpoint("hook").await;
    for _ in 1..2 * CALLS_PER_PROVEN_HOST {
        hook = world.endpoint("hook").await;
    }
    for (answer, at_once) in [(200, CALLS_PER_HOST), (404, CALLS_PER_PROVEN_HOST), (200, CALLS_PER_HOST)] {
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
async fn a_member_that_hangs_on_a_burst_leaves_room_for_the_others_on_its_host() {
    let (world, latch) = (World::new().await, Latch::default());
    world.api("POST /rooms", json!({"room": "other"})).await.json_of(201);
    let (stuck, host) = (world.endpoint("shared").await, "https://shared.example.net");
    let healthy = world.endpoint_with("other", "shared", json!({"url": format!("{host}/healthy")})).await;
    let (hanging, hang) = (Arc::new(AtomicUsize::new(0)), Reply::from(200).after(&latch));
    let counter = hanging.clone();
    world.internet.host(
        &url(host),
        Arc::new(move |request| {
            if request.uri().path() == "/healthy" {
                return Reply::from(200).send();
            }
            counter.fetch_add(1, Ordering::Relaxed);
            hang.send()
        }),
    );
    for number in 0..2 * CALLS_PER_HOST {
        world.publish("a", number).await;
    }
    world.publish_to("other?type=a", "{}").await.json_of(202);

    let watch = async {
        until("the hanging calls", async || hanging.load(Ordering::Relaxed) >= CALLS_PER_HOST - 1).await;
        let deliveries = format!("{}/deliveries", healthy.path);
        let is_delivered = async || world.api_get(&deliveries).await["items"][0]["outcome"] == "delivered";
        until("the healthy member's delivery", is_delivered).await;
        world.clock.advance(SLOW_CALL);
        latch.open();
    };
    tokio::join!(world.drain(), watch);
    assert_eq!(world.standing(&stuck).await, "held 0");
    world.publish_to("other?type=a", "{}").await.json_of(202);
    world.drain().await;
    assert_eq!(world.standing(&healthy).await, "active 0");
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
        until("the failure", async || world.standing(&hook).await == "active 1").await;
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

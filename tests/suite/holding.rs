//! Members that are down or paused: their backlogs, their probes and their catching up.

use futures::future::join;
use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::ids::PostId;
use postroom_core::time::{DAY, MINUTE};
use postroom_runtime::metrics::Metric;
use postroom_stack::Function;
use serde_json::{Value, json};

use crate::harness::faults::DENIED;
use crate::harness::tap::Call;
use crate::harness::{Latch, Peer, Reply, World, seconds, until};

async fn run(world: &World, command: &str) -> Value {
    world.cli_json(&command.split(' ').collect::<Vec<_>>()).await
}

async fn bobs_state(world: &World) -> (String, u64) {
    let shown = run(world, "members show feedback bob.example.net").await;
    (shown["state"].as_str().unwrap().to_owned(), shown["waiting"].as_u64().unwrap())
}

/// Posts these texts a second apart, and does the work that is due.
async fn say_each(
    world: &World,
    author: &Peer,
    texts: impl IntoIterator<Item = impl ToString>,
) -> Vec<PostId> {
    let mut posts = Vec::new();
    for text in texts {
        posts.push(world.say(author, &text.to_string()).await);
        world.pass(seconds(1)).await;
    }
    posts
}

/// Bob has been down for some minutes, with four posts in his backlog.
async fn bob_is_down(flags: &str) -> (World, Peer, Peer, Vec<PostId>) {
    let world = World::new().await;
    run(&world, &format!("rooms update feedback {flags}")).await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    bob.answer_always(503);
    let posts = say_each(&world, &alice, 1..=4).await;
    world.pass(6 * MINUTE).await;
    assert_eq!(bobs_state(&world).await, ("held".to_owned(), 4));
    (world, alice, bob, posts)
}

/// The texts that arrive while `happening`.
async fn texts_during(peer: &Peer, happening: impl Future<Output = ()>) -> Vec<String> {
    let before = peer.texts().len();
    happening.await;
    let mut texts = peer.texts().split_off(before);
    texts.sort();
    texts
}

#[tokio::test]
async fn probes_follow_the_schedule_and_retry_after_and_stop_when_the_backlog_is_empty() {
    let (world, alice, bob, posts) = bob_is_down("--hold 1d").await;
    bob.answer_next([Reply::header(503, "retry-after", "3000")]);
    world.pass(2 * 60 * MINUTE).await;
    let probes: Vec<_> = bob.arrivals().into_iter().rev().take(6).rev().map(|arrival| arrival.at).collect();
    assert_eq!(
        probes.windows(2).map(|pair| pair[1].since(pair[0]).as_secs()).collect::<Vec<_>>(),
        [30, 300, 1800, 3000, 1800]
    );

    bob.answer_always(204);
    assert_eq!(texts_during(&bob, world.settle()).await, ["1", "2", "3", "4"]);
    assert_eq!(world.outcomes(&posts[3], &bob).await.last(), Some(&Outcome::Delivered));
    assert!(!world.stack.item("members#feedback", bob.url.as_str()).await.to_string().contains("health"));
    assert_eq!(world.outcomes(&world.broadcast(&alice, "5").await, &bob).await, [Outcome::Delivered]);
}

#[tokio::test]
async fn when_their_hold_has_ended_one_failed_call_gives_up_all_the_posts_that_came_during_the_outage() {
    let (world, alice, bob, mut posts) = bob_is_down("--hold default").await;
    let during = say_each(&world, &alice, 5..=40).await;
    let calls = bob.arrivals().len();
    world.settle().await;
    assert!(bob.arrivals().len() - calls <= 8, "{}", bob.arrivals().len() - calls);
    assert_eq!(world.outcomes(&during[20], &bob).await, [Outcome::Held, Outcome::GaveUp(Reason::StillDown)]);
    posts.extend(during);
    for post in &posts {
        assert_eq!(world.outcomes(post, &bob).await.last().unwrap().label(), "gave-up");
    }
    assert_eq!((world.failures(&bob).await, world.metrics.total(Metric::DeliveriesAbandoned)), (Some(0), 40));

    bob.answer_always(204);
    assert_eq!(texts_during(&bob, async { drop(world.broadcast(&alice, "41").await) }).await, ["41"]);
}

#[tokio::test]
async fn a_member_that_refuses_one_post_and_takes_others_is_not_held() {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    bob.refuse_texts(&["bad"]);
    let bad = world.say(&alice, "bad").await;
    for wait in [1, 10, 60, 600, 3600] {
        world.pass(seconds(wait)).await;
        assert!(!world.member(&bob).await.unwrap().health.is_held());
        assert_eq!(
            world.outcomes(&say_each(&world, &alice, ["good"]).await[0], &bob).await,
            [Outcome::Delivered]
        );
    }
    assert_eq!(world.outcomes(&bad, &bob).await.len(), 5);
}

#[tokio::test]
async fn posts_that_always_fail_do_not_keep_a_member_held() {
    let (world, alice, bob, _) = bob_is_down("--hold 1d").await;
    bob.refuse_texts(&["1", "2", "3", "4", "6"]);
    bob.answer_always(204);
    let posts = say_each(&world, &alice, 5..=6).await;
    world.pass(DAY / 2).await;
    assert_eq!(world.outcomes(&posts[0], &bob).await.last(), Some(&Outcome::Delivered));
    assert_eq!(world.outcomes(&say_each(&world, &alice, [7]).await[0], &bob).await, [Outcome::Delivered]);
}

#[tokio::test]
async fn a_post_from_the_member_brings_a_probe_at_once_but_only_once_a_minute() {
    let (world, _, bob, _) = bob_is_down("--hold 1d").await;
    // By then the schedule's own probes are half an hour apart.
    world.pass(10 * MINUTE).await;
    let calls = bob.arrivals().len();
    for (wait, probes) in [(0, 1), (20, 1), (20, 1), (61, 2)] {
        world.pass(seconds(wait)).await;
        world.join(&bob).await;
        world.drain().await;
        assert_eq!(bob.arrivals().len() - calls, probes);
    }
}

#[tokio::test]
async fn permanent_failures_of_three_different_probes_remove_the_member_and_end_its_backlog() {
    let (world, alice, bob, _) = bob_is_down("--hold 1d").await;
    bob.answer_always(410);
    assert_eq!(texts_during(&bob, world.settle()).await.len(), 3);
    assert_eq!(world.failures(&bob).await, None);

    bob.answer_always(204);
    world.join(&bob).await;
    assert_eq!(texts_during(&bob, async { drop(world.broadcast(&alice, "new").await) }).await, ["new"]);
}

#[tokio::test]
async fn a_post_that_joins_the_backlog_just_before_the_member_is_released_still_reaches_it() {
    let (world, latch) = (World::new().await, Latch::default());
    let [alice, bob] = world.members(["alice", "bob"]).await;
    run(&world, "members pause feedback bob.example.net").await;
    world.broadcast(&alice, "1").await;
    run(&world, "members resume feedback bob.example.net").await;

    let is_release = |call: &Call| {
        call.body["UpdateExpression"].as_str().is_some_and(|update| update.contains("REMOVE #health"))
    };
    world.tap.hold_up(is_release, &latch);
    join(world.drain(), async {
        until("the release", async || world.tap.calls().iter().any(is_release)).await;
        let post = world.say(&alice, "2").await;
        assert!(world.handle(&world.take_job().await).await);
        assert_eq!(world.outcomes(&post, &bob).await, [Outcome::Held]);
        latch.open();
    })
    .await;
    assert_eq!(bob.texts(), ["1", "2"]);
    assert_eq!(bobs_state(&world).await, ("active".to_owned(), 0));
}

#[tokio::test]
async fn a_lost_probe_is_replaced_by_the_next_post() {
    let (world, alice, bob, _) = bob_is_down("--hold 1d").await;
    world.lose_delayed_messages().await;
    bob.answer_always(204);
    assert_eq!(texts_during(&bob, world.pass(60 * MINUTE)).await.len(), 0);
    assert_eq!(
        texts_during(&bob, async { drop(world.broadcast(&alice, "5").await) }).await,
        ["1", "2", "3", "4", "5"]
    );
}

#[tokio::test]
async fn resuming_starts_a_chain_that_was_lost_though_nothing_is_paused() {
    for resume in ["members resume feedback bob.example.net", "rooms resume feedback"] {
        let (world, _, bob, posts) = bob_is_down("--hold 1d").await;
        world.lose_delayed_messages().await;
        bob.answer_always(204);

        run(&world, resume).await;
        assert_eq!(texts_during(&bob, world.drain()).await.len(), posts.len(), "{resume}");
    }
}

#[tokio::test]
async fn a_probe_that_fails_to_queue_the_next_one_does_so_when_it_comes_again() {
    let (world, _, bob, _) = bob_is_down("--hold 1d").await;
    world.pass(seconds(1_700)).await;
    world.tap.inject(Function::Deliver, "SendMessageBatch", DENIED, 1);
    world.pass(5 * MINUTE).await;
    assert_eq!(world.metrics.total(Metric::InternalErrors), 1);
    bob.answer_always(204);
    assert_eq!(texts_during(&bob, world.settle()).await, ["1", "2", "3", "4"]);
}

#[tokio::test]
async fn an_unreachable_member_is_removed_only_after_its_time_and_a_last_call_and_can_be_restored() {
    let (world, _, bob, _) = bob_is_down("--hold 3d --remove-unreachable-after 2h").await;
    world.pass(100 * MINUTE).await;
    assert_eq!(world.failures(&bob).await, Some(0));
    world.settle().await;
    let removed = run(&world, "members removed feedback").await;
    assert!(removed[0]["reason"].as_str().unwrap().starts_with("no call had succeeded since"), "{removed}");
    assert_eq!(removed[0]["removed_at"], bob.arrivals().pop().unwrap().at.to_string());

    bob.answer_always(204);
    assert_eq!(run(&world, "members restore feedback bob.example.net --catch-up").await[0]["queued"], 4);
    assert_eq!(texts_during(&bob, world.settle()).await, ["1", "2", "3", "4"]);
}

#[tokio::test]
async fn under_a_grace_removal_takes_at_least_that_long() {
    let world = World::new().await;
    run(&world, "rooms update feedback --grace 1h --hold 1d").await;
    let ([alice, bob], start) = (world.members(["alice", "bob"]).await, world.now());
    bob.answer_always(404);
    say_each(&world, &alice, 1..=5).await;
    assert_eq!(world.failures(&bob).await, Some(1));
    world.settle().await;
    let removal = world.stack.table.removal(&world.room, &bob.key()).await.unwrap().unwrap();
    assert!(removal.removed_at.since(start) >= 60 * MINUTE);
}

#[tokio::test]
async fn a_paused_member_or_room_gets_no_calls_and_catches_up_when_it_is_resumed() {
    for (pause, resume) in [
        ("members pause feedback bob.example.net", "members resume feedback bob.example.net"),
        ("rooms pause feedback", "rooms resume feedback"),
    ] {
        let world = World::new().await;
        let [alice, bob, carol] = world.members(["alice", "bob", "carol"]).await;
        run(&world, pause).await;
        say_each(&world, &alice, 1..=3).await;
        world.pass(2 * DAY).await;
        assert_eq!((bob.arrivals().len(), bobs_state(&world).await), (0, ("paused".to_owned(), 3)));
        assert_eq!(carol.texts().len(), if pause.starts_with("rooms") { 0 } else { 3 });

        run(&world, resume).await;
        assert_eq!(texts_during(&bob, world.drain()).await, ["1", "2", "3"]);
        assert_eq!((carol.texts().len(), bobs_state(&world).await), (3, ("active".to_owned(), 0)));
    }
}

#[tokio::test]
async fn a_post_that_the_room_no_longer_keeps_stops_waiting_and_its_record_says_so() {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    world.change_room(|room| room.keep_seconds = Some(DAY.as_secs())).await;
    run(&world, "members pause feedback bob.example.net").await;
    let post = world.broadcast(&alice, "hello").await;
    world.clock.advance(DAY);
    run(&world, "members resume feedback bob.example.net").await;
    world.settle().await;
    assert_eq!(world.outcomes(&post, &bob).await, [Outcome::Held, Outcome::Skipped(Reason::PostExpired)]);
}

#[tokio::test]
async fn list_and_status_show_who_is_held_or_failing_since_when_and_how_many_posts_wait() {
    let (world, alice, _, _) = bob_is_down("--hold 1d").await;
    let [carol] = world.members(["carol"]).await;
    carol.answer_always(403);
    let since = world.now().to_string();
    say_each(&world, &alice, 5..=6).await;

    let listed = run(&world, "members list feedback").await;
    let summary = |member: &Value| json!([member["state"], member["waiting"], member["why"]]);
    assert_eq!(
        listed.as_array().unwrap().iter().map(summary).collect::<Value>(),
        json!([["active", 0, null], ["held", 6, "answered 503"], ["failing", 0, "answered 403"]])
    );
    assert_eq!(listed[2]["since"], since);
    let status = world.cli(&["status"]).await.text();
    assert!(
        status.contains("feedback: 3 members, 1 failing, 1 held, 0 behind, 0 paused; 6 posts in backlogs."),
        "{status}"
    );
}

#[tokio::test]
async fn a_setting_that_cannot_hold_is_refused_by_name() {
    let world = World::new().await;
    for (flags, cause) in [
        ("--hold 31d", "from 1s to 30d"),
        ("--hold 3d --keep 2d", "longer than the room keeps it"),
        ("--grace soon", "or off"),
    ] {
        for command in ["rooms update feedback", "rooms create news"] {
            world
                .cli(&format!("{command} {flags}").split(' ').collect::<Vec<_>>())
                .await
                .assert_fails_with(cause);
        }
    }
    let room = run(&world, "rooms create news --hold 3d --grace 1h").await;
    assert_eq!((&room["hold_seconds"], &room["grace_seconds"]), (&json!(259_200), &json!(3_600)));
    let room = run(&world, "rooms update news --hold default --grace OFF").await;
    assert_eq!((&room["hold_seconds"], &room["grace_seconds"]), (&Value::Null, &json!(0)));
    assert_eq!(run(&world, "rooms update news --grace default").await["grace_seconds"], Value::Null);
}

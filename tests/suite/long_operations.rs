//! Changing `--keep` and sweeping a banned host: stopped half-way, taken up again, and run side by side.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use postroom_core::ban::BanTarget;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::room::settings::RoomSettings;
use postroom_core::task::{ROOM_CHANGE_DELAY, Task};
use postroom_core::time::DAY;
use postroom_ops::Ops;
use postroom_stack::Function;
use serde_json::json;

use crate::harness::cli::postroom;
use crate::harness::clock::Sleeps;
use crate::harness::faults::THROTTLED;
use crate::harness::{World, patiently, seconds, until, url};

const KEEP: Task = Task::Keep { keep_seconds: None };

/// More than three steps' worth.
const POSTS: usize = 110;

async fn start_keep(world: &World, keep: &str) {
    let settings = RoomSettings { keep: Some(keep.parse().unwrap()), ..RoomSettings::default() };
    world.stack.ops.update_room(&world.room, &settings).await.unwrap();
}

async fn room_with_posts_kept_for_two_days() -> World {
    let world = World::new().await;
    world
        .change_room(|room| (room.keep_seconds, room.limits.sender_rate) = (Some(2 * DAY.as_secs()), 1_000))
        .await;
    let alice = world.peer("alice");
    for _ in 0..POSTS {
        world.say(&alice, "hello").await;
    }
    world
}

/// For how many days each post is set to be kept; `None` is for ever.
async fn days_kept(world: &World) -> Vec<Option<u64>> {
    let number = |attribute: &serde_json::Value| Some(attribute["N"].as_str()?.parse::<u64>().unwrap());
    let items = world.stack.items().await;
    let posts = items.iter().filter(|item| item["pk"]["S"] == "posts#feedback");
    posts
        .map(|post| {
            Some((number(&post["expires_at"])? - number(&post["received_at"])? / 1000) / DAY.as_secs())
        })
        .collect()
}

async fn assert_no_post_goes_sooner_than_the_room_says(world: &World) {
    let says = world.stack.ops.room_details(world.stored_room().await).await.unwrap().keep_seconds;
    let shortest = days_kept(world).await.into_iter().flatten().min();
    assert!(
        shortest.is_none_or(|days| says.is_some_and(|says| days * DAY.as_secs() >= says)),
        "{shortest:?} days, {says:?} s"
    );
}

#[tokio::test]
async fn a_room_never_says_that_it_keeps_posts_for_longer_than_it_does() {
    let world = room_with_posts_kept_for_two_days().await;
    start_keep(&world, "forever").await;
    world.say(&world.peer("bob"), "during the change").await;
    let mut steps = 0;
    while world.stack.ops.step(&world.room, &KEEP).await.unwrap().is_some() {
        assert_no_post_goes_sooner_than_the_room_says(&world).await;
        steps += 1;
    }
    assert_eq!((steps, days_kept(&world).await), (4, vec![None; POSTS + 1]));
    let guards = world.stack.items().await.into_iter().filter(|item| item["sk"]["S"] == "guard");
    assert_eq!(guards.filter(|guard| guard.get("expires_at").is_none()).count(), POSTS + 1);
}

#[tokio::test]
async fn ctrl_c_during_a_change_of_keep_leaves_it_on_record_and_the_same_command_goes_on_from_there() {
    let world = room_with_posts_kept_for_two_days().await;
    let (queries, allowed) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(1)));
    let (counted, limit) = (queries.clone(), allowed.clone());
    // The command then waits to try its second page again, which is when the signal comes.
    let (endpoint, _proxy) = world.dynamodb_proxy(move |operation, _| {
        let is_held_up =
            operation == "Query" && counted.fetch_add(1, Ordering::SeqCst) >= limit.load(Ordering::SeqCst);
        is_held_up.then(|| (400, json!({"__type": "ThrottlingException"})))
    });
    let changed = [("AWS_ENDPOINT_URL_DYNAMODB", endpoint.as_str()), ("POSTROOM_STORE_BACKOFF", "30s")];
    world.stack.dir.write_environment(&world.stack.settings.iter().chain(changed).collect()).unwrap();

    let update = ["rooms", "update", "feedback", "--keep", "forever"];
    let command = postroom(world.stack.dir.path(), &update)
        .args(["--data-dir", "."])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    until("the second page", async || queries.load(Ordering::SeqCst) == 2).await;
    kill(Pid::from_raw(command.id().unwrap().try_into().unwrap()), Signal::SIGINT).unwrap();
    let stopped = patiently("the command to stop", command.wait_with_output()).await.unwrap();
    let advice = "finish it with `postroom rooms update feedback --keep forever`";
    assert!(
        !stopped.status.success() && String::from_utf8_lossy(&stopped.stderr).contains(advice),
        "{stopped:?}"
    );

    allowed.store(usize::MAX, Ordering::SeqCst);
    let shown = world.cli_json(&["rooms", "show", "feedback"]).await;
    assert_eq!(
        (&shown["keep_seconds"], &shown["unfinished"]),
        (&json!(2 * DAY.as_secs()), &json!([{"task": "keep", "keep_seconds": null}]))
    );
    for command in ["status", "doctor"] {
        assert!(world.cli(&[command]).await.stdout.contains(advice), "{command}");
    }

    queries.store(0, Ordering::SeqCst);
    let finished = world.cli_json(&update).await;
    assert_eq!((&finished["keep_seconds"], finished.get("unfinished")), (&json!(null), None));
    assert_eq!((queries.load(Ordering::SeqCst), days_kept(&world).await), (3, vec![None; POSTS]));
}

#[tokio::test]
async fn a_step_of_a_change_that_another_has_replaced_writes_nothing() {
    let world = room_with_posts_kept_for_two_days().await;
    start_keep(&world, "1d").await;
    let stale = world.stored_room().await;
    start_keep(&world, "forever").await;
    world.stack.ops.finish_task(&world.room, &KEEP, &()).await.unwrap();

    let written = world.stack.table.apply_keep(&stale, stale.keep_change.as_ref().unwrap()).await.unwrap();
    assert!(written.is_none());
    assert_eq!(days_kept(&world).await, vec![None; POSTS]);
}

#[tokio::test]
async fn two_updates_at_once_leave_every_post_as_the_room_says() {
    let world = room_with_posts_kept_for_two_days().await;
    let update = async |keep| world.cli(&["rooms", "update", "feedback", "--keep", keep]).await.text();
    join(update("5d"), update("forever")).await;
    let room = world.stored_room().await;
    assert_eq!(room.keep_change, None);
    assert_eq!(
        BTreeSet::from_iter(days_kept(&world).await),
        [room.keep_seconds.map(|seconds| seconds / DAY.as_secs())].into()
    );
}

#[tokio::test]
async fn a_post_that_was_being_stored_all_through_a_change_of_keep_gets_the_new_one() {
    let world = World::new().await;
    world.change_room(|room| room.keep_seconds = Some(DAY.as_secs())).await;
    world.clock.set_sleeps(Sleeps::Last);
    world.tap.inject(Function::Ingest, "TransactWriteItems", THROTTLED, 1);
    let (answer, ()) = join(world.post(&world.peer("alice"), &PayloadJson::text("hello")), async {
        patiently("ingest to wait", world.clock.sleep_began.notified()).await;
        // The operator's own wait takes no time here, so ingest's lasts until the change is done.
        world.clock.set_sleeps(Sleeps::AreSkipped);
        start_keep(&world, "forever").await;
        world.stack.ops.finish_task(&world.room, &KEEP, &()).await.unwrap();
        assert!(world.clock.take_sleeps().contains(&ROOM_CHANGE_DELAY));
        world.clock.advance(seconds(1));
    })
    .await;
    answer.assert_accepted();
    assert_eq!(days_kept(&world).await, [None]);
}

/// Bans a host that has 120 members, and takes one step of the sweep.
async fn half_swept(world: &World) -> (&Ops, Task) {
    let urls: Vec<_> = (0..120).map(|index| url(&format!("https://spam.example.net/{index:03}"))).collect();
    world.stack.table.seed_members(&world.room, &urls).await.unwrap();
    let (ops, host) = (&world.stack.ops, BanTarget::Host("spam.example.net".parse().unwrap()));
    let sweep = ops.ban(&world.stored_room().await, host, None).await.unwrap().sweep.unwrap();
    assert_eq!(ops.step(&world.room, &sweep).await.unwrap().unwrap().members_removed, 50);
    (ops, sweep)
}

#[tokio::test]
async fn a_sweep_that_was_stopped_is_on_record_and_banning_again_goes_on_from_there() {
    let world = World::new().await;
    world.members(["alice", "zoe"]).await;
    let (ops, sweep) = half_swept(&world).await;
    assert!(world.cli(&["status"]).await.text().contains("`postroom ban feedback --host spam.example.net`"));

    let host = BanTarget::Host("spam.example.net".parse().unwrap());
    ops.ban(&world.stored_room().await, host, None).await.unwrap();
    let done = ops.finish_task(&world.room, &sweep, &()).await.unwrap();
    assert_eq!((done.looked_at, done.members_removed, world.member_count().await), (71, 70, 2));
    assert_eq!(world.stored_room().await.unfinished_tasks(), []);
}

#[tokio::test]
async fn a_sweep_removes_nobody_once_its_ban_is_lifted() {
    let world = World::new().await;
    let (ops, sweep) = half_swept(&world).await;
    world.cli(&["unban", "feedback", "--host", "spam.example.net"]).await.text();
    assert_eq!(ops.step(&world.room, &sweep).await.unwrap(), None);

    // Nor does a step that was under way.
    let (member, host) = (url("https://spam.example.net/119"), "spam.example.net".parse().unwrap());
    assert!(!world.stack.table.evict_banned(&world.room, &member, &host).await.unwrap());
    assert_eq!(world.member_count().await, 70);
}

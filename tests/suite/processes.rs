//! The long-running commands, as real processes in real time.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::join;
use nix::sys::signal::Signal;
use postroom_core::ids::PostId;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::url::ParticipantUrl;
use postroom_stack::data_dir::write_atomically;
use postroom_stack::http_server::Listener;
use postroom_stack::participant;
use serde_json::json;
use tempfile::tempdir;

use crate::harness::cli::{Finished, Running, postroom};
use crate::harness::{Answer, Peer, World, until, url};

async fn start_dev(folder: &Path, args: &[&str], settings: &[(&str, &str)]) -> (Running, ParticipantUrl) {
    let mut dev =
        Running::start(postroom(folder, &["dev", "--port", "0"]).args(args).envs(settings.iter().copied()));
    let room = url(dev.line_with("The room is at").await.rsplit(' ').next().unwrap());
    (dev, room)
}

/// A free port below those that the system hands out, so that no other test is given it during a restart.
fn port_to_reuse() -> u16 {
    let first = 20_000 + u16::try_from(std::process::id() % 10_000).unwrap();
    (first..).find(|&port| Listener::bind(port).is_ok()).unwrap()
}

async fn post(world: &World, room: &ParticipantUrl, peer: &Peer, id: &str, payload: &PayloadJson) -> Answer {
    Answer::of(
        participant::send(&world.client, room, peer.me().sign(room, id, payload, world.now())).await.unwrap(),
    )
    .await
}

#[tokio::test]
async fn the_demo_tells_its_story() {
    let story = Finished::of(&mut postroom(tempdir().unwrap().path(), &["demo"])).await.text();
    for line in [
        "Bob answers 503",
        "count is 1",
        "count is 2",
        "Carol is removed",
        "Carol is a member again",
        "Bob is held",
        "Bob has caught up",
    ] {
        assert!(story.contains(line), "{story}");
    }
}

#[tokio::test]
async fn dev_that_is_stopped_or_killed_with_work_pending_delivers_it_after_a_restart() {
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGKILL] {
        let (world, folder) = (World::on_loopback().await, tempdir().unwrap());
        let [(alice, _a), (bob, _b)] = ["alice", "bob"].map(|name| world.peer_on_loopback(name));
        let schedule = ["1s"; 60].join(",");
        let port = port_to_reuse().to_string();
        let start = || {
            Running::start(&mut postroom(
                folder.path(),
                &["dev", "--port", &port, "--retry-schedule", &schedule],
            ))
        };
        let (mut dev, room) = (start(), url(&format!("http://localhost:{port}/feedback")));
        dev.line_with("The room is at").await;
        post(&world, &room, &bob, "join", &PayloadJson::join()).await.assert_accepted();
        bob.answer_always(503);

        // The first is waiting for its retry; the others are wherever the signal finds them.
        let ids = ["1", "2", "3", "4"];
        for id in ids {
            post(&world, &room, &alice, id, &PayloadJson::text(id)).await.assert_accepted();
            if id == "1" {
                dev.line_with("retrying").await;
            }
        }
        assert_eq!(dev.stop(signal).await.success(), signal != Signal::SIGKILL);

        bob.answer_always(204);
        let (refused, _dev, mut seen) = (bob.texts().len(), start(), 0);
        while !ids.iter().all(|id| bob.texts()[refused..].iter().any(|text| text == id)) {
            seen += 1;
            bob.await_arrivals(seen).await;
        }
        for arrival in bob.arrivals() {
            let Some(authored) = arrival.authored else { continue };
            assert_eq!(
                arrival.envelope["id"],
                PostId::derive(&world.room, &alice.url, authored.id()).as_str()
            );
        }
    }
}

#[tokio::test]
async fn a_member_that_is_catching_up_gets_the_rest_after_a_restart() {
    const POSTS: usize = 60;
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let world = World::on_loopback().await;
        let folder = tempdir().unwrap();
        let [(alice, _a), (bob, _b)] = ["alice", "bob"].map(|name| world.peer_on_loopback(name));
        let port = port_to_reuse().to_string();
        let room = url(&format!("http://localhost:{port}/feedback"));
        let start = || Running::start(&mut postroom(folder.path(), &["dev", "--port", &port]));
        let run = async |line: String| {
            Finished::of(postroom(folder.path(), &["--json"]).args(line.split(' '))).await.json()
        };

        let mut dev = start();
        dev.line_with("The room is at").await;
        post(&world, &room, &bob, "join", &PayloadJson::join()).await.assert_accepted();
        run("rooms update feedback --sender-rate 1000 --host-rate 1000".to_owned()).await;
        run(format!("members update feedback {} --rate-limit 20", bob.url)).await;
        run(format!("members pause feedback {}", bob.url)).await;
        for id in (0..POSTS).map(|number| number.to_string()) {
            post(&world, &room, &alice, &id, &PayloadJson::text(&id)).await.assert_accepted();
        }
        let waiting = async || run(format!("members show feedback {}", bob.url)).await["waiting"] == POSTS;
        until("the backlog", waiting).await;

        run(format!("members resume feedback {}", bob.url)).await;
        bob.await_arrivals(5).await;
        dev.stop(signal).await;
        assert!(bob.texts().len() < POSTS);

        let _dev = start();
        while BTreeSet::from_iter(bob.texts()).len() < POSTS {
            bob.await_arrivals(bob.arrivals().len() + 1).await;
        }
    }
}

#[tokio::test]
async fn dev_says_when_a_folders_rooms_have_moved_to_another_url() {
    let folder = tempdir().unwrap();
    for (public_url, first_line) in [
        ("a.example.net", "The room is at https://a.example.net"),
        ("a.example.net", "The room is at https://a.example.net"),
        ("b.example.net", "moved from https://a.example.net"),
    ] {
        let mut dev =
            Running::start(&mut postroom(folder.path(), &["dev", "--port", "0", "--public-url", public_url]));
        assert!(dev.line_with("example.net").await.contains(first_line));
        dev.stop(Signal::SIGKILL).await;
    }
}

#[tokio::test]
async fn a_signal_ends_a_store_wait_at_once_and_the_sender_is_told_to_try_again() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let (world, folder) = (World::on_loopback().await, tempdir().unwrap());
        let throttled = json!({"__type": "ThrottlingException"});
        let has_started = Arc::new(AtomicBool::new(false));
        let is_throttling = has_started.clone();
        let (endpoint, _proxy) = world.dynamodb_proxy(move |operation, _| {
            (operation == "GetItem" && is_throttling.load(Ordering::SeqCst)).then(|| (400, throttled.clone()))
        });
        let settings =
            [("POSTROOM_STORE_BACKOFF", "12s"), ("POSTROOM_TABLE", &world.stack.setting("POSTROOM_TABLE"))];
        let (mut dev, room) = start_dev(folder.path(), &["--dynamodb-endpoint", &endpoint], &settings).await;
        has_started.store(true, Ordering::SeqCst);
        let (answer, ()) =
            join(post(&world, &room, &world.peer("alice"), "1", &PayloadJson::join()), async {
                dev.line_with("store call failed").await;
                dev.signal(signal);
                assert!(dev.line_with("request failed").await.contains("shutting down"));
            })
            .await;
        answer.assert_refused(503, "internal", "again");
    }
}

#[tokio::test]
async fn a_bad_setting_stops_start_up_with_a_message_that_names_it() {
    let cases = [
        ("POSTROOM_STORE_MAX_RETRIES", "-1"),
        ("POSTROOM_STORE_BACKOFF", "soon"),
        ("POSTROOM_STORE_MAX_BACKOFF", "30"),
        ("POSTROOM_RETRY_SCHEDULE", "5s,,1m"),
        ("POSTROOM_LOG", "loud"),
    ];
    for (name, value) in cases {
        let folder = tempdir().unwrap();
        Finished::of(postroom(folder.path(), &["dev", "--port", "0"]).env(name, value))
            .await
            .assert_fails_with(name);
    }
}

#[tokio::test]
async fn dev_names_a_setting_that_it_cannot_honour() {
    let folder = tempdir().unwrap();
    let mut dev = Running::start(
        postroom(folder.path(), &["dev", "--port", "0"]).env("POSTROOM_ALLOW_LOOPBACK", "false"),
    );
    assert!(dev.line_with("").await.starts_with("POSTROOM_ALLOW_LOOPBACK is ignored"));
}

#[tokio::test]
async fn a_damaged_or_foreign_file_in_the_data_folder_is_named_and_left_alone() {
    for file in ["env", "secret", "table.sqlite", "stream.json", "queues/1.json"] {
        let folder = tempdir().unwrap();
        if file != "env" {
            write_atomically(&folder.path().join("secret"), &[b's'; 64]).unwrap();
        }
        write_atomically(&folder.path().join(file), b"mine").unwrap();
        Finished::of(&mut postroom(folder.path(), &["dev", "--port", "0", "--data-dir", "."]))
            .await
            .assert_fails_with(file);
        assert_eq!(std::fs::read(folder.path().join(file)).unwrap(), b"mine");
    }
}

#[tokio::test]
async fn a_truncated_secret_or_table_is_named_and_no_new_table_is_made() {
    let world = World::on_loopback().await;
    let (endpoint, folder) = (world.stack.setting("AWS_ENDPOINT_URL_DYNAMODB"), tempdir().unwrap());
    let (alice, _server) = world.peer_on_loopback("alice");
    for (file, length, engine) in [
        ("secret", 40, &[][..]),
        ("secret", 63, &["--dynamodb-endpoint", &endpoint]),
        ("table.sqlite", 0, &[]),
    ] {
        let (mut dev, room) = start_dev(folder.path(), engine, &[]).await;
        post(&world, &room, &alice, &length.to_string(), &PayloadJson::text("hello")).await.assert_accepted();
        dev.line_with("jobs queued").await;
        dev.stop(Signal::SIGTERM).await;

        let path = folder.path().join(".postroom").join(file);
        let whole = std::fs::read(&path).unwrap();
        std::fs::write(&path, &whole[..length]).unwrap();
        Finished::of(postroom(folder.path(), &["dev", "--port", "0"]).args(engine))
            .await
            .assert_fails_with(&format!("{file} is damaged"));
        std::fs::write(&path, whole).unwrap();
    }
}

#[tokio::test]
async fn dev_deletes_the_stream_records_that_it_has_handled() {
    let (world, folder) = (World::on_loopback().await, tempdir().unwrap());
    let ((mut dev, room), (alice, _server)) =
        (start_dev(folder.path(), &[], &[]).await, world.peer_on_loopback("alice"));
    let sqlite = rusqlite::Connection::open(folder.path().join(".postroom/table.sqlite")).unwrap();
    let records =
        || sqlite.query_row("SELECT COUNT(*) FROM _stream_records", [], |row| row.get::<_, u32>(0)).unwrap();
    for id in ["1", "2", "3"] {
        post(&world, &room, &alice, id, &PayloadJson::text("hello")).await.assert_accepted();
        dev.line_with("jobs queued").await;
        until("only the last record to be left", async || records() == 1).await;
    }
}

#[tokio::test]
async fn a_run_on_another_engine_leaves_the_embedded_tables_pending_work_alone() {
    let (world, folder) = (World::on_loopback().await, tempdir().unwrap());
    let pending = [".postroom/stream.json", ".postroom/queues/1.json"].map(|file| folder.path().join(file));
    pending.iter().for_each(|file| write_atomically(file, b"unread").unwrap());
    let (endpoint, table) =
        (world.stack.setting("AWS_ENDPOINT_URL_DYNAMODB"), world.stack.setting("POSTROOM_TABLE"));
    let (mut dev, room) =
        start_dev(folder.path(), &["--dynamodb-endpoint", &endpoint], &[("POSTROOM_TABLE", &table)]).await;
    let (alice, _server) = world.peer_on_loopback("alice");
    post(&world, &room, &alice, "1", &PayloadJson::text("hello")).await.assert_accepted();
    dev.line_with("jobs queued").await;
    assert_eq!(world.failures(&alice).await, Some(0));
    assert!(pending.iter().all(|file| std::fs::read(file).unwrap() == b"unread"));
}

#[tokio::test]
async fn two_terminals_talk_and_each_keeps_its_identity() {
    let folder = tempfile::Builder::new().prefix("it's a folder").tempdir().unwrap();
    let run = async |args: &[&str]| Finished::of(&mut postroom(folder.path(), args)).await;
    run(&["members", "list", "feedback"]).await.assert_fails_with("no local stack is running");
    let (mut dev, room) = start_dev(folder.path(), &[], &[]).await;
    run(&["dev", "--port", room.authority().rsplit(':').next().unwrap()])
        .await
        .assert_fails_with("already running");

    let mut chat = async |name| {
        let terminal = Running::start(&mut postroom(folder.path(), &["chat", "feedback", "--name", name]));
        dev.line_with("joined=true").await;
        terminal
    };
    let (mut alice, mut bob) = (chat("Alice").await, chat("Bob").await);
    alice.type_line("hello \u{1b}[2J Bob").await;
    assert!(bob.line_with("Alice:").await.ends_with(r"Alice: hello \u{1b}[2J Bob"));
    bob.type_line("hello Alice\r").await;
    assert!(alice.line_with("Bob:").await.ends_with("Bob: hello Alice"));

    run(&["chat", room.as_str(), "--name", "Alice"]).await.assert_fails_with("Is Alice chatting already?");
    bob.type_line("leave").await;
    dev.line_with("sender left").await;
    assert_eq!(run(&["members", "list", "feedback", "--json"]).await.json().as_array().unwrap().len(), 1);
    run(&["doctor"]).await.text();
}

#[tokio::test]
async fn a_public_url_turns_the_loopback_allowance_off() {
    let (world, folder) = (World::on_loopback().await, tempdir().unwrap());
    let (mut dev, room) = start_dev(folder.path(), &["--public-url", "Tunnel.example.net/rooms/"], &[]).await;
    assert_eq!(room.as_str(), "https://tunnel.example.net/rooms/feedback");
    let listening = dev.line_with("Listening on").await;
    let local = url(&format!("http://{}/feedback", listening.split([' ', ',']).nth(2).unwrap()));

    let (alice, _server) = world.peer_on_loopback("alice");
    let signed = alice.me().sign(&room, "1", &PayloadJson::join(), world.now());
    Answer::of(participant::send(&world.client, &local, signed).await.unwrap()).await.assert_refused(
        401,
        "bad-signature",
        "non-https-scheme",
    );
    let chat = ["chat", local.as_str(), "--name", "A", "--public-url", "a.example.net"];
    Finished::of(&mut postroom(folder.path(), &chat)).await.assert_fails_with("must be a public one");
}

#[tokio::test]
async fn the_benchmark_counts_every_delivery_and_prices_it() {
    let folder = tempdir().unwrap();
    let report = Finished::of(&mut postroom(
        folder.path(),
        &["bench", "--members", "60", "--posts", "2", "--tls", "--json"],
    ))
    .await
    .json();
    assert_eq!([&report["deliveries"], &report["missing"]], [120, 0]);
    let count = |name: &str| report["counted"][name].as_f64().unwrap();
    let total = count("dynamodb_read_units") * 0.125
        + count("dynamodb_write_units") * 0.625
        + count("sqs_requests") * 0.5
        + count("lambda_requests") * 0.2;
    assert!((report["request_usd_per_million"].as_f64().unwrap() - total / 120.0).abs() < 1e-9);
    assert!(
        count("dynamodb_write_units") >= 2.0 * (12.0 + 2.0),
        "each post is a transaction of six actions and two records"
    );
    assert!(report["ratio_to_bare_loop"].is_f64());
}

#[tokio::test]
async fn the_benchmark_prices_an_event_in_a_small_room_and_times_a_backlog() {
    let folder = tempdir().unwrap();
    let bench = async |flags: &str| {
        Finished::of(
            postroom(folder.path(), &["bench", "--kind", "webhook", "--json"]).args(flags.split(' ')),
        )
        .await
        .json()
    };
    let report = bench("--rooms 3 --members 1 --posts 4").await;
    assert_eq!([&report["deliveries"], &report["missing"]], [12, 0]);
    assert_eq!(
        report["counted"]["dynamodb_write_units"],
        4.0 * 4.0,
        "an event, its place in the index, its record and its count are one write each"
    );
    let [each_post, each_delivery] = ["request_usd_per_million_posts", "request_usd_per_million"]
        .map(|field| report[field].as_f64().unwrap());
    assert!((each_post - each_delivery - 1.0).abs() < 1e-9, "{report}");
    assert_eq!(bench("--backlog --posts 40").await["posts"], 40);
}

#[tokio::test]
async fn the_benchmark_plays_a_case_to_its_end() {
    let arguments = ["bench", "--case", "first-post", "--kind", "webhook", "--aws-latency", "1ms", "--json"];
    let report = Finished::of(&mut postroom(tempdir().unwrap().path(), &arguments)).await.json();
    assert_eq!([&report["posts"], &report["groups"][0]["deliveries"]], [1, 950]);
}

#[tokio::test]
async fn completions_name_the_commands() {
    let script =
        Finished::of(&mut postroom(tempdir().unwrap().path(), &["completions", "bash"])).await.text();
    assert!(script.contains("redrive") && script.contains("--data-dir"));
}

//! `postroom chat`, against a room whose answers are scripted.

use std::fs::File;
use std::io::{Read, Write};

use nix::pty::{OpenptyResult, Winsize, openpty};
use nix::sys::termios::tcgetattr;
use postroom_core::posta::outgoing::Draft;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::url::ParticipantUrl;
use postroom_stack::participant;
use tempfile::tempdir;
use tokio::sync::watch;

use crate::harness::cli::{Finished, Running, postroom};
use crate::harness::{Peer, Reply, World, patiently, url};

/// Each text, or else the action, that has been posted to the room.
fn posted(room: &Peer) -> Vec<String> {
    let said = |payload: &serde_json::Value| {
        payload["body"].as_str().or(payload["action"].as_str()).unwrap().to_owned()
    };
    room.arrivals().iter().map(|arrival| said(&arrival.envelope["payload"])).collect()
}

#[tokio::test]
async fn piped_lines_wait_out_a_rate_limit_and_one_that_is_not_sent_fails_the_command() {
    let (world, folder) = (World::on_loopback().await, tempdir().unwrap());
    for (input, replies, expected, unsent) in [
        ("one\n/help\n\ntwo", vec![Reply::header(429, "retry-after", "0")], &["one", "one", "two"][..], 0),
        ("one\ntwo\n", vec![403.into()], &["one", "two"], 1),
        ("one\nleave\ntwo\n\nthree\n", vec![], &["one", "leave"], 2),
    ] {
        let (room, _server) = world.peer_on_loopback("room");
        room.answer_next([Reply::from(204)].into_iter().chain(replies));
        let chat = Finished::with_input(
            &mut postroom(folder.path(), &["chat", room.url.as_str(), "--name", "Bob", "--port", "0"]),
            input,
        )
        .await;
        assert_eq!(posted(&room)[1..], *expected);
        match unsent {
            0 => drop(chat.text()),
            _ => chat.assert_fails_with(&format!("{unsent} of the lines were not sent")),
        }
    }
}

#[tokio::test]
async fn at_a_terminal_a_line_is_edited_and_a_text_that_arrives_does_not_break_it() {
    let (world, folder) = (World::on_loopback().await, tempdir().unwrap());
    let [(room, _r), (alice, _a)] = ["room", "alice"].map(|name| world.peer_on_loopback(name));
    let OpenptyResult { master, slave } =
        openpty(&Winsize { ws_row: 24, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    let (mut keyboard, settings, terminal) =
        (File::from(master), tcgetattr(&slave).unwrap(), || slave.try_clone().unwrap());
    let mut command = postroom(folder.path(), &["chat", room.url.as_str(), "--name", "Bob"]);
    let mut chat =
        command.env("TERM", "xterm").stdin(terminal()).stdout(terminal()).stderr(terminal()).spawn().unwrap();

    let ((shown, mut screen), mut display) = (watch::channel(String::new()), keyboard.try_clone().unwrap());
    std::thread::spawn(move || {
        let mut bytes = [0; 4096];
        while let Ok(count @ 1..) = display.read(&mut bytes) {
            shown.send_modify(|shown| shown.push_str(&String::from_utf8_lossy(&bytes[..count])));
        }
    });
    let mut sees = async |earlier: &str, later: &str| {
        let is_there =
            |shown: &String| shown.split_once(earlier).is_some_and(|(_, rest)| rest.contains(later));
        patiently(later, screen.wait_for(is_there)).await.map(drop).unwrap();
    };

    sees("You are in", "> ").await;
    keyboard.write_all(b"helo").unwrap();
    sees("> ", "helo").await;
    let bob = url(room.arrivals()[0].envelope["sender"].as_str().unwrap());
    let text = alice.me().sign(&room.url, "1", &PayloadJson::text("meanwhile"), world.now());
    participant::post(
        &world.client,
        &bob,
        room.me().sign(&bob, "1", &PayloadJson::broadcast(&text.body, text.signature), world.now()),
    )
    .await
    .unwrap();
    sees("alice: meanwhile", "> helo").await;

    keyboard.write_all(b"\x1b[Dl\r").unwrap();
    room.await_arrivals(2).await;
    keyboard.write_all(b"/help\rquick\r").unwrap();
    sees("/help", "Ctrl-D quits").await;
    keyboard.write_all(b"/quit\r").unwrap();
    assert!(patiently("the chat to end", chat.wait()).await.unwrap().success());
    assert_eq!(posted(&room), ["join", "hello", "quick"]);
    assert_eq!(tcgetattr(&slave).unwrap().local_flags, settings.local_flags);
}

#[tokio::test]
async fn chat_says_when_and_why_its_room_had_removed_it() {
    let (world, folder) = (World::on_loopback().await, tempdir().unwrap());
    let (room, _server) = world.peer_on_loopback("room");
    room.answer_next([Reply::header(
        204,
        "postroom-removed",
        "2027-01-04T09:30:00Z; removed by an operator",
    )]);
    let chat =
        Finished::of(&mut postroom(folder.path(), &["chat", room.url.as_str(), "--name", "Bob"])).await;
    assert!(chat.stderr.contains("(2027-01-04T09:30:00Z; removed by an operator)"), "{chat:?}");
}

#[tokio::test]
async fn chat_prints_a_broadcast_only_if_its_room_and_its_author_both_signed_it() {
    let (world, folder) = (World::on_loopback().await, tempdir().unwrap());
    let [(room, _r), (alice, _a), (mallory, _m)] =
        ["room", "alice", "mallory"].map(|name| world.peer_on_loopback(name));
    let mut chat =
        Running::start(&mut postroom(folder.path(), &["chat", room.url.as_str(), "--name", "Bob"]));
    room.await_arrivals(1).await;
    let bob = url(room.arrivals()[0].envelope["sender"].as_str().unwrap());

    let sign = |sender: &Peer, signer: &Peer, to: &ParticipantUrl, id: &str, payload: &PayloadJson| {
        Draft::new(&sender.url, &signer.me().key, id, payload).sign(to, world.now())
    };
    for (text, sender, signer, authors_signer, status) in [
        ("forged room", &room, &mallory, &alice, 401),
        ("another room", &mallory, &mallory, &alice, 403),
        ("forged author", &room, &room, &mallory, 204),
        ("genuine", &room, &room, &alice, 204),
    ] {
        let authored = sign(&alice, authors_signer, &sender.url, text, &PayloadJson::text(text));
        let broadcast =
            sign(sender, signer, &bob, text, &PayloadJson::broadcast(&authored.body, authored.signature));
        assert_eq!(
            participant::send(&world.client, &bob, broadcast).await.unwrap().status(),
            status,
            "{text}"
        );
    }
    assert!(chat.line_with("").await.ends_with("alice: genuine"));
}

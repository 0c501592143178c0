//! The commands for webhook members, tokens and publishing, run as a user runs them.

use std::process::Stdio;
use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use postroom_core::token::Scope;
use postroom_stack::http_server::{Listener, empty};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::harness::cli::{Finished, Running, postroom};
use crate::harness::{Endpoint, World};

const URL: &str = "https://hook.example.net/in?key=1";

#[tokio::test]
async fn a_member_is_added_found_by_id_or_url_changed_and_given_a_new_secret() {
    let world = World::new().await;
    let members =
        async |args: &[&str]| world.cli_json(&[&["members", args[0], "feedback"], &args[1..]].concat()).await;
    let added =
        members(&["add", &format!(" {URL}\n"), "--types", "invoice.*, user.created", "-H", "X-Key: 1"]).await;
    let id = added["id"].as_str().unwrap();
    assert_eq!(
        [&added["url"], &added["kind"], &added["types"], &added["header_count"]],
        [&json!(URL), &json!("webhook"), &json!(["invoice.*", "user.created"]), &json!(1)]
    );
    for name in [id, URL, " hook.example.net/in?key=1"] {
        assert_eq!(members(&["secret", name]).await, json!({"secret": added["secret"]}));
    }
    let changed =
        members(&["update", URL, "--url", "https://moved.example.net/", "--types", "*", "--no-headers"])
            .await;
    assert_eq!(
        [&changed["id"], &changed["types"], &changed["header_count"]],
        [&json!(id), &json!([]), &json!(0)]
    );
    let rotated = members(&["rotate-secret", id, "--overlap", "0"]).await;
    assert!(rotated["secret"] != added["secret"] && rotated == members(&["secret", id]).await);

    let twin = members(&["add", "https://moved.example.net/"]).await;
    let fails =
        async |args: &[&str], cause| world.cli(&[&["members"], args].concat()).await.assert_fails_with(cause);
    fails(&["show", "feedback", "https://moved.example.net/"], twin["id"].as_str().unwrap()).await;
    fails(&["show", "feedback", URL], "no member of feedback has that id or URL").await;
    fails(&["add", "feedback", URL, "--secret", "hush!"], "base64").await;
    fails(&["update", "feedback", id], "--url").await;

    let posta = members(&["add", "--posta", "ada.example.net"]).await;
    assert_eq!(members(&["show", posta["id"].as_str().unwrap()]).await["url"], "https://ada.example.net");
    fails(&["secret", "feedback", "ada.example.net"], "only a webhook member").await;
}

#[tokio::test]
async fn a_test_prints_the_answer_and_fails_if_the_member_did_not_take_it() {
    let (world, listener, seen) =
        (World::on_loopback().await, Listener::bind(0).unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (url, requests) = (format!("{}/in", listener.url().unwrap()), seen.clone());
    let _server = listener.serve(None, move |request| {
        requests.lock().push(request);
        std::future::ready(empty(if requests.lock().len() == 1 { 500 } else { 204 }))
    });
    let added = world.cli_json(&["members", "add", "feedback", &url]).await;
    let failed = world.cli(&["members", "test", "feedback", &url]).await;
    failed.assert_fails_with("did not take the test event");
    assert!(failed.stdout.contains("answered 500"), "{failed:?}");
    assert_eq!(world.cli_json(&["members", "test", "feedback", &url]).await["status"], 204);
    assert!(seen.lock().iter().all(|request| Endpoint::verifies(added["secret"].as_str().unwrap(), request)));
}

#[tokio::test]
async fn a_token_is_printed_once_listed_without_itself_and_revoked() {
    let world = World::new().await;
    let mut created = world
        .cli_json(&[
            "tokens",
            "create",
            "--scope",
            "publish",
            "--room",
            "feedback",
            "--name",
            "shop",
            "--expires",
            "90d",
        ])
        .await;
    let token = created.as_object_mut().unwrap().remove("token").unwrap();
    assert_eq!(world.cli_json(&["tokens", "list"]).await, json!([created]));
    assert_eq!([&created["scope"], &created["room"], &created["name"]], ["publish", "feedback", "shop"]);
    let publish = world.request("POST /feedback?type=a").bearer_auth(token.as_str().unwrap()).body("{}");
    world.answer(publish).await.json_of(202);

    world
        .cli(&["tokens", "create", "--scope", "admin", "--room", "nowhere"])
        .await
        .assert_fails_with("no room named");
    world.cli(&["tokens", "revoke", created["id"].as_str().unwrap()]).await.text();
    world.cli(&["tokens", "revoke", token.as_str().unwrap()]).await.assert_fails_with("there is no token");
    assert_eq!(world.cli_json(&["tokens", "list"]).await, json!([]));
}

/// In an empty folder, with the token and no other setting at all.
async fn publish(room: &str, token: &str, args: &[&str], input: &str) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("input"), input).unwrap();
    let mut command = postroom(folder.path(), &[&["publish", room], args].concat());
    command
        .env_clear()
        .env("POSTROOM_TOKEN", format!(" {token}\n"))
        .stdin(std::fs::File::open(folder.path().join("input")).unwrap());
    Finished::of(&mut command).await
}

#[tokio::test]
async fn publish_needs_only_a_url_and_a_token_and_takes_flags_or_standard_input() {
    let world = World::on_loopback().await;
    let (room, token) = (world.room_url.as_str(), world.token(Scope::Publish, None).await);
    for (args, input, field, expected) in [
        (&["--type", "a", "--data", "[1.50]"][..], "", "body", r#"{"type":"a","data":[1.50]}"#),
        (&["--type", "a"], "-1\n", "body", r#"{"type":"a","data":-1}"#),
        (&["--type", "a"], "", "body", r#"{"type":"a","data":{}}"#),
        (&[], "{ \"type\": \"b\" }\n", "body", "{ \"type\": \"b\" }\n"),
        (&["--text", "- \"hi\""], "", "text", "- \"hi\""),
    ] {
        let id = publish(room, &token, &[args, &["--json"]].concat(), input).await.json()["id"].take();
        assert_eq!(
            world.api_get(&format!("/rooms/feedback/posts/{}", id.as_str().unwrap())).await[field],
            expected
        );
    }
    publish(room, &token, &["--type", "a", "--data", "{id: 7}"], "")
        .await
        .assert_fails_with("the data is not JSON");
    publish(room, &token, &[], "{}").await.assert_fails_with("has no type");
    publish(room, "nonsense", &["--text", "hi"], "").await.assert_fails_with("POSTROOM_TOKEN is invalid");
    publish(&room.replace("feedback", "nowhere"), &token, &["--text", "hi"], "")
        .await
        .assert_fails_with("404 Not Found: there is no room");
    world.cli(&["publish", "feedback", "--text", "with the operator's own access"]).await.text();
    assert_eq!(world.api_list("/rooms/feedback/posts?").await.len(), 6);
}

#[tokio::test]
async fn publish_retries_an_answer_that_was_lost_without_making_a_second_post() {
    let (world, listener, tries) =
        (World::on_loopback().await, Listener::bind(0).unwrap(), Arc::new(Mutex::new(0)));
    let (room, gateway, counted) =
        (format!("{}/feedback", listener.url().unwrap()), world.gateway.clone(), tries.clone());
    let _proxy = listener.serve(None, move |request: Request<Bytes>| {
        *counted.lock() += 1;
        let (answer, is_lost) = (gateway.clone().handle(request), *counted.lock() == 1);
        async move { Some(answer.await).filter(|_| !is_lost).unwrap_or_else(|| empty(504)) }
    });
    publish(&room, world.admin_token().await, &["--type", "a"], "").await.text();
    let tries = *tries.lock();
    assert_eq!((tries, world.api_list("/rooms/feedback/posts?").await.len()), (2, 1));
}

#[tokio::test]
async fn the_curl_line_of_dev_reaches_a_listener_which_answers_as_told_and_removes_itself() {
    let folder = tempfile::tempdir().unwrap();
    let run = async |args: &[&str]| Finished::of(&mut postroom(folder.path(), args)).await;
    let mut dev = Running::start(&mut postroom(folder.path(), &["dev", "--port", "0"]));
    let curl = dev.line_with("Publish to it with: ").await.split_once(": ").unwrap().1.to_owned();
    let mut listeners = [&["--json"][..], &["--status", "404"]].map(|flags| {
        Running::start(&mut postroom(folder.path(), &[&["listen", "feedback"], flags].concat()))
    });
    crate::harness::until("both to be members", async || {
        run(&["rooms", "show", "feedback", "--json"]).await.json()["members"] == 2
    })
    .await;

    let mut shell = Command::new("sh");
    let answer = Finished::of(
        shell.args(["-c", &curl]).env("NO_PROXY", "*").env("no_proxy", "*").stdin(Stdio::null()),
    )
    .await
    .json();
    let line: Value = serde_json::from_str(&listeners[0].line_with("demo.hello").await).unwrap();
    assert_eq!([&line["id"], &line["body"]["type"]], [&answer["id"], &json!("demo.hello")]);
    listeners[1].line_with("verified, answered 404").await;
    dev.line_with("failure counted").await;

    for listener in listeners {
        assert!(listener.stop(Signal::SIGINT).await.success());
    }
    assert_eq!(run(&["members", "list", "feedback", "--json"]).await.json(), json!([]));
    assert!(dev.stop(Signal::SIGTERM).await.success());
    let mut again = Running::start(&mut postroom(folder.path(), &["dev", "--port", "0"]));
    let token =
        |line: &str| line.split_whitespace().find(|word| word.starts_with("postroom_")).unwrap().to_owned();
    assert_eq!(token(&again.line_with("Publish to it with: ").await), token(&curl));
}

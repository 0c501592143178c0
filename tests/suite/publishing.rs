//! A POST with a token: what is stored, what is refused, and what a repeat does.

use std::collections::BTreeSet;

use futures::future::join_all;
use postroom_core::limits::MAX_EVENT_BYTES;
use postroom_core::time::{DAY, MINUTE};
use postroom_core::token::Scope;
use postroom_ops::tokens::NewToken;
use postroom_stack::Function;
use serde_json::{Value, json};

use crate::harness::faults::{AwsFault, SERVER_ERROR};
use crate::harness::tap::ALWAYS;
use crate::harness::{Answer, World, seconds};

const EVENT: &str = r#"{"type":"invoice.paid","data":{"id":7}}"#;

async fn stored_posts(world: &World) -> usize {
    world.api_list("/rooms/feedback/posts?limit=200").await.len()
}

async fn publish_with(world: &World, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
    let request = headers.iter().fold(world.request(&format!("POST /{path}")), |request, (name, value)| {
        request.header(*name, *value)
    });
    world.answer(request.body(body.to_owned())).await
}

fn event_of_size(bytes: usize) -> String {
    format!(r#"{{"type":"big","data":"{}"}}"#, "x".repeat(bytes - 24))
}

#[tokio::test]
async fn an_event_arrives_byte_for_byte_however_it_is_really_sent() {
    let world = World::new().await;
    let (hook, token) = (world.endpoint("hook").await, world.token(Scope::Publish, Some("feedback")).await);
    let odd =
        " {\r\n\t\"data\" : [1.50, 1e400, \"\\ud800 å \u{ffff}\"], \"a\":1, \"a\":2, \"type\":\"a.b\"}\n";
    for (path, authorization, content_type, body) in [
        ("feedback", format!("Bearer {token}"), "application/x-www-form-urlencoded", EVENT),
        ("Feedback/", format!("bearer   {token} "), "application/json; charset=utf-8", odd),
        ("feedback?x=1&type=chat%2Emessage", format!("BEARER\t{token}"), "text/plain", r#"{"text":"hi"}"#),
        ("feedback?type=rows", format!("Bearer {token}"), "application/json", "[1,2]"),
        ("feedback", format!("Bearer {token}"), "application/json", &event_of_size(MAX_EVENT_BYTES)),
    ] {
        let answer = publish_with(
            &world,
            path,
            &[("authorization", &authorization), ("content-type", content_type)],
            body,
        )
        .await;
        let id = answer.json_of(202)["id"].clone();
        assert_eq!(answer.json(), json!({"id": id}));
        world.settle().await;
        let [request] = &hook.take_requests()[..] else { panic!("one call is expected") };
        assert!(
            request.body() == body.as_bytes() && request.headers()["webhook-id"] == id.as_str().unwrap(),
            "{path}"
        );
        assert_eq!(
            world.api_get(&format!("/rooms/feedback/posts/{}", id.as_str().unwrap())).await["body"],
            body
        );
    }
}

#[tokio::test]
async fn a_bad_event_is_refused_with_its_cause_and_nothing_is_stored() {
    let world = World::new().await;
    // It notes that the token was used.
    world.publish_to("feedback", "").await;
    let before = world.stack.items().await;
    assert_eq!(stored_posts(&world).await, 0);

    let deep = format!(r#"{{"type":"a","data":{}{}}}"#, "[".repeat(50_000), "]".repeat(50_000));
    let long_text = json!({"type": "posta.text", "data": {"text": "x".repeat(46_000)}}).to_string();
    for (body, status, cause) in [
        (event_of_size(MAX_EVENT_BYTES + 1).into_bytes(), 413, "the limit is 262144"),
        (deep.into(), 400, "nested more than 64"),
        ("type=invoice.paid".into(), 400, "not JSON (line 1"),
        (format!("{EVENT}{EVENT}").into(), 400, "not JSON"),
        (format!("\u{feff}{EVENT}").into(), 400, "byte order mark"),
        (b"{\"type\":\"a\",\"data\":\"\xe5\"}".to_vec(), 400, "not UTF-8"),
        (Vec::new(), 400, "empty"),
        (r#"{"data":{"type":"nested"}}"#.into(), 400, "has no type"),
        (r#"{"type":"invoice paid"}"#.into(), 400, "type is malformed"),
        (r#"{"type":"posta.text","data":"hi"}"#.into(), 400, "`data.text`"),
        (long_text.into(), 413, "the limit is 46000"),
    ] {
        world.publish_to("feedback", body).await.assert_error(status, cause);
    }
    world.publish_to("feedback?type=a..b", "{}").await.assert_error(400, "type is malformed");
    world.publish_to("nowhere", EVENT).await.assert_error(404, "no room");
    assert_eq!(world.stack.items().await, before);
}

#[tokio::test]
async fn a_missing_or_wrong_token_is_told_apart_from_one_for_another_room() {
    let world = World::new().await;
    world.api("POST /rooms", json!({"room": "acme"})).await.json_of(201);
    let (good, other) =
        (world.token(Scope::Publish, None).await, world.token(Scope::Publish, Some("acme")).await);
    let wrong = format!("Bearer {}{}", &good[..good.len() - 4], "zzzz");
    for (path, authorization, status, cause) in [
        ("feedback", wrong.as_str(), 401, "unknown"),
        ("feedback", &format!("Bearer {}", &good[..40]), 401, "cut short"),
        ("feedback", "Bearer", 401, "Authorization: Bearer"),
        ("feedback", &good, 401, "Authorization: Bearer"),
        ("feedback", &format!("Bearer {other}"), 403, "another room"),
        ("nowhere", &format!("Bearer {other}"), 403, "another room"),
    ] {
        publish_with(&world, path, &[("authorization", authorization)], EVENT)
            .await
            .assert_error(status, cause);
    }
    let forgotten = publish_with(&world, "feedback", &[], EVENT).await;
    forgotten.assert_error(401, "a token is needed");
    assert_eq!(
        (forgotten.headers["www-authenticate"].to_str().unwrap(), stored_posts(&world).await),
        ("Bearer", 0)
    );
}

#[tokio::test]
async fn a_token_stops_working_when_it_expires_or_within_ten_seconds_of_being_revoked() {
    let world = World::new().await;
    let create = async |valid_for| {
        world
            .stack
            .ops
            .create_token(NewToken { scope: Scope::Publish, room: None, name: None, valid_for })
            .await
            .unwrap()
    };
    let (expiring, revoked) = (create(Some(seconds(2))).await, create(None).await);
    let statuses = async || {
        let publish = async |token: &str| {
            publish_with(&world, "feedback", &[("authorization", &format!("Bearer {token}"))], EVENT)
                .await
                .status
        };
        [publish(&expiring.token).await, publish(&revoked.token).await]
    };
    assert_eq!(statuses().await, [202, 202]);
    world.stack.ops.revoke_token(revoked.details.id.clone()).await.unwrap();
    world.clock.advance(seconds(2));
    assert_eq!(statuses().await[0], 401);
    world.clock.advance(seconds(8));
    assert_eq!(statuses().await, [401, 401]);
}

#[tokio::test]
async fn a_repeat_with_the_same_key_makes_no_second_post_and_another_body_or_type_gets_422() {
    let world = World::new().await;
    let (hook, bearer) = (world.endpoint("hook").await, format!("Bearer {}", world.admin_token().await));
    let keyed = async |path: &str, key: &str, body: &str| {
        publish_with(&world, path, &[("authorization", &bearer), ("idempotency-key", key)], body).await
    };
    let first = keyed("feedback?type=a", "k", "{}").await.json_of(202);
    world.clock.advance(DAY);
    for repeat in join_all([0; 5].map(|_| keyed("feedback?type=a", "k", "{}"))).await {
        assert_eq!(repeat.json_of(202), first);
    }
    keyed("feedback?type=a", "k", "{ }").await.assert_error(422, "another body or type");
    keyed("feedback?type=b", "k", "{}").await.assert_error(422, "another body or type");
    keyed("feedback?type=a", &"k".repeat(256), "{}").await.assert_error(400, "Idempotency-Key");
    world.settle().await;
    assert_eq!((stored_posts(&world).await, hook.take_requests().len()), (1, 1));

    let raced = join_all([0; 5].map(|_| keyed("feedback?type=a", "new", "{}"))).await;
    assert_eq!(raced.iter().map(|answer| answer.json_of(202).to_string()).collect::<BTreeSet<_>>().len(), 1);
    assert_ne!(world.publish("a", 1).await, world.publish("a", 1).await);
    assert_eq!(stored_posts(&world).await, 4);
}

#[tokio::test]
async fn a_202_means_stored_once_whatever_the_store_does() {
    let world = World::new().await;
    world.tap.inject(Function::Ingest, "PutItem", AwsFault::AppliedThen500, 1);
    world.publish("a", 1).await;
    world.tap.inject(Function::Ingest, "PutItem", SERVER_ERROR, ALWAYS);
    let refused = world.publish_to("feedback", EVENT).await;
    refused.assert_error(503, "send the request again");
    assert_eq!((refused.headers["retry-after"].to_str().unwrap(), stored_posts(&world).await), ("5", 1));
}

#[tokio::test]
async fn two_hundred_publishers_at_once_all_get_202_and_share_no_item() {
    let world = World::new().await;
    let bearer = format!("Bearer {}", world.admin_token().await);
    let publish = async |index: usize| {
        let key = index.to_string();
        let headers = [("authorization", bearer.as_str()), ("idempotency-key", &key)];
        publish_with(&world, "feedback", &headers[..1 + index % 2], EVENT).await.json_of(202)
    };
    join_all((0..200).map(publish)).await;
    assert_eq!(stored_posts(&world).await, 200);

    // The engines never report a conflict, so look at what the writes touch.
    let key = |action: &Value| {
        let item = action.get("Item").unwrap_or(&action["Key"]);
        format!("{} {}", item["pk"], item["sk"])
    };
    let touched: Vec<String> = world
        .tap
        .calls()
        .iter()
        .filter(|call| call.function == Function::Ingest && call.operation != "GetItem")
        .flat_map(|call| match call.body["TransactItems"].as_array() {
            Some(actions) => {
                actions.iter().flat_map(|action| action.as_object().unwrap().values()).map(key).collect()
            }
            None => vec![key(&call.body)],
        })
        .collect();
    // The posts, the guards of those with a key, and one note that the token was used.
    assert_eq!((touched.len(), touched.iter().collect::<BTreeSet<_>>().len()), (301, 301));
}

#[tokio::test]
async fn each_kind_of_post_goes_to_the_members_and_the_page_that_it_is_for() {
    let world = World::new().await;
    let ([alice, bob], hook) = (world.members(["alice", "bob"]).await, world.endpoint("hook").await);
    world.publish("invoice.paid", "secret figures").await;
    world.settle().await;
    let (said, written_at) = (world.broadcast(&alice, "from Alice").await, world.now());
    world.publish("posta.text", json!({"text": "from the <room>"})).await;
    world.settle().await;

    assert_eq!(bob.texts(), ["from Alice", "from the <room>"]);
    assert_eq!((bob.arrivals().len(), alice.texts().len()), (2, 1));
    assert_eq!(*bob.arrivals()[1].authored.as_ref().unwrap().sender(), world.room_url);
    let [event, alices, rooms] = &hook.take_events()[..] else { panic!("three webhooks are expected") };
    assert_eq!(event["data"], "secret figures");
    let wrapped = &bob.arrivals()[0].envelope["payload"];
    let data = json!({
        "room": "feedback", "sender": alice.url, "sender_name": "alice", "text": "from Alice",
        "envelope": wrapped["envelopeBytes"], "signature": wrapped["signature"],
    });
    assert_eq!(
        *alices,
        json!({"type": "posta.text", "timestamp": written_at.to_string(), "data": data}),
        "{said}"
    );
    assert_eq!(
        [&rooms["data"]["sender"], &rooms["data"]["text"]],
        [world.room_url.as_str(), "from the <room>"]
    );
    let page = world.get("text/html").await.body;
    assert!(
        page.contains("from Alice")
            && page.contains("from the &#60;room&#62;")
            && !page.contains("secret figures"),
        "{page}"
    );
}

#[tokio::test]
async fn a_member_that_publishes_back_to_its_own_room_does_not_go_round_for_ever() {
    let world = World::new().await;
    let headers = json!({"Authorization": format!("Bearer {}", world.admin_token().await)});
    world
        .api("POST /rooms/feedback/members", json!({"url": world.room_url, "headers": headers}))
        .await
        .json_of(201);
    world.publish("echo", 1).await;
    world.pass(10 * MINUTE).await;
    assert_eq!(stored_posts(&world).await, 1 + 8);
}

//! Webhook members: how they are called, what their answers mean, and their secrets.

use postroom_core::limits::MAX_EVENT_BYTES;
use postroom_core::time::{DAY, MINUTE};
use postroom_stack::Function;
use postroom_stack::http_server::respond;
use serde_json::{Value, json};

use crate::harness::observed::logs;
use crate::harness::{Endpoint, Latch, Reply, Route, World, seconds, until, url};

const BROUGHT: &str = "whsec_YnJvdWdodC1hbG9uZy1mcm9tLWVsc2V3aGVyZQ==";

async fn attempts(world: &World, endpoint: &Endpoint) -> Vec<Value> {
    world.api_get(&format!("{}/deliveries", endpoint.path)).await["items"][0]["attempts"]
        .as_array()
        .unwrap()
        .clone()
}

#[tokio::test]
async fn a_member_is_called_at_its_url_as_given_with_its_own_headers_and_the_same_id_each_time() {
    let world = World::new().await;
    let fields = json!({"url": " https://hook.example.net/In/?key=a%2Fb&x= \n", "headers": {"Authorization": " Basic abc ", "X-Tenant": "7"}});
    let hook = world.endpoint_with("feedback", "hook", fields).await;
    hook.answer_next([503]);
    let (post, start) = (world.publish("a", 1).await, world.now());
    world.settle().await;
    let requests = hook.take_requests();
    assert_eq!(requests.len(), 2);
    for (request, at) in requests.iter().zip([start, start + seconds(5)]) {
        let shown = ["authorization", "x-tenant", "content-type", "webhook-id", "webhook-timestamp"]
            .map(|name| request.headers()[name].to_str().unwrap());
        assert_eq!(shown, ["Basic abc", "7", "application/json", post.as_str(), &at.seconds().to_string()]);
        assert!(request.uri() == "/In/?key=a%2Fb&x=" && Endpoint::verifies(&hook.secret, request));
    }
}

#[tokio::test]
async fn one_url_can_be_two_members_with_their_own_filters_and_secrets() {
    let world = World::new().await;
    let invoices = world.endpoint_with("feedback", "hook", json!({"types": ["invoice.*"]})).await;
    let users = world.endpoint_with("feedback", "hook", json!({"types": ["user.created"]})).await;
    let [alice] = world.members(["alice"]).await;
    for event_type in ["invoice.paid", "user.created", "user.deleted"] {
        world.publish(event_type, event_type).await;
        world.settle().await;
    }
    world.broadcast(&alice, "for neither").await;
    let [first, second] = &users.take_requests()[..] else { panic!("two calls are expected") };
    let verified = [first, second]
        .map(|request| [&invoices, &users].map(|member| Endpoint::verifies(&member.secret, request)));
    assert_eq!(verified, [[true, false], [false, true]]);
}

#[tokio::test]
async fn without_a_grace_the_third_404_or_410_in_a_row_removes_a_member_and_a_success_clears_the_count() {
    let world = World::new().await;
    world.api("PATCH /rooms/feedback", json!({"grace_seconds": 0})).await.json_of(200);
    let hook = world.endpoint("hook").await;
    hook.answer_next([404, 410, 299, 410, 404, 404]);
    for expected in ["failing 1", "failing 2", "active 0", "failing 1", "failing 2", "removed 3", "removed 3"]
    {
        world.publish("a", 1).await;
        world.drain().await;
        assert_eq!(world.standing(&hook).await, expected);
    }
    assert_eq!((hook.take_events().len(), world.member_count().await), (6, 0));
    assert_eq!(world.api_list("/rooms/feedback/members?state=removed").await[0]["id"], hook.id);
    assert_eq!(world.api_list("/rooms/feedback/members?").await, [Value::Null; 0]);
}

#[tokio::test]
async fn any_other_answer_is_retried_and_never_counted() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let redirect = Reply::header(307, "location", "https://hook.example.net/elsewhere");
    for reply in [
        redirect,
        400.into(),
        Reply::code(401, "bad-signature"),
        403.into(),
        Reply::code(409, "duplicate-id"),
        Reply::code(421, "wrong-recipient"),
        500.into(),
    ] {
        hook.answer_next([reply]);
        world.publish("a", 1).await;
        world.settle().await;
        let outcomes: Vec<Value> =
            attempts(&world, &hook).await.iter().map(|attempt| attempt["outcome"].clone()).collect();
        assert_eq!(
            (outcomes, world.standing(&hook).await),
            (vec![json!("retrying"), json!("delivered")], "active 0".to_owned())
        );
        assert!(hook.take_requests().iter().all(|request| request.uri() == "/in"));
    }
}

#[tokio::test]
async fn a_name_that_comes_to_lead_to_a_private_address_is_not_called_and_its_posts_wait() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    world.internet.reroute(
        &url("https://hook.example.net"),
        &[Route::Only("10.0.0.1"), Route::Only("169.254.169.254"), Route::Normal],
    );
    let test = world.api(&format!("POST {}/test", hook.path), Value::Null).await.json_of(200);
    assert_eq!(
        (&test["delivered"], &test["reason"]),
        (&json!(false), &json!("the address is not public, so it was not called"))
    );
    world.publish("a", 1).await;
    world.drain().await;
    assert_eq!(hook.take_requests().len(), 0);
    world.settle().await;
    assert_eq!(hook.take_data(), [1]);
}

#[tokio::test]
async fn a_call_may_take_fifteen_seconds_and_a_failed_one_leaves_its_status_its_time_and_a_safe_kilobyte() {
    let (world, latch) = (World::new().await, Latch::default());
    let hook = world.endpoint("hook").await;
    let noisy = Reply::with(|| respond(502, &[], [&b"\x1b[2J\xff<b>"[..], &[b'x'; 5_000]].concat()));
    hook.answer_next([noisy.after(&latch), Reply::never()]);
    world.publish("a", 1).await;
    let wait_in_call = async |time| {
        until("the call", async || !hook.take_requests().is_empty()).await;
        world.clock.advance(seconds(time));
        latch.open();
    };
    tokio::join!(world.drain(), wait_in_call(14));
    tokio::join!(world.settle(), wait_in_call(15));
    let attempts = attempts(&world, &hook).await;
    let [slow, hung] =
        &attempts.iter().filter(|attempt| attempt["outcome"] == "retrying").collect::<Vec<_>>()[..]
    else {
        panic!("{attempts:?}")
    };
    let response = slow["response"].as_str().unwrap();
    assert_eq!((&slow["status"], &slow["duration_ms"], response.len()), (&json!(502), &json!(14_000), 1_024));
    assert!(response.starts_with("\\u{1b}[2J\u{fffd}<b>xxx"), "{response}");
    assert_eq!((&hung["reason"], &hung["duration_ms"]), (&json!("no answer in time"), &json!(15_000)));
}

#[tokio::test]
async fn during_a_rotation_both_secrets_sign_and_after_it_only_the_new_one() {
    let world = World::new().await;
    let hook =
        world.endpoint_with("feedback", "hook", json!({"secret": format!(" {}\n", &BROUGHT[6..])})).await;
    assert_eq!(hook.secret, BROUGHT);
    let rotate = async |fields| {
        world.api(&format!("POST {}/secret/rotate", hook.path), fields).await.json_of(200)["secret"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let signed_by = async |secrets: [&str; 2]| {
        world.publish("a", 1).await;
        world.settle().await;
        let request = hook.take_requests().remove(0);
        secrets.map(|secret| Endpoint::verifies(secret, &request))
    };
    let second = rotate(Value::Null).await;
    assert_eq!(world.api_get(&format!("{}/secret", hook.path)).await, json!({"secret": second}));
    world.clock.advance(DAY - MINUTE);
    assert_eq!(signed_by([BROUGHT, &second]).await, [true, true]);
    world.clock.advance(MINUTE);
    assert_eq!(signed_by([BROUGHT, &second]).await, [false, true]);
    let third = rotate(json!({"overlap_seconds": 0})).await;
    assert_eq!(signed_by([&second, &third]).await, [false, true]);
}

#[tokio::test]
async fn a_rotation_or_a_move_during_the_third_failure_is_not_undone_by_it() {
    for (change, fields, expected) in [
        ("POST {}/secret/rotate", json!({"secret": BROUGHT}), "removed 3"),
        ("PATCH {}", json!({"url": "https://hook.example.net/new"}), "held 0"),
    ] {
        let (world, latch) = (World::new().await, Latch::default());
        let hook = world.endpoint("hook").await;
        hook.answer_next([410.into(), 410.into(), Reply::from(410).after(&latch)]);
        for _ in 0..2 {
            world.publish("a", 1).await;
            world.drain().await;
        }
        hook.take_requests();
        world.publish("a", 1).await;
        let meanwhile = async {
            until("the call", async || !hook.take_requests().is_empty()).await;
            world.api(&change.replace("{}", &hook.path), fields.clone()).await.json_of(200);
            latch.open();
        };
        tokio::join!(world.drain(), meanwhile);
        assert_eq!(world.standing(&hook).await, expected);
        let secret = fields["secret"].as_str().unwrap_or(&hook.secret);
        assert_eq!(world.api_get(&format!("{}/secret", hook.path)).await["secret"], secret);

        world.settle().await;
        assert_eq!(world.standing(&hook).await, expected.replace("held", "active"));
    }
}

#[tokio::test]
async fn a_removed_member_can_be_moved_and_restored_and_then_gets_all_that_it_missed_oldest_first() {
    let world = World::new().await;
    let hook = world.endpoint_with("feedback", "hook", json!({"types": ["wanted"]})).await;
    hook.answer_next([200, 410, 410, 410]);
    for (number, event_type) in
        ["wanted", "wanted", "wanted", "other", "wanted", "wanted"].into_iter().enumerate()
    {
        world.publish(event_type, number).await;
        world.pass(seconds(1)).await;
    }
    hook.take_requests();
    let moved = world
        .api(&format!("PATCH {}", hook.path), json!({"url": "https://hook.example.net/new"}))
        .await
        .json_of(200);
    assert_eq!([&moved["id"], &moved["state"]], [&hook.id, "removed"]);
    let restored =
        world.api(&format!("POST {}/restore", hook.path), json!({"catch_up": true})).await.json_of(202);
    assert_eq!([&restored["url"], &restored["types"][0]], ["https://hook.example.net/new", "wanted"]);
    assert!(world.work_in_background().await);
    world.settle().await;
    let mut missed = hook.take_data();
    missed.sort_by_key(Value::as_u64);
    assert_eq!(missed, [1, 2, 4, 5]);
    world
        .api(&format!("POST {}/restore", hook.path), Value::Null)
        .await
        .assert_error(409, "a member already");
}

#[tokio::test]
async fn a_member_that_is_down_is_held_and_mending_its_headers_brings_all_that_waited_at_once() {
    let world = World::new().await;
    world.api("PATCH /rooms/feedback", json!({"hold_seconds": 86_400})).await.json_of(200);
    let hook = world.endpoint("hook").await;
    hook.answer_always(401);
    let filler = "x".repeat(MAX_EVENT_BYTES - 100);
    for number in 0..8 {
        world.publish("a", json!([number, filler])).await;
        world.pass(seconds(10)).await;
    }
    let held = world.api_get(&hook.path).await;
    assert_eq!([&held["state"], &held["why"]], ["held", "answered 401"]);
    hook.take_requests();
    hook.answer_always(200);
    world
        .api(&format!("PATCH {}", hook.path), json!({"headers": {"Authorization": "mended"}}))
        .await
        .json_of(200);
    world.drain().await;
    let at_once = hook.take_requests();
    assert!(
        json!(at_once.len()) == held["waiting"]
            && at_once.iter().all(|request| request.headers()["authorization"] == "mended")
    );
    world.settle().await;
    assert_eq!(
        (at_once.len() + hook.take_requests().len(), world.standing(&hook).await),
        (8, "active 0".to_owned())
    );
}

#[tokio::test]
async fn a_test_event_goes_to_one_member_shows_its_answer_and_never_counts() {
    let world = World::new().await;
    let (hook, other) = (
        world.endpoint_with("feedback", "hook", json!({"types": ["a"]})).await,
        world.endpoint("other").await,
    );
    hook.answer_next([0; 3].map(|_| Reply::with(|| respond(404, &[], "no such page"))));
    let writes = world.tap.count(Function::Api, "TransactWriteItems");
    for (delivered, status, response) in
        [(false, 404, "no such page"); 3].into_iter().chain([(true, 200, "")])
    {
        let test = world.api(&format!("POST {}/test", hook.path), Value::Null).await.json_of(200);
        assert_eq!(
            [&test["delivered"], &test["status"], &test["response"]],
            [&json!(delivered), &json!(status), &json!(response)]
        );
    }
    world.settle().await;
    assert_eq!(hook.take_data(), vec![json!({"room": "feedback", "member": hook.id}); 4]);
    assert_eq!(
        (other.take_requests().len(), world.tap.count(Function::Api, "TransactWriteItems")),
        (0, writes)
    );
    assert_eq!(world.standing(&hook).await, "active 0");
}

#[tokio::test]
async fn no_token_secret_header_query_or_body_is_in_a_log_a_notice_or_a_page_and_the_table_has_no_key() {
    let world = World::new().await;
    world.api("POST /rooms", json!({"room": "ops"})).await.json_of(201);
    world.api("PATCH /rooms/feedback", json!({"notices": "ops"})).await.json_of(200);
    let operator = world.endpoint_with("ops", "operator", json!({})).await;
    let fields = json!({"url": "https://hook.example.net/hush-path?key=hush-query", "secret": BROUGHT, "headers": {"X-Hush-Name": "hush-value"}});
    let hook = world.endpoint_with("feedback", "hook", fields.clone()).await;
    let rotated = world.api(&format!("POST {}/secret/rotate", hook.path), Value::Null).await.json_of(200);
    let mut misspelt = fields;
    misspelt["typs"] = json!("hush-value");
    world.api("POST /rooms/feedback/members", misspelt).await.assert_error(400, "typs");
    world.publish_to("feedback?type=hush-query!", r#"{"hush-body":"#).await.assert_error(400, "not JSON");
    hook.answer_always(Reply::with(|| respond(500, &[], "echo: hush-body")));
    for status in [None, None, None, None, Some(200), Some(410), None, None] {
        status.into_iter().for_each(|status| hook.answer_always(status));
        world.publish_to("feedback?type=a&hush-query", r#"{"data":"hush-body"}"#).await.json_of(202);
        world.pass(2 * MINUTE).await;
    }
    let notices = operator.take_events();
    assert_eq!(notices.len(), 3, "{notices:?}");

    let public = format!(
        "{}{}{}{}",
        logs(),
        json!(notices),
        world.get("text/html").await.body,
        world.get("*/*").await.body
    );
    let table = json!(world.stack.items().await).to_string();
    assert!(
        public.contains("hook.example.net")
            && public.contains("member removed")
            && !public.to_lowercase().contains("hush")
    );
    for key in [
        &world.admin_token().await[25..],
        &BROUGHT[6..30],
        &rotated["secret"].as_str().unwrap()[6..],
        &operator.secret[6..],
    ] {
        assert!(!public.contains(key) && !table.contains(key), "{key}");
    }
    assert!(table.contains("hush-query") && !table.contains("hush-value") && !table.contains("hush-name"));
}

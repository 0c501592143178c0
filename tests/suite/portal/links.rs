//! What a link opens, and for how long.

use http::header::{COOKIE, LOCATION, SET_COOKIE};
use postroom_core::token::{Scope, TokenSecret};
use serde_json::{Value, json};

use super::{Visit, assert_shows};
use crate::harness::observed::{audit_trail, logs};
use crate::harness::{Answer, World, seconds};

#[tokio::test]
async fn a_link_ends_when_it_expires_or_its_token_is_revoked_and_opens_no_other_room() {
    let world = World::new().await;
    let is_closed = |answer: Answer| answer.status == 403 && answer.body.contains("no longer works");
    let token = world.token(Scope::Admin, Some("feedback")).await;
    let of_token = world
        .answer(world.request("POST /api/v1/rooms/feedback/portal").bearer_auth(&token))
        .await
        .json_of(201);
    assert_eq!(of_token["expires_at"], (world.now() + seconds(3_600)).to_string());
    let of_operator = world.cli_json(&["portal", "feedback", "--expires", "2h"]).await;

    for (link, id) in [
        (&of_token, token.parse::<TokenSecret>().unwrap().id().as_str()),
        (&of_operator, of_operator["token_id"].as_str().unwrap()),
    ] {
        let visit = Visit::of(&world, link).await;
        world.run(&format!("tokens revoke {id}")).await.text();
        assert!(
            is_closed(visit.get("").await)
                && is_closed(visit.post("/new", "url=https://a.example.net").await)
        );
    }

    world.api("POST /rooms", json!({"room": "other"})).await.json_of(201);
    let link = world.api("POST /rooms/feedback/portal", json!({"expires_in_seconds": 60})).await.json_of(201);
    let (url, visit) = (link["url"].as_str().unwrap(), Visit::of(&world, &link).await);
    let expiry = url.split('-').nth(1).unwrap();
    for changed in [
        url.replace("feedback", "other"),
        url.replace("feedback", "nowhere"),
        url.replace(expiry, "9999999999999"),
        url[..url.len() - 1].to_owned(),
    ] {
        assert!(is_closed(world.answer(world.client.get(changed)).await));
    }
    let key = url.split_once("key=").unwrap().1;
    assert_eq!(
        world
            .answer(world.request("GET /api/v1/rooms").bearer_auth(key).header(COOKIE, &visit.cookie))
            .await
            .status,
        401
    );
    assert!(is_closed(
        world
            .answer(world.request(&format!("GET {}", visit.root)).bearer_auth(world.admin_token().await))
            .await
    ));

    world.clock.advance(seconds(59));
    visit.page("").await;
    world.clock.advance(seconds(1));
    assert!(is_closed(visit.get("").await));
    assert!(!logs().contains(key.rsplit('-').next().unwrap()));
    world
        .api("POST /rooms/feedback/portal", json!({"expires_in_seconds": 0}))
        .await
        .assert_error(400, "at least a second");
}

#[tokio::test]
async fn a_link_does_not_open_a_later_room_of_the_same_name() {
    let world = World::new().await;
    let visit = Visit::new(&world).await;
    world.api("DELETE /rooms/feedback", Value::Null).await.json_of(204);
    world.api("POST /rooms", json!({"room": "feedback"})).await.json_of(201);
    assert_eq!(visit.get("").await.status, 403);
}

#[tokio::test]
async fn no_form_works_without_this_visits_check_and_no_page_reaches_a_posta_member() {
    let world = World::new().await;
    let ([alice], hook) = (world.members(["alice"]).await, world.endpoint("hook").await);
    let post = world.broadcast(&world.peer("bob"), "hello").await;
    let other_check = Visit::new(&world).await.check;
    world.clock.advance(seconds(1));
    let mut visit = Visit::new(&world).await;
    // The link's use is noted, and each form has a claim for as long as it is dealt with.
    let before = world.stack.items().await;
    let actions = ["edit", "test", "pause", "resume", "resend", "restore", "secret", "delete"];
    let fields =
        |member: &str| format!("url=https://new.example.net&since=1h&overlap_hours=0&member={member}");

    for path in ["", &format!("/events/{post}")] {
        assert!(!visit.page(path).await.contains("alice"));
    }
    let posta = alice.key().id();
    for path in actions
        .map(|action| format!("/members/{posta}/{action}"))
        .into_iter()
        .chain([format!("/events/{post}")])
    {
        assert_eq!(visit.post(&path, &fields(&posta)).await.status, 404, "{path}");
    }
    assert_eq!(visit.get(&format!("/members/{posta}")).await.status, 404);

    for check in [String::new(), other_check] {
        visit.check = check;
        let paths = actions.map(|action| format!("/members/{}/{action}", hook.id));
        for path in paths.into_iter().chain(["/new".to_owned(), format!("/events/{post}")]) {
            assert_eq!(visit.post(&path, &fields(&hook.id)).await.status, 403, "{path}");
        }
    }
    assert_eq!((world.stack.items().await, hook.take_requests().len()), (before, 1));
}

#[tokio::test]
async fn a_link_can_be_ended_alone_or_with_all_of_its_rooms_and_its_makers_token_goes_on() {
    let world = World::new().await;
    world.api("POST /rooms", json!({"room": "other"})).await.json_of(201);
    let make =
        async |room: &str| world.api(&format!("POST /rooms/{room}/portal"), Value::Null).await.json_of(201);
    let opens = async |link: &Value| {
        world.answer(world.client.get(link["url"].as_str().unwrap())).await.status == 303
    };
    let of_other_room = make("other").await;
    let spared = make("feedback").await;

    for command in ["tokens revoke", "portal feedback --revoke", ""] {
        for link in [make("feedback").await, world.cli_json(&["portal", "feedback"]).await] {
            let id = link["token_id"].as_str().unwrap();
            world
                .api(&format!("DELETE /rooms/other/portal/{id}"), Value::Null)
                .await
                .assert_error(404, "no link");
            assert!(opens(&link).await);
            match command {
                "" => drop(
                    world.api(&format!("DELETE /rooms/feedback/portal/{id}"), Value::Null).await.json_of(204),
                ),
                _ => drop(world.run(&format!("{command} {id}")).await.text()),
            }
            assert!(!opens(&link).await && opens(&spared).await);
        }
    }

    world.api("DELETE /rooms/feedback/portal", Value::Null).await.json_of(204);
    let later = make("feedback").await;
    assert!(!opens(&spared).await && opens(&later).await);
    world.run("portal feedback --revoke-all").await.text();
    assert!(!opens(&later).await && opens(&of_other_room).await);
    let listed = world.cli_json(&["tokens", "list"]).await;
    assert_eq!(listed.as_array().unwrap().iter().filter(|token| token["scope"] == "portal").count(), 1);
}

#[tokio::test]
async fn a_link_adds_endpoints_up_to_its_limit_and_a_new_link_no_more() {
    let world = World::new().await;
    world.members(["alice"]).await;
    let visit = Visit::new(&world).await;
    let add = async |visit: &Visit<'_>| visit.post("/new", "url=https://hook.example.net").await;
    for _ in 0..20 {
        assert_eq!(add(&visit).await.status, 303);
    }
    assert_shows(&add(&Visit::new(&world).await).await.body, &["allows 20 endpoints"]);

    let wider = world.api("POST /rooms/feedback/portal", json!({"max_endpoints": 22})).await.json_of(201);
    let wider = Visit::of(&world, &wider).await;
    futures::future::join_all([(); 5].map(|()| add(&wider))).await;
    assert_eq!(world.member_count().await, 1 + 22);
}

#[tokio::test]
async fn a_read_only_link_changes_nothing_and_shows_no_secret() {
    let world = World::new().await;
    let hook = world.endpoint_with("feedback", "hook", json!({"url": "https://hook.example.net/hush"})).await;
    let post = world.publish("a", 1).await;
    world.settle().await;
    hook.take_requests();

    let link = world.api("POST /rooms/feedback/portal", json!({"read_only": true})).await.json_of(201);
    let mut visit = Visit::without_check(&world, &link).await;
    let key: postroom_core::portal::PortalKey =
        link["url"].as_str().unwrap().split_once("key=").unwrap().1.parse().unwrap();
    visit.check = key.form_check();

    let member = format!("/members/{}", hook.id);
    let event = format!("/events/{post}");
    for path in ["", "/events", &member, &event] {
        let page = visit.page(path).await;
        assert!(
            !page.contains("hush") && !page.contains("<button name") && !page.contains("formaction"),
            "{page}"
        );
    }
    for page in ["secret", "edit", "delete"] {
        assert_eq!(visit.get(&format!("{member}/{page}")).await.status, 403, "{page}");
    }

    let before = world.stack.items().await;
    let actions = ["edit", "test", "pause", "resume", "resend", "missed", "restore", "secret", "delete"];
    for path in
        actions.map(|action| format!("{member}/{action}")).into_iter().chain(["/new".to_owned(), event])
    {
        let refused =
            visit.post(&path, &format!("url=https://new.example.net&since=1h&member={}", hook.id)).await;
        assert!(refused.status == 403 && refused.body.contains("read-only"), "{path}");
    }
    assert_eq!((world.stack.items().await, hook.take_requests().len()), (before, 0));
}

#[tokio::test]
async fn only_allowed_origins_may_frame_it_and_there_it_needs_no_cookie() {
    let world = World::new().await;
    let link = world.api("POST /rooms/feedback/portal", Value::Null).await.json_of(201);
    let enter = async |place: &str| {
        world.answer(world.client.get(link["url"].as_str().unwrap()).header("sec-fetch-dest", place)).await
    };
    let policy = |answer: &Answer| answer.headers["content-security-policy"].to_str().unwrap().to_owned();
    assert!(policy(&enter("iframe").await).contains("frame-ancestors 'none'"));

    let settings = json!({"name": "<Shop>", "back_url": "https://shop.example/a", "frame_origins": ["https://shop.example"]});
    world.api("PATCH /portal-settings", settings).await.json_of(200);
    assert!(enter("document").await.headers.contains_key(SET_COOKIE));

    let framed = enter("iframe").await;
    assert!(!framed.headers.contains_key(SET_COOKIE));
    let page =
        world.answer(world.request(&format!("GET {}", framed.headers[LOCATION].to_str().unwrap()))).await;
    assert!(policy(&page).contains("frame-ancestors https://shop.example"));
    assert!(
        page.status == 200
            && page.body.contains("&#60;Shop&#62;")
            && page.body.contains("https://shop.example/a")
    );

    for wrong in
        [json!({"frame_origins": ["*"]}), json!({"back_url": "javascript:1"}), json!({"colour": "red;}"})]
    {
        assert_eq!(world.api("PATCH /portal-settings", wrong).await.status, 400);
    }
}

#[tokio::test]
async fn the_audit_trail_names_the_link_that_read_a_secret_or_made_a_change() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let link = world.api("POST /rooms/feedback/portal", Value::Null).await.json_of(201);
    let visit = Visit::of(&world, &link).await;
    visit.page(&format!("/members/{}/secret", hook.id)).await;
    visit.change(&format!("/members/{}/pause", hook.id), "").await;

    let trail = audit_trail().split_off(2);
    assert_eq!(trail.len(), 2);
    for (line, end) in trail.iter().zip(["/secret", "/pause"]) {
        assert_eq!([&line["link"], &line["object"]], [&link["token_id"], &json!(hook.id)]);
        assert!(line["operation"].as_str().unwrap().ends_with(end), "{line}");
    }
}

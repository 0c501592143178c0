//! `Idempotency-Key` on the API's POSTs.

use futures::future::join_all;
use postroom_core::time::DAY;
use postroom_core::token::Scope;
use postroom_stack::Function;
use serde_json::{Value, json};

use crate::harness::{Answer, World, seconds};

const MEMBERS: &str = "/rooms/feedback/members";

async fn post_as(world: &World, token: &str, path: &str, body: &Value) -> Answer {
    let request = world.request(&format!("POST /api/v1{path}")).bearer_auth(token);
    world.answer(request.header("Idempotency-Key", "one").body(body.to_string())).await
}

async fn post(world: &World, path: &str, body: &Value) -> Answer {
    post_as(world, world.admin_token().await, path, body).await
}

fn new_member() -> Value {
    json!({"url": "https://hook.example.net/in", "headers": {"X-Key": "hush"}})
}

#[tokio::test]
async fn a_repeat_of_any_post_gets_the_first_answer_and_does_nothing_more() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    hook.answer_next([410; 3]);
    let mut event = None;
    for number in 0..3 {
        event = Some(world.publish("a", number).await);
        world.drain().await;
    }
    let routes = [
        ("/rooms".to_owned(), json!({"room": "acme"})),
        (MEMBERS.to_owned(), new_member()),
        ("/rooms/feedback/portal".to_owned(), json!({})),
        ("/rooms/feedback/bans".to_owned(), json!({"host": "spam.example"})),
        (format!("{}/restore", hook.path), json!({})),
        (format!("{}/secret/rotate", hook.path), json!({})),
        (format!("{}/test", hook.path), json!({})),
        (format!("{}/resend", hook.path), json!({"since": "1h"})),
        ("/rooms/feedback/resend".to_owned(), json!({"since": "1h"})),
        ("/resend".to_owned(), json!({"since": "1h"})),
        ("/event-types".to_owned(), json!({"openapi": "3.1.0", "webhooks": {"a": {"post": {}}}})),
        (format!("/rooms/feedback/posts/{}/replay", event.unwrap()), json!({})),
    ];
    let paths = world.api_get("/openapi.json").await["paths"].take();
    let posts = paths.as_object().unwrap().values().filter_map(|item| item.get("post"));
    assert_eq!(posts.filter(|post| post.to_string().contains("Idempotency-Key")).count(), routes.len() + 1);

    for (path, body) in &routes {
        let first = post(&world, path, body).await;
        assert!(first.status < 300, "{path}: {first:?}");
        hook.take_requests();
        let items = world.stack.items().await;
        let messages = world.tap.count(Function::Api, "SendMessageBatch");
        let second = post(&world, path, body).await;
        assert_eq!((second.status, second.body), (first.status, first.body), "{path}");
        assert_eq!(world.stack.items().await, items, "{path}");
        assert_eq!(world.tap.count(Function::Api, "SendMessageBatch"), messages, "{path}");
        assert!(hook.take_requests().is_empty());
    }
    assert!(!json!(world.stack.items().await).to_string().contains("whsec_"));
}

#[tokio::test]
async fn requests_that_race_with_one_key_make_one_member() {
    let world = World::new().await;
    world.admin_token().await;
    let body = new_member();
    let answers = join_all([(); 5].map(|()| post(&world, MEMBERS, &body))).await;
    let member = post(&world, MEMBERS, &body).await.json_of(201);
    assert!(answers.iter().all(|answer| answer.status == 429 || answer.json_of(201) == member));
    assert_eq!(world.member_count().await, 1);
}

#[tokio::test]
async fn a_try_that_died_before_it_stored_its_answer_is_done_again_and_makes_nothing_twice() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let rotation = format!("{}/secret/rotate", hook.path);
    let first = [post(&world, MEMBERS, &new_member()).await, post(&world, &rotation, &json!({})).await];
    for mut item in world.stack.items().await.into_iter().filter(|item| item.get("answer").is_some()) {
        item.as_object_mut().unwrap().remove("answer");
        item["held_until"] = json!({"N": (world.now() + seconds(30)).millis().to_string()});
        world.stack.put_item(item).await;
    }
    post(&world, MEMBERS, &new_member()).await.assert_error(429, "still running");

    world.clock.advance(seconds(30));
    let second = [post(&world, MEMBERS, &new_member()).await, post(&world, &rotation, &json!({})).await];
    assert_eq!(second.map(|answer| answer.body), first.map(|answer| answer.body));
    assert_eq!(world.member_count().await, 2);
}

#[tokio::test]
async fn a_key_is_for_one_body_for_a_day_and_a_refusal_does_not_use_it_up() {
    let world = World::new().await;
    post(&world, MEMBERS, &json!({"url": "not a URL"})).await.assert_error(400, "HTTPS");
    post(&world, MEMBERS, &new_member()).await.json_of(201);
    let other = json!({"url": "https://other.example.net"});
    post(&world, MEMBERS, &other).await.assert_error(422, "used before");
    world.clock.advance(DAY);
    post(&world, MEMBERS, &other).await.json_of(201);
    assert_eq!(world.member_count().await, 2);
}

#[tokio::test]
async fn a_stored_answer_is_not_given_to_another_rooms_token_or_for_a_later_room() {
    let world = World::new().await;
    let new_room = json!({"room": "other"});
    post(&world, "/rooms", &new_room).await.json_of(201);
    let first = post(&world, MEMBERS, &new_member()).await.json_of(201);
    let others = world.token(Scope::Admin, Some("other")).await;
    post_as(&world, &others, MEMBERS, &new_member()).await.assert_error(403, "another room");
    post_as(&world, &others, "/rooms", &new_room).await.assert_error(403, "one room");

    world.api("DELETE /rooms/feedback", Value::Null).await.json_of(204);
    world.api("POST /rooms", json!({"room": "feedback"})).await.json_of(201);
    assert_ne!(post(&world, MEMBERS, &new_member()).await.json_of(201)["id"], first["id"]);
}

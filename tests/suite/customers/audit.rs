//! Who changed what, and when a token was last used.

use postroom_core::token::{Scope, TokenSecret};
use serde_json::{Value, json};

use crate::harness::observed::audit_trail;
use crate::harness::{World, seconds};

fn id_of(token: &str) -> String {
    token.parse::<TokenSecret>().unwrap().id().to_string()
}

#[tokio::test]
async fn a_change_and_a_reading_of_a_secret_are_logged_and_no_other_reading() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    world.api_get(&hook.path).await;
    world.api_get(&format!("{}/secret", hook.path)).await;
    world.change_member(&hook, json!({"paused": true})).await;

    let token = id_of(world.admin_token().await);
    let line = |method: &str, rest: &str, status: u16| {
        let operation = format!("{method} /api/v1/rooms/{{room}}/members{rest}");
        json!({"token": token, "operation": operation, "room": "feedback", "object": hook.id, "status": status})
    };
    assert_eq!(
        audit_trail(),
        [line("POST", "", 201), line("GET", "/{member}/secret", 200), line("PATCH", "/{member}", 200)]
    );
}

#[tokio::test]
async fn the_list_of_tokens_says_when_each_was_last_used() {
    let world = World::new().await;
    let publisher = world.token(Scope::Publish, None).await;
    let reader = world.token(Scope::Read, None).await;
    let last_use = async |token: &str| {
        let listed = world.cli_json(&["tokens", "list"]).await;
        listed.as_array().unwrap().iter().find(|it| it["id"] == id_of(token)).unwrap()["last_used_at"].clone()
    };

    for (token, line) in [(&publisher, "POST /feedback?type=a"), (&reader, "GET /api/v1/rooms")] {
        assert_eq!(last_use(token).await, Value::Null);
        for _ in 0..2 {
            world.clock.advance(seconds(3_600));
            assert!(world.answer(world.request(line).bearer_auth(token).body("{}")).await.status < 300);
            assert_eq!(last_use(token).await, world.now().to_string());
        }
    }
}

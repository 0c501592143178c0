//! The health of the whole stack, in one call and in one set of states.

use postroom_core::token::Scope;
use serde_json::{Value, json};

use super::column;
use crate::harness::{Endpoint, Reply, World, seconds};

const STATES: [&str; 6] = ["behind", "disabled", "failing", "held", "paused", "removed"];

/// A room for each state, named after it, and one in which all is well.
async fn customers_in_each_state(world: &World) -> Vec<Endpoint> {
    world.customer("well").await;
    let mut hooks = Vec::new();
    for state in STATES {
        hooks.push(world.customer(state).await);
    }
    let [behind, disabled, failing, held, paused, removed] = &hooks[..] else { unreachable!() };

    held.answer_always(503);
    removed.answer_always(410);
    world.change_member(disabled, json!({"disabled": true})).await;
    for hook in [behind, paused] {
        world.change_member(hook, json!({"paused": true})).await;
    }
    for number in 0..4 {
        for room in ["behind", "held", "removed", "well"] {
            world.publish_in(room, "a", number).await;
        }
        world.pass(seconds(30)).await;
    }

    failing.answer_always(503);
    world.publish_in("failing", "a", 0).await;
    world.drain().await;
    world.change_member(behind, json!({"paused": false})).await;
    hooks
}

#[tokio::test]
async fn the_api_the_command_and_the_metrics_agree_on_each_members_state() {
    let world = World::new().await;
    let hooks = customers_in_each_state(&world).await;
    let status = world.api_get("/status").await;
    let metrics = world.api("GET /metrics", Value::Null).await.body;
    let printed = world.run("status").await.stdout;

    assert_eq!(column(status["rooms"].as_array().unwrap(), "room"), STATES);
    for (state, hook) in STATES.into_iter().zip(&hooks) {
        let listed = world.api_list(&format!("/members?state={state}")).await;
        assert_eq!([column(&listed, "id"), column(&listed, "room")], [[hook.id.as_str()], [state]]);
        assert!(listed[0]["since"].is_string(), "{state}");
        assert_eq!(world.api_get(&hook.path).await["state"], state);

        let by_command = world.cli_json(&["members", "list", "--all-rooms", "--state", state]).await;
        assert_eq!(column(by_command.as_array().unwrap(), "id"), [hook.id.as_str()]);
        assert_eq!(status["members"][state], 1);
        assert!(metrics.contains(&format!("postroom_members{{state=\"{state}\"}} 1\n")), "{metrics}");
    }
    assert!(printed.contains(&hooks[5].id) && !printed.contains("All is well"), "{printed}");
}

#[tokio::test]
async fn a_member_leaves_its_list_when_it_is_well_again_or_deleted() {
    let world = World::new().await;
    let hooks = customers_in_each_state(&world).await;
    let [_, disabled, _, _, paused, removed] = &hooks[..] else { unreachable!() };

    hooks.iter().for_each(|hook| hook.answer_always(200));
    world.change_member(paused, json!({"paused": false})).await;
    world.api(&format!("DELETE {}", disabled.path), Value::Null).await.json_of(204);
    world.api(&format!("POST {}/restore", removed.path), Value::Null).await.json_of(200);
    world.settle().await;

    assert_eq!(world.api_get("/status").await["rooms"], json!([]));
    let printed = world.run("status").await.text();
    assert!(hooks.iter().all(|hook| !printed.contains(&hook.id)), "{printed}");
}

#[tokio::test]
async fn the_status_takes_as_many_reads_with_many_healthy_rooms_as_with_few() {
    let world = World::new().await;
    let failing = world.endpoint("failing").await;
    failing.answer_always(503);
    world.publish("a", 1).await;
    world.drain().await;

    let mut reads = Vec::new();
    for rooms in [0..1, 1..40] {
        for room in rooms {
            world.customer(&format!("room-{room}")).await;
        }
        world.api_get("/status").await;

        let before = world.tap.calls().len();
        assert_eq!(world.api_get("/status").await["members"]["failing"], 1);
        reads.push(world.tap.calls().len() - before);
    }
    assert_eq!(reads[0], reads[1]);
}

#[tokio::test]
async fn a_read_token_sees_no_secret() {
    let world = World::new().await;
    let fields = json!({"url": "https://hook.example.net/hush?key=hush", "headers": {"X-Key": "hush"}});
    let hook = world.endpoint_with("feedback", "hook", fields).await;
    hook.answer_always(Reply::code(503, "Cannot POST /hush"));
    let post = world.publish("a", 1).await;
    world.drain().await;

    let token = world.token(Scope::Read, None).await;
    let deliveries = format!("/rooms/feedback/posts/{post}/deliveries");
    for path in ["/status", "/members?state=failing", "/rooms/feedback/members", &hook.path, &deliveries] {
        let answer = world.answer(world.request(&format!("GET /api/v1{path}")).bearer_auth(&token)).await;
        assert!(answer.body.contains("hook.example.net"), "{path}: {answer:?}");
        assert!(!answer.body.contains("hush") && !answer.body.contains("whsec_"), "{path}: {answer:?}");
    }
}

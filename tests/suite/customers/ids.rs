//! The service's own ids for rooms, members and events.

use futures::future::join_all;
use postroom_core::token::Scope;
use serde_json::{Value, json};

use super::column;
use crate::harness::World;

#[tokio::test]
async fn ids_that_differ_in_case_are_two_rooms_and_each_works_wherever_a_name_does() {
    let world = World::new().await;
    let mut hooks = Vec::new();
    for (id, host) in [("Cus_aB", "one"), ("Cus_Ab", "two"), ("Org.42_EU", "three")] {
        let room = world.api(&format!("PUT /rooms/{id}"), json!({})).await.json_of(201);
        assert_eq!(room["external_id"], id);
        assert_eq!(world.cli_json(&["rooms", "show", id]).await, room);
        assert_eq!(world.api_get(&format!("/rooms/{}", room["room"].as_str().unwrap())).await, room);

        hooks.push(world.endpoint_with(id, host, json!({})).await);
        world.publish_in(id, "a", id).await;
    }

    world.settle().await;
    let arrived = Vec::from_iter(hooks.iter().map(|hook| hook.take_data()));
    assert_eq!(arrived, [["Cus_aB"], ["Cus_Ab"], ["Org.42_EU"]]);

    assert_eq!(world.api("GET /rooms/CUS_AB", Value::Null).await.status, 404);
    assert_eq!(world.publish_to("CUS_AB?type=a", "{}").await.status, 404);
}

#[tokio::test]
async fn putting_again_updates_and_requests_that_race_for_an_id_make_one_object() {
    let world = World::new().await;
    let member = json!({"url": "https://hook.example.net", "description": "Billing"});
    for (line, fields) in [("PUT /rooms/Acme.EU", json!({})), ("PUT /rooms/Acme.EU/members/Ep_1", member)] {
        let answers = join_all([(); 4].map(|()| world.api(line, fields.clone()))).await;
        let mut statuses = Vec::from_iter(answers.iter().map(|answer| answer.status));
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 200, 200, 201], "{answers:?}");

        let changed = world.api(line, json!({"metadata": {"plan": "gold"}})).await.json_of(200);
        assert_eq!(changed["metadata"], json!({"plan": "gold"}));
    }

    assert_eq!(world.api_list("/rooms?").await.len(), 2);
    let members = world.api_list("/rooms/Acme.EU/members?").await;
    assert_eq!([column(&members, "external_id"), column(&members, "description")], [["Ep_1"], ["Billing"]]);
    assert_eq!(world.cli_json(&["members", "show", "Acme.EU", "Ep_1"]).await["id"], members[0]["id"]);
    assert_eq!(world.api("GET /rooms/Acme.EU/members/ep_1", Value::Null).await.status, 404);
}

#[tokio::test]
async fn an_id_has_one_owner_until_that_gives_it_up_or_is_deleted() {
    let world = World::new().await;
    let room = |id: &str| json!({"external_id": id});

    for (list, others) in
        [("/rooms", json!({})), ("/rooms/feedback/members", json!({"url": "https://hook.example.net"}))]
    {
        let create = async |id: &str| {
            let mut fields = others.clone();
            fields["external_id"] = id.into();
            world.api(&format!("POST {list}"), fields).await
        };
        create("First.1").await.json_of(201);
        create("Second.2").await.json_of(201);
        assert_eq!(create("First.1").await.status, 409);

        let rename = async |to: &str| world.api(&format!("PATCH {list}/Second.2"), room(to)).await.status;
        assert_eq!([rename("First.1").await, rename("Third.3").await], [409, 200]);
        create("Second.2").await.json_of(201);

        world.api(&format!("DELETE {list}/First.1"), Value::Null).await.json_of(204);
        create("First.1").await.json_of(201);
    }
}

#[tokio::test]
async fn an_id_cannot_take_over_another_rooms_name_nor_tell_a_stranger_what_exists() {
    let world = World::new().await;
    assert_eq!(world.api("POST /rooms", json!({"room": "x", "external_id": "feedback"})).await.status, 409);
    world.api("POST /rooms", json!({"room": "y", "external_id": "acme"})).await.json_of(201);
    assert_eq!(world.api("POST /rooms", json!({"room": "acme"})).await.status, 409);

    let token = world.token(Scope::Admin, Some("feedback")).await;
    for line in ["GET /api/v1/rooms/{}", "PUT /api/v1/rooms/{}", "POST /{}?type=a"] {
        let call = async |id: &str| {
            world.answer(world.request(&line.replace("{}", id)).bearer_auth(&token).body("{}")).await
        };
        assert_eq!(call("acme").await.json_of(403), call("No.Such").await.json_of(403), "{line}");
    }
}

#[tokio::test]
async fn an_event_is_found_by_its_external_id_or_its_key_and_an_id_is_taken_once() {
    let world = World::new().await;
    let request = world.request("POST /feedback?type=a&external_id=Evt_1").header("idempotency-key", "k 1");
    let published = world.answer(request.bearer_auth(world.admin_token().await).body("1")).await.json_of(202);
    world.publish("a", 2).await;

    for (query, found) in [("external_id=Evt_1", 1), ("idempotency_key=k%201", 1), ("external_id=evt_1", 0)] {
        let posts = world.api_list(&format!("/rooms/feedback/posts?{query}")).await;
        assert_eq!(column(&posts, "id"), vec![published["id"].clone(); found], "{query}");
    }
    assert_eq!(world.api_get("/rooms/feedback/posts/Evt_1").await["id"], published["id"]);
    assert_eq!(world.publish_to("feedback?type=a&external_id=Evt_1", "3").await.status, 409);
    assert_eq!(world.api_list("/rooms/feedback/posts?").await.len(), 2);
}

#[tokio::test]
async fn labels_past_their_limits_are_refused_and_store_nothing() {
    let world = World::new().await;
    world.api_get("/rooms").await;
    let before = world.api_list("/rooms?").await;

    for (fields, cause) in [
        (json!({"external_id": "a b"}), "external"),
        (json!({"external_id": "a".repeat(300)}), "external"),
        (json!({"room": "a", "description": "a".repeat(20_000)}), "description"),
        (json!({"room": "a", "metadata": {"key": "a".repeat(20_000)}}), "metadata"),
    ] {
        world.api("POST /rooms", fields).await.assert_error(400, cause);
    }
    assert_eq!(world.api_list("/rooms?").await, before);
}

#[tokio::test]
async fn no_customers_id_leads_to_a_room_that_merely_has_such_a_name() {
    let world = World::new().await;
    world.api("POST /rooms", json!({"room": "acme", "external_id": "Org.42"})).await.json_of(201);
    for id in ["acme", "FEEDBACK"] {
        assert_eq!(world.api(&format!("PUT /rooms/{id}"), json!({})).await.status, 409, "{id}");
    }
    world.api("PUT /rooms/ping", json!({})).await.assert_error(400, "API Gateway");

    world.api("PUT /rooms/Acme", json!({})).await.json_of(201);
    for status in [204, 404] {
        assert_eq!(world.api("DELETE /rooms/Acme", Value::Null).await.status, status);
    }
    assert_eq!(world.api("PATCH /rooms/feedback", json!({"notices": "Acme"})).await.status / 100, 4);
}

#[tokio::test]
async fn a_deleted_events_id_is_free_after_30_days_even_where_events_are_kept_for_ever() {
    let world = World::new().await;
    world.change_room(|room| room.keep_seconds = None).await;
    world.publish_in("feedback?external_id=Evt.1", "a", 1).await;
    world.api("DELETE /rooms/feedback/posts/Evt.1", Value::Null).await.json_of(204);

    let guards =
        Vec::from_iter(world.stack.items().await.into_iter().filter(|item| item["sk"]["S"] == "guard"));
    assert!(!guards.is_empty() && guards.iter().all(|guard| guard.get("expires_at").is_some()), "{guards:?}");
}

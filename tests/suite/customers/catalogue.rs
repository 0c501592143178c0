//! The catalogue of event types.

use serde_json::{Value, json};

use super::column;
use crate::harness::World;

const DOCUMENT: &str = "
openapi: 3.1.0
info: {title: Shop, version: '1'}
webhooks:
  invoice.paid:
    post:
      description: An invoice was paid.
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Invoice'}
            example: {total: 12}
components:
  schemas:
    Invoice:
      type: object
      properties: {total: {type: integer}}
";

async fn import(world: &World, document: impl Into<reqwest::Body>) -> crate::harness::Answer {
    world
        .answer(
            world.request("POST /api/v1/event-types").bearer_auth(world.admin_token().await).body(document),
        )
        .await
}

#[tokio::test]
async fn a_types_example_is_a_test_event_and_an_unlisted_type_is_still_published() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let fields = json!({"description": "Paid.", "schema": {"type": "object"}, "example": {"total": 12}});
    world.api("PUT /event-types/invoice.paid", fields.clone()).await.json_of(201);
    let stored = world.api("PUT /event-types/invoice.paid", fields).await.json_of(200);
    assert_eq!(world.cli_json(&["types", "list"]).await, json!([stored]));

    world.cli(&["types", "set", "tabs", "--schema", "{\r\n\t\"type\": \"object\"}"]).await.text();
    assert_eq!(world.cli_json(&["types", "show", "tabs"]).await["schema"], json!({"type": "object"}));
    world.run("types delete tabs --yes").await.text();

    let test = async |event_type: &str| {
        world.api(&format!("POST {}/test", hook.path), json!({"type": event_type})).await
    };
    test("invoice.paid").await.json_of(200);
    let request = hook.take_requests().remove(0);
    assert_eq!(request.headers()["postroom-type"], "invoice.paid");
    assert_eq!(serde_json::from_slice::<Value>(request.body()).unwrap(), json!({"total": 12}));
    assert_eq!(test("unlisted").await.status, 404);

    world.publish("unlisted", 1).await;
    world.settle().await;
    assert_eq!(hook.take_data(), [1]);

    world.api("DELETE /event-types/invoice.paid", Value::Null).await.json_of(204);
    assert_eq!(world.api_list("/event-types?").await, [(); 0].map(Value::from));
}

#[tokio::test]
async fn an_openapi_document_is_imported_whole_or_not_at_all() {
    let world = World::new().await;
    let bomb = format!("{DOCUMENT}a: &a {}\nb: [{}]", "a".repeat(100_000), "*a,".repeat(5_000));
    import(&world, bomb).await.assert_error(400, "too many values");
    for broken in ["", "{", "[]", &DOCUMENT.replace("schemas/Invoice", "schemas/Missing")] {
        assert_eq!(import(&world, broken.to_owned()).await.status, 400, "{broken}");
    }
    assert_eq!(world.api_list("/event-types?").await.len(), 0);

    assert_eq!(
        import(&world, DOCUMENT).await.json_of(200),
        json!({"added": ["invoice.paid"], "replaced": []})
    );
    let as_windows_saves_it = format!("\u{feff}{}", DOCUMENT.replace('\n', "\r\n"));
    assert_eq!(import(&world, as_windows_saves_it).await.json_of(200)["replaced"], json!(["invoice.paid"]));

    let imported = world.api_get("/event-types/invoice.paid").await;
    assert_eq!(
        [&imported["description"], &imported["example"]],
        [&json!("An invoice was paid."), &json!({"total": 12})]
    );
    assert!(imported["schema"].to_string().contains("integer"), "{imported}");
    assert!(!imported["schema"].to_string().contains("components"), "{imported}");
}

#[tokio::test]
async fn a_backup_has_the_catalogue_the_portals_settings_and_every_label() {
    let world = World::new().await;
    import(&world, DOCUMENT).await.json_of(200);
    let settings =
        world.api("PATCH /portal-settings", json!({"name": "Shop", "colour": "#336699"})).await.json_of(200);
    world
        .api("PUT /rooms/Org.1", json!({"description": "Acme", "metadata": {"plan": "gold"}}))
        .await
        .json_of(201);
    let fields = json!({"external_id": "Ep.1", "channels": ["eu"], "description": "Billing"});
    let hook = world.endpoint_with("Org.1", "hook", fields).await;
    world.change_member(&hook, json!({"disabled": true})).await;
    world.publish_in("Org.1?external_id=Evt.1&channels=eu", "a", 1).await;

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("backup.jsonl");
    world.cli(&["backup", file.to_str().unwrap()]).await.text();
    let other = World::new().await;
    other.cli(&["restore", file.to_str().unwrap()]).await.text();

    let third = World::new().await;
    third.cli(&["restore", file.to_str().unwrap(), "--room", "Org.1"]).await.text();
    assert_eq!(third.api_get("/rooms/Org.1").await["description"], "Acme");

    assert_eq!(other.api_get("/portal-settings").await, settings);
    assert_eq!(other.api_list("/event-types?").await, world.api_list("/event-types?").await);
    for (path, fields) in [
        ("/rooms/Org.1", &["description", "metadata"][..]),
        ("/rooms/Org.1/members/Ep.1", &["id", "description", "channels", "state"]),
        ("/rooms/Org.1/posts/Evt.1", &["id", "channels"]),
    ] {
        let both = [world.api_get(path).await, other.api_get(path).await];
        for field in fields {
            let values = column(&both, field);
            assert_eq!(values[0], values[1], "{path}");
        }
    }
}

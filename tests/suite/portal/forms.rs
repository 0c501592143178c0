//! Adding and changing endpoints.

use postroom_stack::Function;
use serde_json::{Value, json};

use super::{Visit, assert_shows, between};
use crate::harness::faults::DENIED;
use crate::harness::tap::ALWAYS;
use crate::harness::{World, seconds};

#[tokio::test]
async fn an_endpoint_is_added_with_types_that_the_room_has_seen_and_a_mistake_keeps_what_was_typed() {
    let world = World::new().await;
    for event_type in ["invoice.paid", "user.created", "invoice.paid"] {
        world.publish(event_type, 1).await;
    }
    world.settle().await;
    let visit = Visit::new(&world).await;
    assert_shows(&visit.page("").await, &["There are no endpoints yet"]);
    assert_eq!(visit.page("/new").await.matches(r#"name="type""#).count(), 2);

    let good = "url=+https://new.example.net/in+&type=user.created&other_types=order.*&headers=X-Key:+1%0D%0A%0D%0A&secret=";
    for (fields, field, cause) in [
        (good.replace("https", "http"), "url", "must be HTTPS"),
        (format!("{good}%22%3E%3Cb%3E"), "secret", "must be base64"),
        (good.replace("order.*", "order.*,a..b"), "other_types", "Entry 2"),
        (good.replace("X-Key:+1", "X-Key:+1%0AHost:+a"), "headers", "cannot be replaced"),
    ] {
        let refused = visit.post("/new", &fields).await;
        assert_shows(
            &refused.body,
            &["new.example.net/in", r#"value="user.created" checked"#, "order.*", "X-Key: 1"],
        );
        assert!(
            refused.status == 400
                && between(&refused.body, &format!(r#"id="{field}-mistake""#), "</p>").contains(cause),
            "{field}"
        );
        assert!(!refused.body.contains("<b>"));
    }
    assert_eq!(world.member_count().await, 0);

    let added = visit.change("/new", good).await;
    let member = world.api_list("/rooms/feedback/members?").await.remove(0);
    let (id, stored) = (
        member["id"].as_str().unwrap(),
        format!("/rooms/feedback/members/{}", member["id"].as_str().unwrap()),
    );
    assert_eq!([&member["types"], &member["header_count"]], [&json!(["order.*", "user.created"]), &json!(1)]);
    assert_shows(&added, &[world.api_get(&format!("{stored}/secret")).await["secret"].as_str().unwrap()]);

    assert_shows(
        &visit.post(&format!("/members/{id}/edit"), "url=https://moved.example.net").await.body,
        &["give these again, or remove them"],
    );
    for (fields, headers) in
        [("&headers=A:1%0AB:2&remove_header=x-key", 2), ("", 2), ("&remove_header=a&remove_header=b", 0)]
    {
        visit.change(&format!("/members/{id}/edit"), &format!("url=https://moved.example.net{fields}")).await;
        let member = world.api_get(&stored).await;
        assert_eq!(
            [&member["url"], &member["types"], &member["header_count"]],
            [&json!("https://moved.example.net"), &json!([]), &json!(headers)]
        );
    }
    assert_shows(
        &visit.change(&format!("/members/{id}/delete"), "").await,
        &["is deleted", "no endpoints yet"],
    );
}

#[tokio::test]
async fn a_form_that_is_sent_twice_adds_one_endpoint() {
    let world = World::new().await;
    let visit = Visit::new(&world).await;
    for endpoints in [1, 2] {
        let page = visit.page("/new").await;
        let form =
            format!("page={}&url=https://hook.example.net", between(&page, r#"name="page" value=""#, "\""));
        assert_eq!(visit.change("/new", &form).await.len(), visit.change("/new", &form).await.len());
        assert_eq!(world.member_count().await, endpoints);
    }
}

#[tokio::test]
async fn the_form_shows_the_names_of_headers_and_changes_them_one_by_one() {
    let world = World::new().await;
    let headers = json!({"headers": {"Authorization": "Bearer hush", "X-Old": "hush"}});
    let hook = world.endpoint_with("feedback", "hook", headers).await;
    let visit = Visit::new(&world).await;
    let edit = format!("/members/{}/edit", hook.id);
    let form = visit.page(&edit).await;
    assert_shows(&form, &[r#"value="authorization""#, r#"value="x-old""#]);
    assert!(!form.contains("hush"));

    let saved =
        visit.change(&edit, "url=https://hook.example.net/in&headers=X-Tenant:+7&remove_header=x-old").await;
    assert_shows(&saved, &["Headers: authorization, x-tenant"]);
    let moved = visit.post(&edit, "url=https://thief.example.net&headers=X-Tenant:+8").await;
    assert_shows(&moved.body, &["or remove them: authorization."]);
}

#[tokio::test]
async fn the_form_sets_a_rate_limit_and_the_page_says_how_far_behind_an_endpoint_is() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let visit = Visit::new(&world).await;
    let path = format!("/members/{}", hook.id);
    let edit = format!("{path}/edit");
    let fields = |limit: &str| format!("url=https://hook.example.net/in&rate_limit={limit}");

    assert_shows(&visit.change(&edit, &fields("+5+")).await, &["Rate limit: 5 a second"]);
    assert_shows(&visit.page(&edit).await, &[r#"inputmode="numeric" value="5""#]);
    assert_shows(&visit.post(&edit, &fields("fast")).await.body, &["whole number of calls a second"]);

    world.fall_behind(&hook, 2, seconds(90)).await;
    assert_shows(&visit.page(&path).await, &["Behind", "2 events are waiting. The oldest is 1m 30s old."]);

    visit.change(&edit, &fields("")).await;
    assert_eq!(world.api_get(&hook.path).await["rate_limit"], Value::Null);
}

#[tokio::test]
async fn a_double_click_tests_rotates_and_sends_once() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let post = world.publish("a", 1).await;
    world.settle().await;
    hook.take_requests();
    let visit = Visit::new(&world).await;

    let fields = format!("page=1&overlap_hours=24&member={}", hook.id);
    let member = format!("/members/{}", hook.id);
    for (path, calls) in
        [(format!("{member}/test"), 1), (format!("{member}/secret"), 0), (format!("/events/{post}"), 1)]
    {
        let first = visit.submit(&path, &fields).await;
        world.settle().await;
        assert_eq!(visit.submit(&path, &fields).await, first);

        visit.page(&first).await;
        world.settle().await;
        assert_eq!(hook.take_requests().len(), calls, "{path}");
    }
    assert_eq!(world.api_get(&hook.path).await["old_secrets_until"].as_array().unwrap().len(), 1);
    assert_shows(&visit.page(&member).await, &["An old secret signs too, until"]);
}

#[tokio::test]
async fn an_edit_form_that_was_left_open_undoes_no_newer_change_but_outlives_a_second_link() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let visit = Visit::new(&world).await;
    let edit = format!("/members/{}/edit", hook.id);
    let load = async || {
        format!("page=1&url=https://hook.example.net/in&rate_limit=5&{}", visit.version_of(&edit).await)
    };

    let form = load().await;
    world.api(&format!("PATCH {}", hook.path), json!({"types": ["a"]})).await.json_of(200);
    assert_shows(&visit.post(&edit, &form).await.body, &["was changed after you opened this form"]);
    let member = world.api_get(&hook.path).await;
    assert_eq!([&member["types"], &member["rate_limit"]], [&json!(["a"]), &Value::Null]);

    let form = load().await;
    assert_ne!(Visit::new(&world).await.root, visit.root, "each link's cookie has a path of its own");
    assert_shows(&visit.change(&edit, &form).await, &["The changes were saved"]);
}

#[tokio::test]
async fn a_form_that_met_a_failing_store_works_when_it_is_sent_again() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let visit = Visit::new(&world).await;
    let edit = format!("/members/{}/edit", hook.id);
    let form =
        format!("page=1&url=https://hook.example.net/in&other_types=a&{}", visit.version_of(&edit).await);

    world.tap.inject(Function::Api, "UpdateItem", DENIED, ALWAYS);
    let failed = visit.post(&edit, &form).await;
    assert!(failed.status >= 500);
    assert_shows(&failed.body, &["The fault is not yours"]);

    world.tap.mend();
    assert_shows(&visit.change(&edit, &form).await, &["The changes were saved"]);
    assert_eq!(world.api_get(&hook.path).await["types"], json!(["a"]));
}

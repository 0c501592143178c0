//! What the pages say of endpoints and events.

use serde_json::json;

use super::{Visit, assert_lacks, assert_shows, between};
use crate::harness::{Endpoint, Reply, World, seconds};

#[tokio::test]
async fn it_says_why_an_endpoint_is_held_or_removed_and_its_owner_can_mend_both() {
    let world = World::new().await;
    let [down, gone] = [world.endpoint("down").await, world.endpoint("gone").await];
    down.answer_always(Reply::header(302, "location", "/elsewhere"));
    gone.answer_always(Reply::code(410, "<script>"));
    let mut posts = Vec::new();
    for number in 0..4 {
        posts.push(world.publish("invoice.paid", format!("<img src={number}>")).await);
        world.pass(seconds(6)).await;
    }
    let visit = Visit::new(&world).await;
    assert_shows(
        &visit.page("").await,
        &[
            "Held",
            "It answered 302.",
            "Redirects are not followed",
            "events are waiting",
            "Removed",
            "three events in a row",
        ],
    );
    let event = visit.page(&format!("/events/{}", posts[0])).await;
    assert_shows(&event, &["&#60;img src=0&#62;", "<strong>410</strong> after 0 ms", "&#60;script&#62;"]);
    let path = |hook: &Endpoint, action: &str| format!("/members/{}/{action}", hook.id);
    assert_shows(
        &visit.change(&path(&gone, "test"), "").await,
        &["The test event failed", "&#60;script&#62;"],
    );
    assert_shows(&visit.post(&path(&gone, "pause"), "").await.body, &["restore it first"]);

    for hook in [&down, &gone] {
        hook.answer_always(200);
        hook.take_requests();
    }
    visit.change(&path(&down, "resume"), "").await;
    visit.change(&path(&gone, "restore"), "catch_up=on").await;
    assert!(world.work_in_background().await);
    world.settle().await;
    assert_eq!([down.take_data().len(), gone.take_data().len()], [4, 4]);
    assert_eq!(visit.page("").await.matches(">Active<").count(), 2);
    assert_shows(&visit.page(&format!("/events/{}", posts[0])).await, &["<strong>200</strong> after 0 ms"]);
}

#[tokio::test]
async fn events_are_found_by_type_and_time_and_sent_again() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let old = world.publish("invoice.paid", 1).await;
    world.pass(seconds(1_800)).await;
    let [new, other] = [world.publish("invoice.paid", 2).await, world.publish("user.created", 3).await];
    world.settle().await;
    hook.take_requests();
    let visit = Visit::new(&world).await;
    for (query, listed) in [
        ("", [1, 1, 1]),
        ("type=invoice.paid&since=", [1, 1, 0]),
        ("since=10m", [0, 1, 1]),
        ("until=10m", [1, 0, 0]),
    ] {
        let page = visit.page(&format!("/events?{query}")).await;
        assert_eq!([&old, &new, &other].map(|post| page.matches(post.as_str()).count()), listed, "{query}");
    }
    let resend = format!("/members/{}/resend", hook.id);
    for refused in
        [visit.get("/events?since=yesterdayish").await, visit.post(&resend, "since=yesterdayish").await]
    {
        assert_shows(&refused.body, &[r#"value="yesterdayish""#, "Give a time such as"]);
    }

    visit.change(&format!("/events/{old}"), &format!("member={}", hook.id)).await;
    world.settle().await;
    assert_eq!(hook.take_data(), [1]);
    visit.change(&format!("/members/{}/pause", hook.id), "").await;
    assert_shows(&visit.change(&resend, "since=10m").await, &["Paused", "2 events are waiting"]);

    let rotated = visit.change(&format!("/members/{}/secret", hook.id), "overlap_hours=0").await;
    visit.change(&format!("/members/{}/resume", hook.id), "").await;
    world.settle().await;
    let signed_by = |request| {
        [between(&rotated, r#"class="secret">"#, "<"), &hook.secret]
            .map(|secret| Endpoint::verifies(secret, request))
    };
    assert_eq!(Vec::from_iter(hook.take_requests().iter().map(signed_by)), [[true, false]; 2]);
}

#[tokio::test]
async fn a_hidden_text_is_neither_shown_nor_sent_again() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let hidden = world.publish("posta.text", json!({"text": "hush"})).await;
    let shown = world.publish("a", 1).await;
    world.settle().await;
    hook.take_requests();
    world.run(&format!("posts hide feedback {hidden}")).await.text();

    let visit = Visit::new(&world).await;
    for path in ["/events".to_owned(), format!("/members/{}", hook.id)] {
        let page = visit.page(&path).await;
        assert!(page.contains(shown.as_str()) && !page.contains(hidden.as_str()), "{page}");
    }
    assert_eq!(visit.get(&format!("/events/{hidden}")).await.status, 404);
    assert_eq!(visit.post(&format!("/events/{hidden}"), &format!("member={}", hook.id)).await.status, 404);
    visit.change(&format!("/members/{}/resend", hook.id), "since=1h").await;
    world.settle().await;
    assert_eq!(hook.take_data(), [1]);
}

#[tokio::test]
async fn failed_events_are_listed_counted_and_sent_again_with_one_button() {
    let world = World::new().await;
    world
        .api("PATCH /rooms/feedback", json!({"hold_seconds": 3_600, "grace_seconds": 86_400}))
        .await
        .json_of(200);
    let hook = world.endpoint("hook").await;
    let visit = Visit::new(&world).await;
    let member = format!("/members/{}", hook.id);
    let delivered = world.publish("a", 1).await;
    world.settle().await;

    hook.answer_always(500);
    let lost = world.publish("a", 2).await;
    world.drain().await;
    assert_shows(&visit.page("").await, &[">Failing<"]);
    world.settle().await;

    let visit = Visit::new(&world).await;
    assert_shows(&visit.page("").await, &["missed 1 event"]);
    assert_shows(&visit.page("/events").await, &[">Failed<", ">Delivered<"]);
    for (query, outcome) in [
        ("failed=on".to_owned(), ">Failed<"),
        (format!("failed=on&endpoint={}", hook.id), ">Given up<"),
        (format!("id={lost}"), ">Failed<"),
        (format!("id={lost}&endpoint={}", hook.id), ">Given up<"),
    ] {
        let page = visit.page(&format!("/events?{query}")).await;
        assert_shows(&page, &[&format!("/events/{lost}"), outcome]);
        assert_lacks(&page, &[delivered.as_str()]);
    }
    assert_shows(&visit.page(&member).await, &["Send what it missed: 1 event", "1 delivered", "1 failed"]);

    hook.answer_always(200);
    hook.take_requests();
    let after = visit.submit(&format!("{member}/missed"), "").await;
    assert_shows(&visit.page(&after).await, &["It is queued"]);
    world.drain().await;
    assert_eq!(hook.take_data(), [2]);
    assert_lacks(&visit.page(&after).await, &["It is queued", "Send what it missed"]);
}

#[tokio::test]
async fn a_restore_counts_what_was_missed_at_once_and_its_banner_goes_with_the_next_removal() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    let visit = Visit::new(&world).await;
    hook.answer_always(410);
    let publish_four = async || {
        for number in 0..4 {
            world.publish("a", number).await;
            world.pass(seconds(1)).await;
        }
    };
    publish_four().await;

    let after = visit.submit(&format!("/members/{}/restore", hook.id), "").await;
    assert_shows(&visit.page(&after).await, &["is restored", "Send what it missed: 4 events"]);

    publish_four().await;
    let page = visit.page(&after).await;
    assert_shows(&page, &[">Removed<"]);
    assert_lacks(&page, &["is restored"]);
}

#[tokio::test]
async fn times_are_taken_as_the_page_shows_them_and_a_date_is_a_whole_day() {
    let world = World::new().await;
    let post = world.publish("a", 1).await;
    let visit = Visit::new(&world).await;
    let list = visit.page("/events").await;
    let shown = between(between(&list, "<time ", "/time>"), ">", "<").replace(' ', "+");
    assert!(shown.ends_with("UTC"), "{shown}");

    for time in [&shown, &shown[..10]] {
        assert_shows(&visit.page(&format!("/events?since={time}&until={time}")).await, &[post.as_str()]);
    }
}

#[tokio::test]
async fn a_body_is_indented_and_cannot_turn_the_text_around_it() {
    let world = World::new().await;
    let post = world.publish("a", json!({"name": "a\u{202e}b", "total": 1234})).await;
    let page = Visit::new(&world).await.page(&format!("/events/{post}")).await;
    let body = between(&page, "content\">", "</pre>");
    assert!(!body.contains('\u{202e}') && body.contains("\n    "), "{body}");
}

#[tokio::test]
async fn the_catalogue_is_a_page_and_a_long_list_of_types_says_that_it_is_cut() {
    let world = World::new().await;
    let types =
        (0..1_000).map(|number| (format!("type.{number:04}"), json!({"post": {"summary": "<b>Paid"}})));
    let document = json!({"openapi": "3.1.0", "webhooks": serde_json::Map::from_iter(types)});
    world.api("POST /event-types", document).await.json_of(200);
    world.publish("unlisted", 1).await;
    world.settle().await;

    let visit = Visit::new(&world).await;
    assert_shows(&visit.page("/types").await, &["type.0000", "&#60;b&#62;Paid", "cursor="]);
    assert_shows(&visit.page("/type?name=type.0999").await, &["&#60;b&#62;Paid"]);
    assert_shows(&visit.page("/events").await, &["There are more types than its list offers"]);
}

#[tokio::test]
async fn errors_use_the_portals_own_words() {
    let world = World::new().await;
    let visit = Visit::new(&world).await;
    let unknown_event = format!("/events/{}", "0".repeat(32));
    for path in
        ["/members/hook_0000000000000000", "/members/x", &unknown_event, "/events/x", "/events?cursor=x"]
    {
        let answer = visit.get(path).await;
        let sentence = between(between(&answer.body, "</h1>", "/p>"), ">", "<").to_lowercase();
        assert!(matches!(answer.status, 400 | 404) && sentence.len() > 10, "{path}: {sentence}");
        assert!(
            ["member", "room", "cursor", "post"].iter().all(|word| !sentence.contains(word)),
            "{sentence}"
        );
    }
}

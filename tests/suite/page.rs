//! The room's page.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use postroom_core::posta::payload::PayloadJson;
use postroom_stack::Function;

use crate::harness::faults::AwsFault;
use crate::harness::tap::ALWAYS;
use crate::harness::{World, seconds};

const BROWSER: &str = "text/html,application/xhtml+xml,application/xml;q=0.9,image/webp,*/*;q=0.8";

#[tokio::test]
async fn a_browser_gets_the_page_with_everything_escaped_and_a_strict_policy() {
    let world = World::new().await;
    world
        .change_room(|room| (room.title, room.about) = ("<b>Ideas</b>".to_owned(), "Tom & Jerry".to_owned()))
        .await;
    let alice = world.peer_at("https://alice.example.net/it's", "<i>Alice</i>");
    world.say(&alice, "first line\r\n<img src=x>").await;

    let page = world.get(BROWSER).await;
    let time = format!(r#"<time datetime="{}">"#, world.now());
    let parts = [
        "&#60;b&#62;Ideas",
        "Tom &#38; Jerry",
        "&#60;i&#62;Alice",
        "first line\n&#60;img src=x&#62;",
        "<kbd>leave</kbd>",
        &time,
    ];
    for part in
        parts.into_iter().chain([r#"href="https://alice.example.net/it&#39;s""#, world.room_url.as_str()])
    {
        assert!(page.body.contains(part), "{part} is not in {}", page.body);
    }
    assert!(!page.body.contains("<script") && !page.body.contains("url("));
    assert_eq!(page.headers["vary"], "Accept");

    let style = page.body.split_once("<style>").unwrap().1.split_once("</style>").unwrap().0;
    let hash = STANDARD.encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, style.as_bytes()));
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with(&format!("default-src 'none'; style-src 'sha256-{hash}';")), "{policy}");
}

#[tokio::test]
async fn it_shows_the_latest_fifty_visible_texts_newest_first() {
    let world = World::new().await;
    let (alice, mut posts) = (world.peer("alice"), Vec::new());
    for index in 0..53 {
        posts.push(world.say(&alice, &format!("[{index}]")).await);
        world.clock.advance(seconds(2));
    }
    world.post(&alice, &PayloadJson::join()).await.assert_accepted();
    world.cli(&["posts", "hide", "feedback", posts[51].as_str()]).await.text();

    let page = world.get(BROWSER).await.body;
    let shown: Vec<usize> =
        page.split(">[").skip(1).map(|rest| rest.split(']').next().unwrap().parse().unwrap()).collect();
    assert_eq!(shown, (2..53).rev().filter(|&index| index != 51).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_visitor_cannot_make_it_read_without_end() {
    let world = World::new().await;
    world.tap.inject(Function::Ingest, "Query", AwsFault::EmptyPage, ALWAYS);
    for _ in 0..2 {
        assert_eq!(world.get(BROWSER).await.status, 200);
    }
    assert_eq!(world.tap.count(Function::Ingest, "Query"), 10);
}

#[tokio::test]
async fn the_member_count_shows_only_above_five_and_the_members_never() {
    let world = World::new().await;
    world.members(["a", "b", "c", "d", "e"]).await;
    assert!(!world.get(BROWSER).await.body.contains("5 members"));
    world.members(["lurker"]).await;
    let page = world.get(BROWSER).await.body;
    assert!(page.contains("6 members") && !page.contains("lurker"));
}

#[tokio::test]
async fn a_page_of_the_longest_texts_fits_lambdas_response_and_is_not_read_for_every_visitor() {
    let world = World::new().await;
    let alice = world.peer("alice");
    for _ in 0..2 {
        world.say(&alice, &"&".repeat(47_000)).await;
    }
    let page = world.get(BROWSER).await.body;
    assert!(page.contains("cut short") && page.len() * 25 < 6_000_000);
    assert_eq!(world.get(BROWSER).await.body, page);
    assert_eq!(world.tap.count(Function::Ingest, "Query"), 1);
}

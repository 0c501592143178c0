//! A room's public texts beyond its first page: older pages, permanent links, the feed and the JSON.

use serde_json::{Value, json};

use crate::harness::{Answer, World, seconds};

async fn browse(world: &World, path: &str) -> Answer {
    world.answer(world.request(&format!("GET {path}")).header("accept", "text/html")).await
}

async fn fetch(world: &World, path: &str) -> Answer {
    world.answer(world.request(&format!("GET {path}"))).await
}

/// The path of the link that is followed by `rest`.
fn link<'a>(html: &'a str, rest: &str) -> Option<&'a str> {
    Some(html.split_once(rest)?.0.rsplit_once("https://rooms.example.net").unwrap().1)
}

async fn publish_texts(world: &World, count: usize) {
    for number in 0..count {
        world.publish("posta.text", json!({"text": format!("[{number}]")})).await;
        world.clock.advance(seconds(1));
    }
}

#[tokio::test]
async fn older_pages_the_feed_and_the_json_each_go_through_every_text_once_and_show_no_event() {
    let world = World::new().await;
    publish_texts(&world, 100).await;
    let event = world.publish("invoice.paid", "[100]").await;
    let newest_first = Vec::from_iter((0..100).rev().map(|number| format!("[{number}]")));

    for (first, before_text) in
        [("/feedback", r#"dir="auto">["#), ("/feedback/feed.atom", r#"<content type="text">["#)]
    {
        let (mut texts, mut pages, mut next) = (Vec::new(), 0, Some(first.to_owned()));
        while let Some(path) = next {
            let page = browse(&world, &path).await.body;
            texts.extend(
                page.split(before_text).skip(1).map(|rest| format!("[{}", rest.split('<').next().unwrap())),
            );
            let older = page.split_once("?cursor=").map(|(_, rest)| rest.split('"').next().unwrap());
            (next, pages) = (older.map(|cursor| format!("{first}?cursor={cursor}")), pages + 1);
        }
        assert_eq!((&texts, pages), (&newest_first, 2));
    }
    let (mut texts, mut next) = (Vec::new(), Value::from(""));
    while let Some(cursor) = next.as_str() {
        let mut page =
            fetch(&world, &format!("/feedback/texts.json?limit=30&cursor={cursor}")).await.json_of(200);
        texts.extend(page["items"].as_array().unwrap().iter().map(|item| item["text"].clone()));
        next = page["next"].take();
    }
    assert_eq!(texts, newest_first);
    assert_eq!(browse(&world, &format!("/feedback/texts/{event}")).await.status, 404);
}

#[tokio::test]
async fn a_permanent_link_shows_the_whole_text_until_it_is_hidden() {
    let world = World::new().await;
    let (alice, long) = (world.peer("alice"), "word ".repeat(5_000));
    for (post, text) in [
        (world.say(&alice, &long).await, &*long),
        (world.publish("posta.text", json!({"text": "ours"})).await, "ours"),
    ] {
        let path = format!("/feedback/texts/{post}");
        assert!(browse(&world, "/feedback").await.body.contains(&format!(r#"{path}" rel="bookmark""#)));
        assert!(browse(&world, &path).await.body.contains(&format!(">{text}<")));
        world.run(&format!("posts hide feedback {post}")).await.text();
        let hidden = browse(&world, &path).await;
        assert!(hidden.status == 404 && hidden.body.contains("No such text"));
    }
}

#[tokio::test]
async fn hidden_texts_never_make_the_room_look_empty() {
    let world = World::new().await;
    world.change_room(|room| (room.limits.sender_rate, room.limits.host_rate) = (1_000, 1_000)).await;
    world.say(&world.peer("alice"), "from before the spam").await;
    world.clock.advance(seconds(1));
    let spammer = world.peer("spammer");
    let spam = async |count, text: &str| {
        for _ in 0..count {
            world.say(&spammer, text).await;
        }
        world.run("posts hide feedback --sender spammer.example.net").await.text();
    };

    spam(505, "spam").await;
    for path in ["/feedback", "/feedback/feed.atom", "/feedback/texts.json"] {
        let shown = browse(&world, path).await.body;
        assert!(shown.contains("from before the spam") && !shown.contains("spammer"), "{shown}");
    }

    // More than one visit may read.
    world.clock.advance(seconds(1));
    spam(30, &"x".repeat(47_000)).await;
    let mut page = browse(&world, "/feedback").await.body;
    assert!(page.contains("there are older ones"), "{page}");
    while !page.contains("from before the spam") {
        page = browse(&world, link(&page, r#"" rel="next""#).unwrap()).await.body;
    }
}

#[tokio::test]
async fn a_feed_that_has_not_changed_is_not_sent_again() {
    let world = World::new().await;
    let etag = fetch(&world, "/feedback/feed.atom").await.headers["etag"].clone();
    let again = async || {
        world.answer(world.request("GET /feedback/feed.atom").header("if-none-match", &etag)).await.status
    };
    assert_eq!(again().await, 304);
    publish_texts(&world, 1).await;
    assert_eq!(again().await, 200);
}

#[tokio::test]
async fn a_browser_gets_a_page_where_a_program_gets_an_error_and_a_private_room_looks_like_no_room() {
    let world = World::new().await;
    world.api("POST /rooms", json!({"room": "acme"})).await.json_of(201);
    let text = world.publish_to("acme", r#"{"type":"posta.text","data":{"text":"hush"}}"#).await.json_of(202);
    let no_room = browse(&world, "/nowhere").await;
    assert!(no_room.status == 404 && no_room.body.contains("<h1>No public room here"));
    assert!(no_room.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));

    let permalink = format!("/acme/texts/{}", text["id"].as_str().unwrap());
    for path in
        ["/", "/nowhere", "/a/b/c", "/nowhere/feed.atom", "/acme/feed.atom", "/acme/texts.json", &permalink]
    {
        assert_eq!(browse(&world, path).await.body, no_room.body, "{path}");
        fetch(&world, path).await.assert_error(404, "no room");
    }
    assert_eq!(browse(&world, "/acme").await.body, no_room.body);
    fetch(&world, "/feedback/texts.json?cursor=17-ab").await.assert_error(400, "`cursor` is malformed");
    fetch(&world, "/feedback/texts.json?limit=0").await.assert_error(400, "`limit`");
    world.publish_to("feedback/feed.atom?type=a", "{}").await.assert_error(404, "no room");
}

#[tokio::test]
async fn a_link_that_was_cut_short_leads_back_to_the_room() {
    let world = World::new().await;
    for path in ["texts/0123", &format!("texts/{}", "0".repeat(32))] {
        let request = world.request(&format!("GET /feedback/{path}")).header("accept", "text/html");
        let answer = world.answer(request).await;
        assert!(answer.status == 404 && answer.body.contains("No such text"), "{answer:?}");
        assert!(answer.body.contains(&format!("href=\"{}\"", world.room_url)), "{answer:?}");
    }
}

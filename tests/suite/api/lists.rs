//! Lists: every item comes once, in order, however the pages are cut.

use postroom_core::posta::payload::PayloadJson;
use postroom_core::url::ParticipantUrl;
use postroom_stack::Function;
use serde_json::{Value, json};

use crate::harness::faults::AwsFault;
use crate::harness::{World, seconds, url};

fn field(items: &[Value], name: &str) -> Vec<String> {
    items.iter().map(|item| item[name].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn posts_of_all_kinds_come_newest_first_and_can_be_filtered() {
    let world = World::new().await;
    let ([alice], mut posts) = (world.members(["alice"]).await, Vec::new());
    for index in 0..12 {
        world.clock.advance(seconds(1));
        posts.insert(
            0,
            match index % 4 {
                0 => world.say(&alice, "hello").await.to_string(),
                1 => world.publish("user.created", index).await.to_string(),
                _ => world.publish("invoice.paid", index).await.to_string(),
            },
        );
    }
    let ids =
        async |query: &str| field(&world.api_list(&format!("/rooms/feedback/posts?{query}")).await, "id");
    world.tap.inject(Function::Api, "Query", AwsFault::ShortPage, 7);
    for limit in [1, 5, 13, 9_999] {
        let all = ids(&format!("limit={limit}")).await;
        assert_eq!((&all[..12], all.len()), (&posts[..], 13), "the oldest is Alice's joining");
    }
    let every_fourth = |first: usize| Vec::from_iter(posts.iter().skip(first).step_by(4).cloned());
    assert_eq!(ids("limit=2&type=user.*").await, every_fourth(2));
    assert_eq!(ids("limit=2&type=posta.text&sender=alice.example.net").await, every_fourth(3));
    let times = field(&world.api_list("/rooms/feedback/posts?").await, "received_at");
    assert_eq!(
        ids(&format!("limit=2&since={}&until={}", times[7], times[3].replace('Z', "+00:00"))).await,
        posts[3..=7]
    );
    assert_eq!(ids(&format!("since={}&until={}", times[3], times[7])).await.len(), 0);

    let cursor = world.api_get("/rooms/feedback/posts?limit=1").await["next"].as_str().unwrap().to_owned();
    world
        .api(&format!("GET /rooms?cursor={cursor}"), Value::Null)
        .await
        .assert_error(400, "`cursor` is malformed");
}

#[tokio::test]
async fn a_page_of_members_or_of_deliveries_reads_a_bounded_part_of_a_large_room() {
    let world = World::new().await;
    let urls: Vec<ParticipantUrl> =
        (0..1_300).map(|index| url(&format!("https://crowd.example.net/{index:04}"))).collect();
    world.stack.table.seed_members(&world.room, &urls).await.unwrap();
    let (hook, alice) = (world.endpoint("hook").await, world.peer_at("https://zed.example.net", "zed"));
    world.post(&alice, &PayloadJson::join()).await.assert_accepted();
    // A job for a post that is gone leaves its record without making any call.
    let post = world.say(&alice, "hello").await;
    let stored = world.stack.table.post(&world.room, &post).await.unwrap().unwrap();
    let item =
        world.stack.item("posts#feedback", &format!("text#{:015}#{post}", stored.received_at.millis())).await;
    world.fan_out().await;
    world.stack.table.delete_post(&stored.reference()).await.unwrap();
    world.settle().await;
    world.stack.put_item(item).await;

    let expected: Vec<String> = ["https://hook.example.net/in".to_owned()]
        .into_iter()
        .chain(urls.iter().map(ToString::to_string))
        .collect();
    let path = format!("/rooms/feedback/posts/{post}/deliveries?limit=170");
    let deliveries = world.api_list(&path).await;
    assert_eq!((field(&deliveries, "url"), &deliveries[0]["id"]), (expected.clone(), &json!(hook.id)));
    assert_eq!(field(&world.api_list("/rooms/feedback/members?limit=200").await, "url")[..1_301], expected);

    // Records, and a page each of the members that were removed and of the deliveries that are tracked.
    for (path, most_items) in [(path.as_str(), 16 + 2 * 171), ("/rooms/feedback/members?limit=10", 10)] {
        let before = world.tap.calls().len();
        world.api_get(path).await;
        let read: u64 =
            world.tap.calls()[before..].iter().filter_map(|call| call.body["Limit"].as_u64()).sum();
        assert_eq!(read, most_items, "{path}");
    }
}

//! What a member missed while it was out, how it gets it, and what an operator can see of one member.

use postroom_core::ids::PostId;
use postroom_core::posta::payload::PayloadJson;
use postroom_ops::members::restore::CatchUp;
use postroom_stack::Function;
use serde_json::{Value, json};

use crate::harness::{Peer, World, seconds, url};

/// Bob takes "before", is removed for "1", "2" and "3", and misses "gap", whose id is returned.
async fn bob_is_removed() -> (World, Peer, Peer, PostId) {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    bob.answer_next([204, 404, 404, 404]);
    for text in ["before", "1", "2", "3"] {
        world.broadcast(&alice, text).await;
        world.clock.advance(seconds(1));
    }
    let gap = world.broadcast(&alice, "gap").await;
    world.clock.advance(seconds(120));
    (world, alice, bob, gap)
}

/// By the world's clock, which may be hours ahead of a command's.
async fn catch_up(world: &World, peer: &Peer) {
    world.stack.ops.restore(&world.stored_room().await, &peer.key(), CatchUp::Yes, &()).await.unwrap();
}

async fn new_texts(world: &World, peer: &Peer) -> Vec<String> {
    let before = peer.texts().len();
    world.settle().await;
    let mut texts = peer.texts().split_off(before);
    texts.sort();
    texts
}

#[tokio::test]
async fn a_removed_member_is_told_when_and_why_as_it_rejoins_and_only_then() {
    let (world, _, bob, _) = bob_is_removed().await;
    let removed_at = world.stack.table.removal(&world.room, &bob.key()).await.unwrap().unwrap().removed_at;
    let header =
        async || world.post(&bob, &PayloadJson::join()).await.headers.get("postroom-removed").cloned();
    assert_eq!(
        header().await.unwrap(),
        format!("{removed_at}; three posts failed; the last time it answered 404")
    );
    assert_eq!(header().await, None);
    world.leave(&bob).await;
    assert_eq!(header().await, None);
}

#[tokio::test]
async fn replay_reaches_a_member_that_has_rejoined_since_the_gap_even_after_a_second_removal_but_not_after_a_leave()
 {
    let (world, _, bob, gap) = bob_is_removed().await;
    let replay = async || world.cli_json(&["replay", "feedback", gap.as_str()]).await["queued"].clone();
    world.join(&bob).await;
    world.clock.advance(seconds(1));
    world.stack.table.remove_member(&world.room, &bob.key(), None).await.unwrap();
    world.join(&bob).await;
    assert_eq!(replay().await, json!([bob.url]));
    assert_eq!(new_texts(&world, &bob).await, ["gap"]);
    assert!(
        world.cli(&["deliveries", "feedback", gap.as_str()]).await.text().contains("replay 1: delivered")
    );

    let (world, _, bob, gap) = bob_is_removed().await;
    world.join(&bob).await;
    world.leave(&bob).await;
    world.join(&bob).await;
    assert_eq!(world.cli_json(&["replay", "feedback", gap.as_str()]).await["queued"], json!([]));
}

#[tokio::test]
async fn catching_up_sends_the_posts_that_failed_and_those_posted_since_also_to_a_member_that_has_rejoined() {
    for has_rejoined in [false, true] {
        let (world, _, bob, _) = bob_is_removed().await;
        if has_rejoined {
            world.broadcast(&bob, "its own").await;
        }
        let restored =
            world.cli_json(&["members", "restore", "feedback", "bob.example.net", "--catch-up"]).await;
        assert_eq!((&restored[0]["restored"], &restored[0]["queued"]), (&json!(!has_rejoined), &json!(4)));
        assert_eq!(new_texts(&world, &bob).await, ["1", "2", "3", "gap"]);
    }
}

#[tokio::test]
async fn catching_up_sends_a_post_whose_retries_the_removal_ended() {
    let world = World::with(&[("POSTROOM_RETRY_SCHEDULE", "30m")]).await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    bob.answer_next([500, 204, 404, 404, 404]);
    for text in ["retried", "taken", "1", "2", "3"] {
        world.say(&alice, text).await;
        world.pass(seconds(120)).await;
    }
    catch_up(&world, &bob).await;
    assert_eq!(new_texts(&world, &bob).await, ["1", "2", "3", "retried"]);
}

#[tokio::test]
async fn catching_up_covers_an_earlier_removal_unless_the_member_has_left_since() {
    for has_left in [false, true] {
        let (world, alice, bob, _) = bob_is_removed().await;
        world.join(&bob).await;
        if has_left {
            world.leave(&bob).await;
            world.join(&bob).await;
        }
        world.clock.advance(seconds(7_200));
        bob.answer_next([404, 404, 404]);
        for text in ["4", "5", "6"] {
            world.broadcast(&alice, text).await;
        }
        catch_up(&world, &bob).await;
        let missed: &[&str] =
            if has_left { &["4", "5", "6"] } else { &["1", "2", "3", "4", "5", "6", "gap"] };
        assert_eq!(new_texts(&world, &bob).await, missed);
    }
}

#[tokio::test]
async fn ctrl_c_during_catching_up_gives_the_command_that_sends_the_rest() {
    let (world, _, bob, _) = bob_is_removed().await;
    let restore = ["members", "restore", "feedback", "bob.example.net", "--catch-up"];
    let error = world
        .interrupt(&restore, |operation, body| operation == "Query" && body.to_string().contains("job#"))
        .await;
    let advice = error.split_once("`postroom ").and_then(|(_, rest)| rest.split_once('`')).expect(&error).0;
    world.run(advice).await.text();
    assert_eq!(new_texts(&world, &bob).await, ["1", "2", "3", "before", "gap"]);
}

#[tokio::test]
async fn members_show_finds_the_posts_of_a_member_that_gets_few_of_the_rooms() {
    let world = World::new().await;
    let hook = world.endpoint_with("feedback", "hook", json!({"types": ["rare"]})).await;
    let rare = world.publish("rare", 0).await;
    for number in 0..12 {
        world.clock.advance(seconds(1));
        world.publish("common", number).await;
    }
    world.settle().await;
    let shown = world.cli_json(&["members", "show", "feedback", &hook.id]).await;
    assert_eq!((&shown["posts"][0]["id"], &shown["last_answer"]), (&json!(rare), &json!("it took the post")));
}

#[tokio::test]
async fn a_long_backlog_is_counted_only_so_far_and_says_so() {
    let world = World::new().await;
    let hook = world.endpoint("hook").await;
    world.api(&format!("PATCH {}", hook.path), json!({"paused": true})).await.json_of(200);
    world.publish("a", 1).await;
    world.settle().await;
    let is_waiting = |item: &Value| item["pk"]["S"].as_str().unwrap().starts_with("health#feedback#");
    let entry = world.stack.items().await.into_iter().find(is_waiting).unwrap();
    let copy = |number: usize| {
        let mut item = entry.clone();
        item["sk"] = json!({"S": format!("{}{number}", entry["sk"]["S"].as_str().unwrap())});
        item
    };
    world.stack.put_items((0..10_000).map(copy)).await;

    assert_eq!(world.api_get(&hook.path).await["waiting"], 10_000);
    assert_eq!(world.api_get("/rooms/feedback/members").await["items"][0]["waiting"], 1_000);
    assert!(world.run("status").await.text().contains("over 10000 posts in backlogs"));
}

#[tokio::test]
async fn resend_sends_one_member_everything_since_a_time() {
    let world = World::new().await;
    let [alice, bob, carol] = world.members(["alice", "bob", "carol"]).await;
    world.broadcast(&alice, "too early").await;
    world.clock.advance(seconds(2));
    let since = world.now().to_string();
    for (author, text) in [(&alice, "1"), (&bob, "its own"), (&carol, "2")] {
        world.broadcast(author, text).await;
    }
    let resend = async |since: &str| {
        world.cli(&["members", "resend", "feedback", "bob.example.net", "--since", since]).await
    };
    resend(&since).await.text();
    assert_eq!(
        (new_texts(&world, &bob).await, carol.texts().len()),
        (vec!["1".to_owned(), "2".to_owned()], 3)
    );
    for typed in ["2020-01-01", "2020-01-01 09:30", " 2h "] {
        assert!(resend(typed).await.text().starts_with("Queued 3 posts"), "{typed}");
    }
    resend("yesterday").await.assert_fails_with("how long ago, such as 2h");
}

#[tokio::test]
async fn members_show_tells_one_members_story() {
    let (world, alice, bob, _) = bob_is_removed().await;
    let show = async || world.cli_json(&["members", "show", "feedback", "bob.example.net"]).await;
    assert_eq!(show().await["state"], "removed");
    world.join(&bob).await;
    world.leave(&bob).await;
    world.join(&bob).await;
    bob.answer_always(503);
    for text in ["4", "5", "6"] {
        world.say(&alice, text).await;
        world.pass(seconds(20)).await;
    }
    let shown = show().await;
    assert_eq!([&shown["state"], &shown["name"], &shown["last_answer"]], ["held", "bob", "answered 503"]);
    assert!(shown["next_probe"].as_str().unwrap() > world.now().to_string().as_str());
    let column = |list: &str, field: &str| {
        shown[list].as_array().unwrap().iter().map(|row| row[field].clone()).collect::<Value>()
    };
    assert_eq!(column("departures", "kind"), json!(["left", "removed"]));
    assert_eq!(
        column("posts", "outcome").as_array().unwrap()[3..],
        ["failed", "failed", "failed", "delivered"]
    );
    assert!(
        world
            .cli(&["members", "show", "feedback", "bob.example.net"])
            .await
            .text()
            .contains("1: answered 503, 2: answered 503")
    );
    world
        .cli(&["members", "show", "feedback", "nobody.example.net"])
        .await
        .assert_fails_with("is not a member");
}

#[tokio::test]
async fn what_members_show_reads_does_not_grow_with_the_room() {
    let mut reads = Vec::new();
    for size in [400, 1_200] {
        let world = World::new().await;
        // Loopback is not allowed here, so nobody is called, and each gets a record.
        let urls: Vec<_> = (0..size).map(|index| url(&format!("http://127.0.0.1:1/{index:04}"))).collect();
        world.stack.table.seed_members(&world.room, &urls).await.unwrap();
        world.broadcast(&world.peer("alice"), "hello").await;

        let aws = world.stack.connect(&world.wiring.platform, world.tap.client(Function::Api)).await;
        let ops = postroom_ops::Ops::new(
            &postroom_ops::Config::from_settings(&world.stack.settings).unwrap(),
            &aws,
        );
        let before = world.tap.calls().len();
        for index in [0, 49, 50, 175] {
            let report = ops.member_report(&world.stored_room().await, &(&urls[index]).into()).await.unwrap();
            assert_eq!(report.posts[0].progress.outcome, "dropped");
        }
        let calls = world.tap.calls().split_off(before);
        let of_records = calls.iter().filter(|call| call.body.to_string().contains("job#http"));
        reads.push((calls.len(), of_records.map(|call| call.body["Limit"].as_u64().unwrap()).sum::<u64>()));
    }
    assert_eq!(reads[0], reads[1]);
}

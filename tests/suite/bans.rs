//! Bans, removals by hand, and restoring.

use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::ids::PostId;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::time::DAY;
use serde_json::{Value, json};

use crate::harness::{Peer, World, seconds};

async fn assert_banned(world: &World, peer: &Peer) {
    world.post(peer, &PayloadJson::text("let me in")).await.assert_refused(403, "forbidden", "banned");
    assert!(world.member(peer).await.is_none());
}

/// Three posts fail for each of `peers`. Returns the last.
async fn lose(world: &World, author: &Peer, peers: &[&Peer]) -> PostId {
    peers.iter().for_each(|peer| peer.answer_next([404, 404, 404]));
    for _ in 0..2 {
        world.broadcast(author, "hello").await;
    }
    world.broadcast(author, "hello").await
}

fn urls(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row["url"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_banned_url_loses_its_membership_gets_403_and_is_not_called() {
    let world = World::new().await;
    let [alice, troll] = world.members(["alice", "troll"]).await;
    world.say(&alice, "queued before the ban").await;
    world.fan_out().await;
    let banned = world.cli_json(&["ban", "feedback", " TROLL.example.net:443/ ", "--reason", "spam"]).await;
    assert_eq!(banned, json!({"banned": {"url": troll.url}, "members_removed": 1}));
    assert_banned(&world, &troll).await;
    world.settle().await;
    assert_eq!((troll.arrivals().len(), world.member_count().await), (0, 1));

    world.cli(&["ban", "feedback", "troll.example.net"]).await.text();
    let bans = world.cli_json(&["bans", "feedback"]).await;
    assert_eq!((&bans[0]["target"], &bans[0]["reason"]), (&json!(troll.url), &json!("spam")));
    world.cli(&["unban", "feedback", "troll.example.net"]).await.text();
    world.cli(&["unban", "feedback", "troll.example.net"]).await.assert_fails_with("there is no ban");
    world.join(&troll).await;
}

#[tokio::test]
async fn a_host_ban_covers_subdomains_and_not_lookalikes() {
    let world = World::new().await;
    let [alice, top, sub, lookalike] = world.members(["alice", "spam", "deep.spam", "notspam"]).await;
    let banned = world.cli_json(&["ban", "feedback", "--host", "https://Spam.example.net/anyone"]).await;
    assert_eq!(banned["members_removed"], 2);
    for peer in [&top, &sub, &world.peer("new.spam")] {
        assert_banned(&world, peer).await;
    }
    world.broadcast(&alice, "quiet now").await;
    assert_eq!(lookalike.texts(), ["quiet now"]);
    world.cli(&["unban", "feedback", "--host", "spam.example.net"]).await.text();
    world.join(&sub).await;
    world.cli(&["ban", "feedback", "--host", "net"]).await.assert_fails_with("2 to 8 labels");
}

#[tokio::test]
async fn a_host_ban_stops_deliveries_before_its_sweep_has_reached_the_member() {
    let world = World::new().await;
    let [alice, spammer] = world.members(["alice", "deep.spam"]).await;
    world.change_room(|room| room.sweeping.push("spam.example.net".parse().unwrap())).await;
    let post = world.broadcast(&alice, "hello").await;
    assert_eq!(
        (world.outcomes(&post, &spammer).await, spammer.arrivals().len()),
        (vec![Outcome::Skipped(Reason::Banned)], 0)
    );
}

#[tokio::test]
async fn restore_undoes_automatic_removals_and_never_a_leave_a_ban_or_an_operators_removal() {
    let world = World::new().await;
    let [alice, lost, left, banned, swept, removed] =
        world.members(["alice", "lost", "left", "banned", "spam", "removed"]).await;
    let joined_at = world.member(&lost).await.unwrap().joined_at;
    world.clock.advance(seconds(5));
    lose(&world, &alice, &[&lost, &left, &banned, &swept]).await;
    world.leave(&left).await;
    for command in ["ban", "unban"] {
        world.cli(&[command, "feedback", banned.url.as_str()]).await.text();
        world.cli(&[command, "feedback", swept.url.as_str(), "--host"]).await.text();
    }
    world.cli(&["members", "remove", "feedback", "removed.example.net"]).await.text();
    world
        .cli(&["members", "remove", "feedback", "removed.example.net"])
        .await
        .assert_fails_with("not a member");

    let shown = world.cli(&["members", "removed", "feedback"]).await.text();
    assert!(
        shown.contains("answered 404") && shown.contains("by an operator") && shown.lines().count() == 3,
        "{shown}"
    );
    for peer in [&left, &banned, &swept, &removed] {
        world
            .cli(&["members", "restore", "feedback", peer.url.as_str()])
            .await
            .assert_fails_with("was not restored");
    }
    assert_eq!(
        urls(&world.cli_json(&["members", "restore", "feedback", "--since", "2h"]).await),
        [lost.url.as_str()]
    );
    let restored = world.member(&lost).await.unwrap();
    assert_eq!(
        (restored.consecutive_perm_failures, restored.joined_at, world.member_count().await),
        (0, joined_at, 2)
    );
}

#[tokio::test]
async fn a_restored_member_is_replayed_what_it_missed_while_it_was_out() {
    let world = World::new().await;
    let [alice, bob, carol] = world.members(["alice", "bob", "carol"]).await;
    let last_failure = lose(&world, &alice, &[&bob]).await;
    let missed = world.broadcast(&alice, "while Bob was out").await;
    world.clock.advance(seconds(1));
    let [newcomer] = world.members(["newcomer"]).await;

    assert!(
        world
            .cli(&["replay", "feedback", last_failure.as_str()])
            .await
            .text()
            .contains("missed 1 former member")
    );
    world.cli(&["members", "restore", "feedback", "bob.example.net"]).await.text();
    assert_eq!(world.cli_json(&["replay", "feedback", missed.as_str()]).await, json!({"queued": [bob.url]}));
    world.settle().await;
    assert_eq!(
        (bob.texts().last().unwrap().as_str(), carol.texts().len(), newcomer.texts().len()),
        ("while Bob was out", 4, 0)
    );
    assert_eq!(world.cli_json(&["replay", "feedback", missed.as_str()]).await, json!({"queued": []}));
}

#[tokio::test]
async fn removals_are_kept_for_thirty_days() {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    lose(&world, &alice, &[&bob]).await;
    for (days, kept) in [(29, 1), (1, 0)] {
        world.clock.advance(days * DAY);
        assert_eq!(world.stack.table.removals(&world.room).await.unwrap().len(), kept);
    }
}

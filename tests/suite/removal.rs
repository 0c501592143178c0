//! Automatic removal, through the whole pipeline.

use futures::future::{join, join_all};
use postroom_core::delivery::outcome::{Outcome, Reason};
use postroom_core::delivery::removal::RemovalCause;
use postroom_runtime::metrics::Metric;
use postroom_stack::Function;

use crate::harness::faults::{AwsFault, DENIED};
use crate::harness::tap::Call;
use crate::harness::{Latch, Peer, Reply, World, until};

/// Alice writes, and Bob has failed this many times.
async fn bob_with_failures(count: u8) -> (World, Peer, Peer) {
    let world = World::new().await;
    let [alice, bob] = world.members(["alice", "bob"]).await;
    for _ in 0..count {
        bob.answer_next([404]);
        world.broadcast(&alice, "anyone there?").await;
    }
    assert_eq!(world.failures(&bob).await, Some(count));
    (world, alice, bob)
}

#[tokio::test]
async fn the_third_permanent_failure_removes_a_member_and_the_second_does_not() {
    let permanent = || {
        [
            404.into(),
            410.into(),
            Reply::code(401, "unknown-key"),
            Reply::code(401, "bad-signature"),
            Reply::code(421, "wrong-recipient"),
        ]
    };
    let world = World::new().await;
    let [alice, a, b, c, d, e, mixed] = world.members(["alice", "a", "b", "c", "d", "e", "mixed"]).await;
    for (peer, reply) in [&a, &b, &c, &d, &e].into_iter().zip(permanent()) {
        peer.answer_always(reply);
    }
    mixed.answer_next(permanent().into_iter().step_by(2));

    for expected in [Some(1), Some(2), None] {
        world.broadcast(&alice, "hello").await;
        for peer in [&a, &b, &c, &d, &e, &mixed] {
            assert_eq!(world.failures(peer).await, expected, "{}", peer.url);
        }
    }
    assert_eq!((world.member_count().await, world.metrics.total(Metric::MembersRemoved)), (1, 6));
    world.broadcast(&alice, "and now?").await;
    assert_eq!(
        a.arrivals().len(),
        3,
        "a permanent failure is not retried, and a removed member is not called"
    );
}

#[tokio::test]
async fn a_503_and_then_a_success_never_raises_the_counter() {
    let (world, alice, bob) = bob_with_failures(0).await;
    bob.answer_next([503]);
    world.say(&alice, "hello").await;
    world.drain().await;
    assert_eq!((bob.arrivals().len(), world.failures(&bob).await), (1, Some(0)));
    world.settle().await;
    assert_eq!((bob.arrivals().len(), world.failures(&bob).await), (2, Some(0)));
    assert_eq!(updates_of_the_count(&world), 0);
}

fn updates_of_the_count(world: &World) -> usize {
    let is_of_the_count = |call: &&Call| {
        call.body["UpdateExpression"]
            .as_str()
            .is_some_and(|update| update.contains("consecutive_perm_failures"))
    };
    world.tap.calls().iter().filter(is_of_the_count).count()
}

#[tokio::test]
async fn transient_failures_neither_raise_nor_clear_a_count_even_when_retries_run_out() {
    let (world, alice, bob) = bob_with_failures(2).await;
    bob.answer_always(503);
    let post = world.broadcast(&alice, "hello").await;
    assert_eq!(
        world.outcomes(&post, &bob).await.last(),
        Some(&Outcome::GaveUp(Reason::Answered { status: 503, code: None }))
    );
    assert_eq!(world.failures(&bob).await, Some(2));
}

#[tokio::test]
async fn a_success_resets_the_counter() {
    for success in [Reply::from(204), Reply::code(409, "duplicate-id")] {
        let (world, alice, bob) = bob_with_failures(2).await;
        bob.answer_next([success, 404.into(), 404.into()]);
        for expected in [0, 1, 2] {
            world.broadcast(&alice, "hello").await;
            assert_eq!(world.failures(&bob).await, Some(expected));
        }
    }
}

#[tokio::test]
async fn a_member_that_posts_happily_is_still_removed_and_its_next_post_adds_it_again_at_zero() {
    let (world, alice, bob) = bob_with_failures(0).await;
    bob.answer_next([404, 404, 404]);
    for expected in [Some(1), Some(2), None] {
        world.broadcast(&bob, "I can send").await;
        world.broadcast(&alice, "but can you hear?").await;
        assert_eq!(world.failures(&bob).await, expected);
    }
    world.broadcast(&bob, "back").await;
    assert_eq!((world.failures(&bob).await, world.member_count().await), (Some(0), 2));
    let post = world.broadcast(&alice, "welcome").await;
    assert_eq!(world.outcomes(&post, &bob).await, [Outcome::Delivered]);
}

#[tokio::test]
async fn the_third_failure_is_one_conditional_write_that_also_records_why() {
    let (world, alice, bob) = bob_with_failures(2).await;
    bob.answer_next([410]);
    let post = world.broadcast(&alice, "last call").await;

    assert_eq!(updates_of_the_count(&world), 2, "a count of 3 is never written");
    assert_eq!(world.tap.count(Function::Deliver, "TransactWriteItems"), 1);
    let removals = world.stack.table.removals(&world.room).await.unwrap();
    let RemovalCause::Failures { posts, last } = &removals[0].cause else { panic!("{removals:?}") };
    assert_eq!(
        (removals[0].key.posta_url().unwrap(), posts.len(), &posts[2], *last),
        (&bob.url, 3, &post, Reason::Answered { status: 410, code: None })
    );
}

#[tokio::test]
async fn the_same_job_handled_twice_counts_once() {
    let (world, alice, bob) = bob_with_failures(0).await;
    bob.answer_always(404);
    world.say(&alice, "hello").await;
    let job = world.take_job().await;

    // First it fails after counting, so that the repeat finds no record and sends again.
    world.tap.inject(Function::Deliver, "PutItem", DENIED, 1);
    assert!(!world.handle(&job).await);
    assert!(world.handle(&job).await);
    assert!(world.handle(&job).await);
    assert_eq!((bob.arrivals().len(), world.failures(&bob).await), (2, Some(1)));
}

#[tokio::test]
async fn jobs_handled_at_once_count_each_post_once() {
    for (posts, copies, expected) in [(3, 1, None), (2, 3, Some(2)), (1, 3, Some(1))] {
        let ((world, alice, bob), latch) = (bob_with_failures(0).await, Latch::default());
        bob.answer_always(Reply::from(404).after(&latch));
        for _ in 0..posts {
            world.say(&alice, "hello").await;
        }
        let jobs = world.take_jobs().await;
        let handled = join_all(jobs.iter().flat_map(|job| (0..copies).map(|_| world.handle(job))));
        let (acknowledged, ()) = join(handled, async {
            bob.await_arrivals(posts * copies).await;
            latch.open();
        })
        .await;
        assert!(acknowledged.into_iter().all(|acknowledged| acknowledged));
        assert_eq!(world.failures(&bob).await, expected, "{posts} posts, {copies} copies of each job");
        assert_eq!(world.member_count().await, 1 + u64::from(expected.is_some()));
    }
}

#[tokio::test]
async fn a_write_that_applied_and_then_answered_500_is_not_counted_again() {
    let (world, alice, bob) = bob_with_failures(0).await;
    bob.answer_always(404);
    for (operation, expected) in
        [("UpdateItem", Some(1)), ("UpdateItem", Some(2)), ("TransactWriteItems", None)]
    {
        world.tap.inject(Function::Deliver, operation, AwsFault::AppliedThen500, 1);
        world.broadcast(&alice, "hello").await;
        assert_eq!(world.failures(&bob).await, expected);
    }
    assert_eq!(world.member_count().await, 1);
}

/// Bob's answer to one post is held back while `meanwhile` happens.
async fn with_a_late_answer(
    world: &World,
    alice: &Peer,
    bob: &Peer,
    status: u16,
    meanwhile: impl Future<Output = ()>,
) {
    let (latch, arrivals) = (Latch::default(), bob.arrivals().len());
    bob.answer_next([Reply::from(status).after(&latch)]);
    world.say(alice, "slow").await;
    let job = world.take_job().await;
    let (acknowledged, ()) = join(world.handle(&job), async {
        bob.await_arrivals(arrivals + 1).await;
        meanwhile.await;
        latch.open();
    })
    .await;
    assert!(acknowledged);
}

#[tokio::test]
async fn a_failure_that_arrives_after_a_leave_and_a_rejoin_changes_nothing() {
    for failures_before in [0, 2] {
        let (world, alice, bob) = bob_with_failures(failures_before).await;
        with_a_late_answer(&world, &alice, &bob, 404, async {
            world.leave(&bob).await;
            world.join(&bob).await;
        })
        .await;
        assert_eq!(world.failures(&bob).await, Some(0));
    }
}

#[tokio::test]
async fn a_success_that_arrives_after_a_leave_and_a_rejoin_changes_nothing() {
    let (world, alice, bob) = bob_with_failures(1).await;
    with_a_late_answer(&world, &alice, &bob, 204, async {
        world.leave(&bob).await;
        world.join(&bob).await;
        bob.answer_next([404]);
        world.broadcast(&alice, "to the new membership").await;
    })
    .await;
    assert_eq!(world.failures(&bob).await, Some(1));
}

#[tokio::test]
async fn an_outcome_that_arrives_after_a_leave_does_not_bring_the_member_back() {
    for status in [204, 404] {
        let (world, alice, bob) = bob_with_failures(1).await;
        with_a_late_answer(&world, &alice, &bob, status, world.leave(&bob)).await;
        assert_eq!((world.failures(&bob).await, world.member_count().await), (None, 1));
    }
}

#[tokio::test]
async fn a_success_clears_a_failure_that_was_stored_while_it_was_under_way() {
    let (world, alice, bob) = bob_with_failures(0).await;
    with_a_late_answer(&world, &alice, &bob, 204, async {
        bob.answer_next([404]);
        world.broadcast(&alice, "overtaking").await;
        assert_eq!(world.failures(&bob).await, Some(1));
    })
    .await;
    assert_eq!(world.failures(&bob).await, Some(0));
}

#[tokio::test]
async fn a_success_clears_the_count_even_if_the_store_fails_for_another_member_of_its_job() {
    let ((world, alice, bob), latch) = (bob_with_failures(0).await, Latch::default());
    let [carol] = world.members(["carol"]).await;
    bob.answer_next([Reply::from(204).after(&latch), 404.into()]);
    carol.answer_next([Reply::from(404).after(&latch)]);
    world.say(&alice, "slow").await;
    let job = world.take_job().await;
    let (acknowledged, ()) = join(world.handle(&job), async {
        join(bob.await_arrivals(1), carol.await_arrivals(1)).await;
        world.broadcast(&alice, "overtaking").await;
        world.tap.inject(Function::Deliver, "UpdateItem", DENIED, 1);
        latch.open();
    })
    .await;
    assert_eq!((acknowledged, world.failures(&bob).await), (false, Some(0)));
}

#[tokio::test]
async fn a_failure_that_a_success_has_overtaken_removes_nobody() {
    let (world, alice, bob) = bob_with_failures(2).await;
    with_a_late_answer(&world, &alice, &bob, 404, async {
        world.broadcast(&alice, "overtaking").await;
    })
    .await;
    assert_eq!(world.failures(&bob).await, Some(0));
}

#[tokio::test]
async fn a_third_failure_waits_for_the_instances_other_open_calls_and_a_success_among_them_keeps_the_member()
{
    for (last_answer, expected) in [(204, Some(0)), (404, None)] {
        let (world, alice, bob) = bob_with_failures(0).await;
        let latch = Latch::default();
        bob.answer_next([Reply::from(last_answer).after(&latch), 404.into(), 404.into(), 404.into()]);
        for _ in 0..4 {
            world.say(&alice, "hello").await;
        }

        join(world.drain(), async {
            bob.await_arrivals(4).await;
            until("two failures to count", async || !matches!(world.failures(&bob).await, Some(0 | 1))).await;
            // A call of our own takes as long as a removal would.
            world.api_get("/rooms/feedback").await;
            assert_eq!(world.failures(&bob).await, Some(2));
            latch.open();
        })
        .await;
        assert_eq!(world.failures(&bob).await, expected);
    }
}

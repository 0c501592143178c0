//! Promise 11: a member whose server can take the room's rate catches up. And one that sets a pace gets it.

use std::time::Duration;

use postroom_core::delivery::outcome::Outcome;
use postroom_core::member_state::State;
use postroom_core::room::settings::RoomSettings;
use postroom_core::time::MINUTE;
use postroom_ops::members::change::MemberChange;
use postroom_ops::members::details::MemberKind;
use postroom_runtime::metrics::Metric;

use super::{Call, KINDS, MEMBER, Rig, after, alone, delivered, millis};
use crate::harness::gate::Delayed;
use crate::harness::{response, seconds};

fn webhook(behaviour: impl FnMut(Call) -> Delayed + 'static) -> Rig {
    alone(MemberKind::Webhook, RoomSettings::default(), behaviour)
}

fn come_back_in(seconds: u64) -> Delayed {
    let mut refusal = response(429, "");
    refusal.headers.insert("retry-after", seconds.into());
    (millis(5), Ok(refusal))
}

/// Returns the time at which the member is resumed.
fn resume_with_backlog(rig: &mut Rig, posts: usize) -> Duration {
    rig.set_paused(MEMBER, true);
    rig.stream(posts, millis(5));
    rig.run_for(millis(5) * posts as u32 + seconds(1));
    rig.set_paused(MEMBER, false);
    rig.now()
}

fn limit_to(rig: &mut Rig, per_second: u64) {
    rig.change(
        MEMBER,
        MemberChange { rate_limit: Some(per_second.try_into().ok()), ..MemberChange::default() },
    );
}

#[track_caller]
fn assert_has_each_post_once_and_is_released(rig: &Rig, posts: usize) {
    let successes = rig.calls(MEMBER).iter().filter(|call| call.succeeded).count();
    assert_eq!([delivered(rig.calls(MEMBER)).len(), successes], [posts; 2], "{:?}", rig.kind);
    assert_eq!(rig.member(MEMBER).unwrap().health, Default::default());
}

#[test]
fn a_busy_member_that_once_takes_three_seconds_stays_up_to_date() {
    let mut rig = webhook(|call| after(if call.post == 100 { 3_000 } else { 200 }, 204));
    rig.stream(500, Duration::from_micros(12_500));
    rig.run_for(seconds(7));

    assert_has_each_post_once_and_is_released(&rig, 500);
    assert!(rig.calls(MEMBER).iter().all(|call| call.at - call.posted < seconds(1)));
}

#[test]
fn a_backlog_goes_out_at_over_400_a_second_to_a_member_at_200_ms() {
    let mut rig = webhook(|_| after(200, 204));
    let resumed = resume_with_backlog(&mut rig, 1_500);
    rig.run_for(seconds(5));

    assert_has_each_post_once_and_is_released(&rig, 1_500);
    let took = rig.calls(MEMBER).last().unwrap().at - resumed;
    assert!(took < millis(1_500 * 1_000 / 400), "{took:?}");
}

#[test]
fn a_stream_of_600_a_second_to_a_member_at_200_ms_needs_no_backlog() {
    let mut rig = webhook(|_| after(200, 204));
    rig.stream(2_400, seconds(1) / 600);
    rig.run_for(seconds(5));

    assert_has_each_post_once_and_is_released(&rig, 2_400);
    assert_eq!(rig.outcomes(2_399, MEMBER), [(1, Outcome::Delivered)]);
}

#[test]
fn a_member_that_was_behind_overtakes_a_stream_that_goes_on_and_is_released() {
    for (kind, latency, interval, time) in [(KINDS[0], 200, 20, 8), (KINDS[1], 5_000, 100, 70)] {
        let posts = (1_000 * time / interval) as usize;
        let mut rig = alone(kind, RoomSettings::default(), move |_| after(latency, 204));
        rig.set_paused(MEMBER, true);
        rig.stream(posts, millis(interval));
        rig.run_for(seconds(3));
        rig.set_paused(MEMBER, false);
        rig.run_for(millis(100));
        let details = rig.details(MEMBER);
        assert_eq!((details.state, details.oldest_waiting_seconds), (State::Behind, Some(3)));

        rig.run_for(seconds(time + 3));
        assert_has_each_post_once_and_is_released(&rig, posts);
        assert_eq!(rig.outcomes(posts - 1, MEMBER), [(1, Outcome::Delivered)]);
        assert_eq!(rig.metrics.total(Metric::MembersFallingBehind), 0);
    }
}

#[test]
fn a_member_that_takes_five_seconds_keeps_up_with_ten_posts_a_second() {
    let mut rig = webhook(|_| after(5_000, 204));
    rig.stream(900, millis(100));
    rig.run_for(seconds(100));

    assert_has_each_post_once_and_is_released(&rig, 900);
    // Each instance that first meets it needs a few rounds of calls to widen its window.
    let patience = |call: &Call| seconds(if call.post < 850 { 25 } else { 1 });
    let waits = rig.calls(MEMBER).iter().map(|call| (call.post, call.at - call.posted, patience(call)));
    assert_eq!(Vec::from_iter(waits.filter(|(_, wait, patience)| wait > patience)), []);
}

#[test]
fn a_server_that_takes_one_post_a_second_gets_thirty_within_a_minute_and_is_never_down() {
    for kind in KINDS {
        let mut busy_until = Duration::ZERO;
        let mut rig = alone(kind, RoomSettings::default(), move |call| {
            if call.at < busy_until {
                return come_back_in(1);
            }
            busy_until = call.at + seconds(1);
            after(5, 204)
        });
        rig.stream(30, millis(1));
        for _ in 0..40 {
            rig.run_for(seconds(1));
            assert_eq!(rig.member(MEMBER).unwrap().health.failing, None);
        }

        assert_has_each_post_once_and_is_released(&rig, 30);
        assert!((0..30).flat_map(|post| rig.outcomes(post, MEMBER)).all(|(attempt, _)| attempt == 1));
    }
}

#[test]
fn a_server_that_takes_four_calls_at_once_is_kept_busy_and_refuses_few() {
    let mut open = Vec::new();
    let mut rig = webhook(move |call| {
        open.retain(|end| *end > call.at);
        if open.len() == 4 {
            return after(5, 429);
        }
        open.push(call.at + millis(200));
        after(200, 204)
    });
    let resumed = resume_with_backlog(&mut rig, 200);
    rig.run_for(seconds(20));

    assert_has_each_post_once_and_is_released(&rig, 200);
    let calls = rig.calls(MEMBER);
    let rate = 200.0 / (calls.last().unwrap().at - resumed).as_secs_f64();
    assert!(rate >= 0.8 * 20.0 && calls.len() <= 250, "{rate} a second, with {} calls", calls.len());
}

#[test]
fn retry_after_holds_all_calls_to_the_member() {
    for status in [429, 503] {
        let mut rig = webhook(move |call| match (call.post, call.number, come_back_in(120)) {
            (0, 1, (latency, Ok(refusal))) => {
                (latency, Ok(postroom_outbound::Response { status, ..refusal }))
            }
            _ => after(20, 204),
        });
        rig.stream(20, seconds(1));
        rig.run_for(3 * MINUTE);

        assert_has_each_post_once_and_is_released(&rig, 20);
        assert!(rig.calls(MEMBER)[1..].iter().all(|call| (seconds(120)..seconds(123)).contains(&call.at)));
    }
}

#[test]
fn a_member_that_only_answers_429_costs_few_calls_and_loses_a_post_only_at_the_end_of_its_hold() {
    let mut rig =
        alone(MemberKind::Webhook, RoomSettings { hold: "2h".parse().ok(), ..Default::default() }, |_| {
            after(5, 429)
        });
    rig.stream(180, MINUTE);
    rig.run_for(119 * MINUTE);
    let details = rig.details(MEMBER);
    assert_eq!((details.state, details.waiting), (State::Held, 119));

    rig.run_for(300 * MINUTE);
    assert!(rig.calls(MEMBER).len() < 100, "{}", rig.calls(MEMBER).len());
    assert!((0..180).all(|post| rig.outcomes(post, MEMBER).last().unwrap().1.label() == "gave-up"));
}

#[test]
fn a_rate_limit_covers_first_attempts_and_retries_and_is_nearly_reached() {
    for kind in KINDS {
        let refuses_some =
            |call: Call| after(200, if call.post.is_multiple_of(7) && call.number == 1 { 500 } else { 204 });
        let mut rig = alone(kind, RoomSettings::default(), refuses_some);
        limit_to(&mut rig, 10);
        rig.stream(600, millis(5));
        rig.run_for(seconds(80));

        let calls = rig.calls(MEMBER);
        assert_eq!(delivered(calls).len(), 600);
        assert!(calls.windows(11).all(|calls| calls[10].at - calls[0].at >= seconds(1)));
        assert!(calls[599].at < seconds(600) / 9, "{:?}", calls[599]);
        assert_eq!(rig.details(MEMBER).state, State::Active);
    }
}

#[test]
fn a_rate_limit_holds_from_one_chain_to_the_next() {
    let mut rig = webhook(|_| after(5, 204));
    limit_to(&mut rig, 1);
    rig.stream(10, millis(700));
    rig.run_for(seconds(20));

    assert_eq!(delivered(rig.calls(MEMBER)).len(), 10);
    assert!(rig.calls(MEMBER).windows(2).all(|calls| calls[1].at - calls[0].at >= seconds(1)));
}

#[test]
fn a_member_that_falls_further_and_further_behind_raises_the_alarms_metric_until_it_gains() {
    let mut rig = webhook(|_| after(20, 204));
    let reported = |rig: &Rig| rig.metrics.total(Metric::MembersFallingBehind);
    limit_to(&mut rig, 1);
    rig.stream(600, millis(500));
    rig.run_for(4 * MINUTE);
    assert!(reported(&rig) >= 2);

    let before = reported(&rig);
    limit_to(&mut rig, 0);
    rig.run_for(3 * MINUTE);
    assert_eq!(reported(&rig), before);
    assert_has_each_post_once_and_is_released(&rig, 600);
}

#[test]
fn a_pause_stops_a_member_that_is_catching_up_within_a_second() {
    let mut rig = webhook(|_| after(200, 204));
    limit_to(&mut rig, 20);
    resume_with_backlog(&mut rig, 200);
    rig.run_for(seconds(3));
    rig.set_paused(MEMBER, true);
    let paused = rig.now();

    rig.run_for(MINUTE);
    assert!(rig.calls(MEMBER).last().unwrap().at <= paused + seconds(1));
}

#[test]
fn catching_up_does_not_remove_a_member_that_takes_every_other_post() {
    for kind in KINDS {
        let mut refuses = false;
        let no_grace = RoomSettings { grace: "off".parse().ok(), ..RoomSettings::default() };
        let mut rig = alone(kind, no_grace, move |_| {
            refuses = !refuses;
            if refuses { after(5, 404) } else { after(200, 204) }
        });
        resume_with_backlog(&mut rig, 36);
        rig.run_for(seconds(4));
        assert!(rig.member(MEMBER).is_some() && rig.calls(MEMBER).len() == 36, "{kind:?}");
    }
}

#[test]
fn a_member_that_refuses_every_post_of_its_backlog_is_still_removed() {
    let mut rig = webhook(|call| after(if call.post == 0 { 3_000 } else { 5 }, 410));
    resume_with_backlog(&mut rig, 36);
    rig.run_for(seconds(2));
    assert!(rig.member(MEMBER).is_some(), "its first call may still succeed");

    rig.run_for(seconds(2));
    assert!(rig.member(MEMBER).is_none() && rig.calls(MEMBER).len() < 10);
}

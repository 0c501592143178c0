//! Members that hang, are slow or are down, over minutes and days of a virtual clock: what becomes
//! of their posts, and of everybody else's.

mod rig;

use std::collections::BTreeSet;
use std::slice;
use std::time::Duration;

use postroom_core::delivery::outcome::{Fault, Outcome};
use postroom_core::time::{DAY, MINUTE};
use postroom_core::url::ParticipantUrl;
use postroom_ops::room_settings::RoomSettings;
use postroom_outbound::posta::POST_TIMEOUT;

use self::rig::{Call, Rig};
use crate::harness::gate::Delayed;
use crate::harness::{response, seconds, url};

const HALF_A_SECOND: Duration = Duration::from_millis(500);
const SETTLING: Duration = seconds(15);
const MEASURING: Duration = seconds(120);

fn after(millis: u64, status: u16) -> Delayed {
    (Duration::from_millis(millis), Ok(response(status, "")))
}

fn hang() -> Delayed {
    (POST_TIMEOUT, Err(Fault::Timeout))
}

fn on_one_host(count: usize) -> Vec<ParticipantUrl> {
    (0..count).map(|index| url(&format!("https://crowd.example.net/{index:03}"))).collect()
}

fn delivered(calls: &[Call]) -> BTreeSet<usize> {
    calls.iter().filter(|call| call.succeeded).map(|call| call.post).collect()
}

/// One room with these settings and one member.
fn alone(
    rig_settings: &[(&str, &str)],
    room: RoomSettings,
    behaviour: impl FnMut(Call) -> Delayed + 'static,
) -> (Rig, ParticipantUrl) {
    let (mut rig, member) = (Rig::new(rig_settings), url("https://member.example.net"));
    rig.add_room("same", room);
    rig.add_members(slice::from_ref(&member), behaviour);
    (rig, member)
}

fn holding_for(hold: &str) -> RoomSettings {
    RoomSettings { hold: hold.parse().ok(), ..RoomSettings::default() }
}

/// Posts for two and a quarter minutes, and checks the healthy members of the same room and of
/// another. Without the trouble their first attempts take no time, and their retries five seconds.
/// Returns the rig, and the number of posts.
fn assert_delays_nobody(
    troubled: &[ParticipantUrl],
    interval: Duration,
    behaviour: impl FnMut(Call) -> Delayed + 'static,
) -> (Rig, usize) {
    let (mut rig, healthy) = (Rig::new(&[]), ["https://a.example.net", "https://z.example.net"].map(url));
    let needs_a_retry_now_and_then =
        |call: Call| after(20, if call.post.is_multiple_of(5) && call.number == 1 { 503 } else { 204 });
    rig.add_room("same", RoomSettings::default());
    rig.add_members(troubled, behaviour);
    rig.add_members(&healthy[..1], needs_a_retry_now_and_then);
    rig.add_room("other", RoomSettings::default());
    rig.add_members(&healthy[1..], needs_a_retry_now_and_then);
    let posts = (SETTLING + MEASURING).div_duration_f64(interval).ceil() as usize;
    rig.post(posts, interval);
    rig.run_for(seconds(7));

    for calls in healthy.iter().map(|member| rig.calls(member)) {
        assert_eq!(delivered(calls).len(), posts);
        for call in calls.iter().filter(|call| call.posted >= SETTLING) {
            let first = calls.iter().find(|first| first.post == call.post).unwrap();
            assert!(
                first.at - first.posted <= seconds(1) && call.at - first.at <= seconds(7),
                "{first:?}, {call:?}"
            );
        }
    }
    (rig, posts)
}

#[test]
fn three_hundred_members_that_hang_on_one_host_delay_nobody() {
    assert_delays_nobody(&on_one_host(300), seconds(1), |_| hang());
}

#[test]
fn three_hundred_slow_members_on_one_host_delay_nobody() {
    assert_delays_nobody(&on_one_host(300), seconds(1), |_| after(4_500, 204));
}

#[test]
fn one_member_that_is_too_slow_for_its_room_delays_nobody_and_gets_every_post_in_the_end() {
    let slow = on_one_host(1);
    let (mut rig, posts) = assert_delays_nobody(&slow, HALF_A_SECOND, |_| after(9_000, 204));
    rig.run_for(10 * MINUTE);
    assert_eq!((delivered(rig.calls(&slow[0])).len(), rig.calls(&slow[0]).len()), (posts, posts));
}

#[test]
fn sixty_slow_members_on_one_host_delay_nobody_and_get_every_post_in_the_end() {
    let slow = on_one_host(60);
    let (mut rig, posts) = assert_delays_nobody(&slow, seconds(10), |_| after(6_000, 204));
    rig.run_for(20 * MINUTE);
    assert!(slow.iter().all(|member| delivered(rig.calls(member)).len() == posts));
}

#[test]
fn a_member_that_fails_slowly_delays_nobody() {
    assert_delays_nobody(&on_one_host(1), HALF_A_SECOND, |_| after(4_500, 503));
}

#[test]
fn a_member_that_hangs_at_random_loses_a_post_only_to_real_calls_and_with_a_long_hold_none() {
    for hold in ["default", "1d"] {
        let mut rng = fastrand::Rng::with_seed(1);
        let behaviour = move |_| if rng.u8(..10) < 3 { hang() } else { after(20, 204) };
        let (mut rig, member) =
            alone(&[("POSTROOM_RETRY_SCHEDULE", "5s,30s,30s,30s")], holding_for(hold), behaviour);
        rig.post(299, seconds(1));
        rig.run_for(60 * MINUTE);

        let (calls, arrived) = (rig.calls(&member), delivered(rig.calls(&member)));
        let lost: Vec<usize> = (0..299).filter(|post| !arrived.contains(post)).collect();
        // Five calls in a row hang for one post in 400.
        assert!(lost.len() <= if hold == "1d" { 0 } else { 3 }, "{lost:?}");
        for post in lost {
            let last = calls.iter().rfind(|call| call.post == post).unwrap();
            assert!(last.at + POST_TIMEOUT >= last.posted + seconds(95), "{last:?}");
            assert_eq!(rig.outcomes(post, &member).last().unwrap().label(), "gave-up");
        }
    }
}

#[test]
fn a_member_that_hangs_on_every_tenth_post_gets_each_of_the_others_with_one_call() {
    let is_bad = |post: usize| post % 10 == 9;
    let behaviour = move |call: Call| if is_bad(call.post) { hang() } else { after(20, 204) };
    let (mut rig, member) = alone(&[], RoomSettings::default(), behaviour);
    rig.post(135, seconds(1));
    rig.run_for(60 * MINUTE);
    // A good post can wait for a hung call and, if two have hung in a row, for the first probe.
    let patience = POST_TIMEOUT + seconds(5 + 1);
    for post in 0..135 {
        let calls: Vec<&Call> = rig.calls(&member).iter().filter(|call| call.post == post).collect();
        if is_bad(post) {
            assert!((1..=5).contains(&calls.len()), "{calls:?}");
        } else {
            assert!(calls.len() == 1 && calls[0].at - calls[0].posted <= patience, "{calls:?}");
            assert_eq!(rig.outcomes(post, &member).last(), Some(&Outcome::Delivered));
        }
    }
}

#[test]
fn members_whose_fetches_of_our_keys_are_throttled_all_stay_and_get_every_post() {
    let (mut rig, mut fetches) = (Rig::new(&[]), (0, 0));
    let members: Vec<_> = (0..40).map(|index| url(&format!("https://{index}.example.net"))).collect();
    rig.add_room("same", RoomSettings::default());
    rig.add_members(&members, move |call| {
        fetches = (call.at.as_secs(), if fetches.0 == call.at.as_secs() { fetches.1 + 1 } else { 1 });
        if fetches.1 <= 15 {
            after(20, 204)
        } else {
            (Duration::ZERO, Ok(response(401, r#"{"error":"bad-signature"}"#)))
        }
    });
    rig.post(10, seconds(1));
    rig.run_for(60 * MINUTE);
    assert_eq!(rig.member_count(), 40 + 1);
    assert!(members.iter().all(|member| delivered(rig.calls(member)).len() == 10));
}

#[test]
fn members_that_can_never_verify_us_are_still_removed_however_many_they_are() {
    let mut rig = Rig::new(&[]);
    rig.add_room("same", RoomSettings::default());
    rig.add_members(&on_one_host(5), |_| (Duration::ZERO, Ok(response(401, r#"{"error":"unknown-key"}"#))));
    rig.post(3, MINUTE);
    assert_eq!(rig.member_count(), 5 + 1);
    rig.run_for(60 * MINUTE);
    assert_eq!(rig.member_count(), 1);
}

#[test]
fn a_member_that_is_down_for_two_days_costs_few_calls_and_then_gets_every_post_oldest_first() {
    let (mut rig, member) =
        alone(&[], holding_for("3d"), |call| after(20, if call.at < 2 * DAY { 503 } else { 204 }));
    rig.post(2 * 24 * 60, MINUTE);
    rig.run_for(60 * MINUTE);

    let (arrived, refused): (Vec<Call>, Vec<Call>) =
        rig.calls(&member).iter().partition(|call| call.succeeded);
    assert!(refused.len() <= 200, "{}", refused.len());
    assert_eq!((arrived.len(), delivered(&arrived).len()), (2 * 24 * 60, 2 * 24 * 60));
    // The first is the probe, which may have carried any of them.
    assert!(arrived[1..].is_sorted_by_key(|call| call.post));
}

#[test]
fn under_a_grace_a_minute_of_404s_removes_nobody_and_loses_nothing() {
    let grace = RoomSettings { grace: "1h".parse().ok(), ..RoomSettings::default() };
    let (mut rig, member) = alone(&[], grace, |call| after(20, if call.at < MINUTE { 404 } else { 204 }));
    rig.post(135, seconds(1));
    rig.run_for(10 * MINUTE);
    assert_eq!((rig.member_count(), delivered(rig.calls(&member)).len()), (1 + 1, 135));
}

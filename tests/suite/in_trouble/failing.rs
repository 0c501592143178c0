//! What becomes of a failing member, and of its own posts.

use std::time::Duration;

use postroom_core::delivery::outcome::Outcome;
use postroom_core::room::settings::RoomSettings;
use postroom_core::time::{DAY, MINUTE};
use postroom_ops::members::details::MemberKind;
use postroom_outbound::posta::POST_TIMEOUT;
use postroom_outbound::webhook::WEBHOOK_TIMEOUT;

use super::{Call, KINDS, MEMBER, Rig, after, alone, delivered, hang, on_one_host};
use crate::harness::{response, seconds};

fn holding_for(hold: &str) -> RoomSettings {
    RoomSettings { hold: hold.parse().ok(), ..RoomSettings::default() }
}

#[test]
fn a_member_that_hangs_at_random_loses_a_post_only_to_real_calls_and_with_a_long_hold_none() {
    for (kind, hold) in
        [(MemberKind::Posta, "default"), (MemberKind::Posta, "1d"), (MemberKind::Webhook, "default")]
    {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut rig = Rig::new(kind, &[("POSTROOM_RETRY_SCHEDULE", "5s,30s,30s,30s")]);
        rig.add_room(holding_for(hold));
        rig.add_members(&[MEMBER], move |_| if rng.u8(..10) < 3 { hang() } else { after(20, 204) });
        rig.stream(299, seconds(1));
        rig.run_for(65 * MINUTE);

        let arrived = delivered(rig.calls(MEMBER));
        let lost: Vec<usize> = (0..299).filter(|post| !arrived.contains(post)).collect();
        // Five calls in a row hang for one post in 400.
        let has_short_hold = (kind, hold) == (MemberKind::Posta, "default");
        assert!(lost.len() <= if has_short_hold { 3 } else { 0 }, "{lost:?}");
        for post in lost {
            let last = rig.calls(MEMBER).iter().rfind(|call| call.post == post).unwrap();
            assert!(last.at + POST_TIMEOUT >= last.posted + seconds(95), "{last:?}");
            assert_eq!(rig.outcomes(post, MEMBER).last().unwrap().1.label(), "gave-up");
        }
    }
}

#[test]
fn a_member_that_hangs_on_every_tenth_post_gets_each_of_the_others_with_one_call() {
    let is_bad = |post: usize| post % 10 == 9;
    for (kind, time_out) in [(MemberKind::Posta, POST_TIMEOUT), (MemberKind::Webhook, WEBHOOK_TIMEOUT)] {
        let mut rig =
            alone(
                kind,
                holding_for("2135s"),
                move |call| if is_bad(call.post) { hang() } else { after(20, 204) },
            );
        rig.stream(135, seconds(1));
        rig.run_for(62 * MINUTE);

        // A good post can wait for a hung call and, if two have hung in a row, for the first probe.
        let patience = time_out + seconds(5 + 1);
        for post in 0..135 {
            let calls: Vec<&Call> = rig.calls(MEMBER).iter().filter(|call| call.post == post).collect();
            if is_bad(post) {
                assert!((1..=5).contains(&calls.len()), "{calls:?}");
            } else {
                assert!(calls.len() == 1 && calls[0].at - calls[0].posted <= patience, "{calls:?}");
                assert_eq!(rig.outcomes(post, MEMBER).last(), Some(&(1, Outcome::Delivered)));
            }
        }
    }
}

#[test]
fn members_whose_fetches_of_our_keys_are_throttled_all_stay_and_get_every_post() {
    let members: Vec<_> = (0..40).map(|index| format!("https://{index}.example.net")).collect();
    let mut fetches = (0, 0);
    let mut rig = Rig::new(MemberKind::Posta, &[]);
    rig.add_room(RoomSettings::default());
    rig.add_members(&members, move |call| {
        fetches = (call.at.as_secs(), if fetches.0 == call.at.as_secs() { fetches.1 + 1 } else { 1 });
        if fetches.1 <= 15 {
            after(20, 204)
        } else {
            (Duration::ZERO, Ok(response(401, r#"{"error":"bad-signature"}"#)))
        }
    });
    rig.stream(10, seconds(1));
    rig.run_for(60 * MINUTE);
    assert!(
        members.iter().all(|member| rig.member(member).is_some() && delivered(rig.calls(member)).len() == 10)
    );
}

#[test]
fn members_that_can_never_verify_us_are_still_removed_however_many_they_are() {
    let members = on_one_host(5);
    let mut rig = Rig::new(MemberKind::Posta, &[]);
    rig.add_room(RoomSettings::default());
    rig.add_members(&members, |_| (Duration::ZERO, Ok(response(401, r#"{"error":"unknown-key"}"#))));
    rig.stream(3, MINUTE);
    rig.run_for(3 * MINUTE);
    assert!(members.iter().all(|member| rig.member(member).is_some()));

    rig.run_for(60 * MINUTE);
    assert!(members.iter().all(|member| rig.member(member).is_none()));
}

#[test]
fn a_member_that_is_down_for_two_days_costs_few_calls_and_then_gets_every_post_oldest_first() {
    for (kind, interval) in KINDS.into_iter().zip([MINUTE, 10 * MINUTE]) {
        let posts = (2 * DAY).div_duration_f64(interval) as usize;
        let mut rig =
            alone(kind, holding_for("3d"), |call| after(20, if call.at < 2 * DAY { 503 } else { 204 }));
        rig.stream(posts, interval);
        rig.run_for(2 * DAY + 60 * MINUTE);

        let (arrived, refused): (Vec<Call>, Vec<Call>) =
            rig.calls(MEMBER).iter().partition(|call| call.succeeded);
        assert!(refused.len() <= 200, "{}", refused.len());
        assert_eq!([arrived.len(), delivered(&arrived).len()], [posts; 2]);
        // The first is the probe, which may have carried any of them.
        assert!(arrived[1..].is_sorted_by_key(|call| call.post));
    }
}

#[test]
fn under_a_grace_a_minute_of_404s_removes_nobody_and_loses_nothing() {
    for kind in KINDS {
        let grace = RoomSettings { grace: "1h".parse().ok(), ..RoomSettings::default() };
        let mut rig = alone(kind, grace, |call| after(20, if call.at < MINUTE { 404 } else { 204 }));
        rig.stream(135, seconds(1));
        rig.run_for(12 * MINUTE);
        assert!(rig.member(MEMBER).is_some());
        assert_eq!(delivered(rig.calls(MEMBER)).len(), 135);
    }
}

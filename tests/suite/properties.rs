//! Seeded property tests.

use std::time::Duration;

use postroom_core::posta::envelope::Envelope;
use postroom_core::posta::payload::{Payload, PayloadJson, says_leave};
use postroom_core::time::Timestamp;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_runtime::platform::Random;
use postroom_stack::participant::Participant;
use postroom_store::retry::Backoff;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::harness::url;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn alice() -> Participant {
    Participant::new(url("https://alice.example"), "Alice", &[1; 32]).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_canonical_url_is_its_own_canonical_form_and_is_what_the_client_requests(
        text in r"(https|HTTPS|http)://[a-zA-Z0-9üß.-]{1,8}(\.example)?(:[0-9]{1,5})?(/[a-zA-Z0-9.%2eE@:~'|?# ]{0,4}){0,3}",
    ) {
        if let Ok(canonical) = ParticipantUrl::parse(&text, UrlPolicy::PublicAndLoopback) {
            prop_assert_eq!(ParticipantUrl::parse(canonical.as_str(), UrlPolicy::PublicAndLoopback), Ok(canonical.clone()));
            let requested = reqwest::Url::parse(canonical.as_str()).unwrap();
            prop_assert_eq!(requested.as_str().trim_end_matches('/'), canonical.as_str());
        }
    }

    #[test]
    fn case_default_port_and_trailing_slashes_never_make_another_url(
        host in "[a-zåü]{1,10}\\.example", path in "(/[a-zA-Z0-9]{1,5}){0,3}", port in "(:443)?", slashes in "/{0,3}",
    ) {
        let plain = ParticipantUrl::parse(&format!("https://{host}{path}"), UrlPolicy::Public).unwrap();
        let spelled = format!("HTTPS://{}{port}{path}{slashes}", host.to_uppercase());
        prop_assert_eq!(ParticipantUrl::parse(&spelled, UrlPolicy::Public), Ok(plain));
    }

    #[test]
    fn any_text_and_id_survive_signing_and_parsing(text in "(?s).{0,200}", id in "(?s).{1,60}") {
        prop_assume!(!says_leave(&text));
        let (alice, room) = (alice(), url("https://rooms.example/a"));
        let signed = alice.sign(&room, &id, &PayloadJson::text(&text), NOW);
        let addressed = Envelope::parse(&signed.body).unwrap().addressed_to(&room, signed.signature, NOW, UrlPolicy::Public).unwrap();
        let verified = addressed.verify(&alice.document()).unwrap();
        prop_assert_eq!((verified.id(), verified.payload()), (id.as_str(), &Payload::Text(text)));
    }

    #[test]
    fn no_envelope_with_a_changed_byte_verifies(place: prop::sample::Index, change in 1..=255_u8) {
        let (alice, room) = (alice(), url("https://rooms.example/a"));
        let mut signed = alice.sign(&room, "1", &PayloadJson::text("hello"), NOW);
        *place.get_mut(&mut signed.body) ^= change;
        let addressed = Envelope::parse(&signed.body).and_then(|envelope| envelope.addressed_to(&room, signed.signature, NOW, UrlPolicy::Public));
        prop_assert!(addressed.and_then(|addressed| addressed.verify(&alice.document())).is_err());
    }

    #[test]
    fn a_wait_is_the_last_one_doubled_or_the_cap_and_jitter_takes_at_most_half(
        first: u64, cap: u64, shifts in (0..64, 0..64), retry in prop_oneof![0..100_u32, 0..u32::MAX - 1], seed: u64,
    ) {
        let backoff = Backoff { max_retries: u32::MAX, first: Duration::from_nanos(first >> shifts.0), cap: Duration::from_secs(cap >> shifts.1) };
        let wait = backoff.wait(retry).unwrap();
        prop_assert_eq!(backoff.wait(retry + 1), Some(wait.saturating_mul(2).min(backoff.cap)));
        prop_assert!((wait / 2..=wait).contains(&Random::seeded(seed).jitter(wait)));
    }
}

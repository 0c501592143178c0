//! A seeded simulation of the real handlers and engines, on a virtual clock and under faults.
//!
//! [`scheduler`] lets one call through at a time, so that a seed reproduces its run. [`model`]
//! checks the promises from what the members saw and from the order of the store's commits.
//! `docs/promises.md` has the commands.

mod deliver;
mod members;
mod model;
mod operator;
mod publisher;
mod rooms;
mod scheduler;
mod workload;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;

use parking_lot::Mutex;

use self::scheduler::{Simulation, Tally};

const QUICK_SEEDS: Range<u64> = 0..16;

/// `POSTROOM_SIM_SEEDS` is one seed, or a range such as `0..2000`.
fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("POSTROOM_SIM_SEEDS") else { return QUICK_SEEDS };
    let number =
        |text: &str| text.parse::<u64>().expect("POSTROOM_SIM_SEEDS is a seed, or a range such as 0..2000");
    seeds
        .split_once("..")
        .map_or_else(|| number(&seeds)..number(&seeds) + 1, |(first, end)| number(first)..number(end))
}

fn run(seeds: impl Iterator<Item = u64>) -> Vec<Result<Tally, u64>> {
    seeds.map(|seed| catch_unwind(|| Simulation::run(seed).tally.clone()).map_err(|_| seed)).collect()
}

#[test]
fn the_promises_hold_under_faults() {
    let seeds = seeds();
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let unclaimed = Mutex::new(seeds.clone());
    let results: Vec<Result<Tally, u64>> = std::thread::scope(|scope| {
        let work = || run(std::iter::from_fn(|| unclaimed.lock().next()));
        let shares: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });
    let failed: Vec<u64> = results.iter().filter_map(|result| result.as_ref().err().copied()).collect();
    assert!(
        failed.is_empty(),
        "{} seeds failed; run one again with POSTROOM_SIM_SEEDS=<seed>: {failed:?}",
        failed.len()
    );

    let mut total = BTreeMap::<String, usize>::new();
    for (what, count) in results.into_iter().flatten().flatten() {
        *total.entry(what).or_default() += count;
    }
    println!("{} schedules: {total:#?}", seeds.end - seeds.start);
    if seeds.end - seeds.start >= QUICK_SEEDS.end {
        for what in [
            "pack",
            "unpacked",
            "removal",
            "reset",
            "failure counted",
            "kill",
            "AppliedThen500",
            "repeated job",
            "repeated record",
            "ban",
            "held",
            "down",
            "released",
            "contested hand-over",
            "paused",
            "gave up",
            "lost probe",
            "repeated probe",
            "killed probe",
            "event",
            "notice",
            "webhook removal",
            "webhook delivery",
            "taken by deliver",
            "relief",
            "job recorded in parts",
            "throttled",
            "limited call",
            "401 counted",
            "caught up",
        ] {
            assert!(
                total.contains_key(what),
                "no schedule had a {what}, so the promises were not put to the test"
            );
        }
    }
}

#[test]
fn a_seed_reproduces_its_run() {
    let [first, second, other] = [3, 3, 4].map(|seed| Simulation::run(seed).trace.clone());
    assert_eq!(first, second);
    assert_ne!(first, other);
}

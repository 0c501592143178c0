//! The benchmark's results, as JSON or for a person.

use std::time::Duration;

use anyhow::Result;
use postroom_stack::template::Template;
use serde::Serialize;

use super::meter::Counts;
use super::pipeline::Measured;
use super::timing::Timed;
use super::{Bench, prices};
use crate::output::{columns, say};

pub struct Baselines {
    pub bare_loop: Timed,
    pub one_per_job: Measured,
}

#[derive(Serialize)]
pub struct Report {
    members: u32,
    posts: u32,
    deliveries: usize,
    missing: usize,
    seconds: f64,
    deliveries_per_second: f64,
    cpu_microseconds_per_delivery: f64,
    latency_ms: Latency,
    counted: Counts,
    request_usd_per_million: f64,
    with_lambda_time_usd_per_million: f64,
    beside: Beside,
    ratio_to_bare_loop: Option<f64>,
    ratio_to_one_member_per_job: Option<f64>,
    bare_loop: Option<Baseline>,
    one_member_per_job: Option<Baseline>,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p99: f64,
    last_member: f64,
}

/// Costs that are in neither figure above.
#[derive(Serialize)]
struct Beside {
    document_fetches_usd_per_million: f64,
    posts_usd_per_million: f64,
    logs_usd_per_million: f64,
    transfer_usd_per_million: f64,
    room_of_ten_request_usd_per_million: f64,
    idle_month_usd: f64,
}

#[derive(Serialize)]
struct Baseline {
    deliveries_per_second: f64,
    cpu_microseconds_per_delivery: f64,
    request_usd_per_million: Option<f64>,
}

impl Baseline {
    fn new(timed: Timed, request_usd_per_million: Option<f64>) -> Self {
        Self {
            deliveries_per_second: timed.per_second(),
            cpu_microseconds_per_delivery: timed.cpu_micros_each(),
            request_usd_per_million,
        }
    }
}

impl Latency {
    fn of(run: &Measured) -> Self {
        let mut all: Vec<Duration> = run.latencies.concat();
        all.sort();
        let at = |percent: usize| {
            all.get(all.len().saturating_sub(1) * percent / 100)
                .map_or(0.0, |latency| latency.as_secs_f64() * 1e3)
        };
        Self { p50: at(50), p99: at(99), last_member: at(100) }
    }
}

impl Report {
    pub fn new(
        bench: &Bench,
        template: &Template,
        missing: usize,
        [paced, burst, ten]: [&Measured; 3],
        baselines: Option<&Baselines>,
    ) -> Result<Self> {
        let (rate, requests) = (burst.timed.per_second(), prices::requests(paced));
        let lambda_time = prices::lambda_time(paced, template, bench.members.div_ceil(bench.hosts) as usize)?;
        Ok(Self {
            members: bench.members,
            posts: bench.posts,
            deliveries: burst.timed.deliveries,
            missing,
            seconds: burst.timed.elapsed.as_secs_f64(),
            deliveries_per_second: rate,
            cpu_microseconds_per_delivery: burst.timed.cpu_micros_each(),
            latency_ms: Latency::of(paced),
            counted: paced.counts,
            request_usd_per_million: requests,
            with_lambda_time_usd_per_million: requests + lambda_time,
            beside: Beside {
                document_fetches_usd_per_million: prices::document_fetches(template)?,
                posts_usd_per_million: prices::posts(paced),
                logs_usd_per_million: prices::logs(paced),
                transfer_usd_per_million: prices::transfer(paced),
                room_of_ten_request_usd_per_million: prices::requests(ten),
                idle_month_usd: prices::idle_month(template),
            },
            ratio_to_bare_loop: baselines.map(|baselines| rate / baselines.bare_loop.per_second()),
            ratio_to_one_member_per_job: baselines
                .map(|baselines| rate / baselines.one_per_job.timed.per_second()),
            bare_loop: baselines.map(|baselines| Baseline::new(baselines.bare_loop, None)),
            one_member_per_job: baselines.map(|Baselines { one_per_job, .. }| {
                Baseline::new(one_per_job.timed, Some(prices::requests(one_per_job)))
            }),
        })
    }

    pub fn print(&self) -> Result<()> {
        let Self {
            members,
            posts,
            deliveries,
            missing,
            latency_ms: Latency { p50, p99, last_member },
            counted,
            beside,
            ..
        } = self;
        say(&format!("{posts} posts to {members} members: {deliveries} deliveries, {missing} missing."))?;
        if cfg!(debug_assertions) {
            say("This is a debug build, so its speed means little. Use --release.")?;
        }
        let speed = |rate: f64, cpu: f64| format!("{rate:.0} a second, {cpu:.0} µs of CPU each");
        let mut rows = vec![
            ("postroom", speed(self.deliveries_per_second, self.cpu_microseconds_per_delivery)),
            (
                "from 204 to arrival",
                format!("p50 {p50:.1} ms, p99 {p99:.1} ms, last member {last_member:.1} ms"),
            ),
        ];
        for (name, baseline) in
            [("bare loop", &self.bare_loop), ("one member per job", &self.one_member_per_job)]
        {
            if let Some(Baseline {
                deliveries_per_second: rate, cpu_microseconds_per_delivery: cpu, ..
            }) = *baseline
            {
                rows.push((
                    name,
                    format!(
                        "{}; postroom makes {:.2} times that",
                        speed(rate, cpu),
                        self.deliveries_per_second / rate
                    ),
                ));
            }
        }
        section("Speed", rows)?;
        section(
            "Counted",
            vec![
                (
                    "DynamoDB",
                    format!(
                        "{:.0} read units, {:.0} write units",
                        counted.dynamodb_read_units, counted.dynamodb_write_units
                    ),
                ),
                (
                    "Requests",
                    format!("{} to SQS, {} to Lambda", counted.sqs_requests, counted.lambda_requests),
                ),
            ],
        )?;

        let usd = |(name, amount): (&'static str, f64)| (name, format!("${amount:.3}"));
        let one_per_job =
            self.one_member_per_job.as_ref().and_then(|baseline| baseline.request_usd_per_million);
        let costs = [
            ("those requests", self.request_usd_per_million),
            ("with Lambda time, members answering in 200 ms", self.with_lambda_time_usd_per_million),
            ("for comparison: SNS", prices::SNS_DELIVERY),
        ];
        let comparison = one_per_job.map(|amount| ("for comparison: one member per job, requests", amount));
        section("Cost of a million deliveries", costs.into_iter().chain(comparison).map(usd).collect())?;
        let others = [
            ("if each member fetches the room's keys each time", beside.document_fetches_usd_per_million),
            ("the posts' own API requests", beside.posts_usd_per_million),
            ("logs", beside.logs_usd_per_million),
            ("data transfer", beside.transfer_usd_per_million),
        ];
        section("On top of that, per million", others.map(usd).into())?;
        let elsewhere = [
            ("a million deliveries in a room of 10, requests", beside.room_of_ten_request_usd_per_million),
            ("an idle month", beside.idle_month_usd),
        ];
        section("Other cases", elsewhere.map(usd).into())?;
        say("")?;
        say("These figures come from emulators and a price list, not from AWS.")
    }
}

fn section(title: &str, rows: Vec<(&str, String)>) -> Result<()> {
    say("")?;
    say(title)?;
    columns(rows.into_iter().map(|(name, value)| vec![format!("  {name}"), value]))
}

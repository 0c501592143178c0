//! `postroom bench`: the real handlers on the local stack, against members on loopback.
//! `docs/performance.md` explains the method.

mod bare_loop;
mod members;
mod meter;
mod pipeline;
mod prices;
mod report;
mod timing;
mod trouble;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use postroom_core::limits::JOB_MEMBERS;

use self::members::Members;
use self::meter::LogBytes;
use self::pipeline::Pipeline;
use self::report::{Baselines, Report};
use self::trouble::Trouble;
use crate::output;

/// One member per job is slow, so that baseline stops at about this many deliveries.
const BASELINE_DELIVERIES: u32 = 5_000;

#[derive(Debug, Clone, Args)]
pub struct Bench {
    /// Members that receive each post
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    members: u32,
    /// Texts of 200 bytes in each measurement
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(1..=10_000))]
    posts: u32,
    /// Hosts that the members are spread over
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    hosts: u32,
    /// Reach the members by HTTPS
    #[arg(long)]
    tls: bool,
    /// How long a member takes to answer, such as 200ms
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = latency)]
    latency: Duration,
    /// The share of members that never answer, such as 0.05 or 5%
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
    hanging: f64,
    /// Instead of speed and cost, measure how far members in this kind of trouble delay healthy ones
    #[arg(long, value_name = "KIND", conflicts_with_all = ["members", "posts", "hosts", "tls", "latency", "hanging"])]
    trouble: Option<Trouble>,
    /// How long to measure that for, from 15 seconds after the trouble starts
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration, requires = "trouble")]
    duration: Duration,
    /// Leave out the bare loop and one member per job
    #[arg(long)]
    no_baselines: bool,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

fn latency(typed: &str) -> Result<Duration> {
    let latency = humantime::parse_duration(typed)?;
    ensure!(
        latency <= Duration::from_secs(4),
        "a member that takes longer than 4s is one that hangs; use --hanging"
    );
    Ok(latency)
}

fn share(typed: &str) -> Result<f64> {
    let share = typed.strip_suffix('%').map_or_else(
        || typed.parse(),
        |percent| percent.trim().parse().map(|percent: f64| percent / 100.0),
    )?;
    ensure!((0.0..1.0).contains(&share), "give a share from 0 to below 1, such as 0.05 or 5%");
    Ok(share)
}

impl Bench {
    pub async fn run(mut self) -> Result<()> {
        self.hosts = self.hosts.min(self.members);
        // Both ends of every connection are in this process. macOS refuses an unlimited number.
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard)
            .or_else(|_| setrlimit(Resource::RLIMIT_NOFILE, soft.max(10_240), hard))?;
        if let Some(trouble) = self.trouble {
            let report = trouble::measure(trouble, self.duration).await?;
            return if self.json { output::json(&report) } else { report.print() };
        }
        let logs = LogBytes::start()?;
        let progress = output::progress("Delivering", None);
        let members = Members::start(&self, progress.clone())?;

        let pipeline = Pipeline::start(&members, JOB_MEMBERS, &logs).await?;
        let paced = pipeline.one_at_a_time(self.posts).await?;
        let burst = pipeline.all_at_once(self.posts).await?;
        let (sample, template, mut missing) =
            (pipeline.sample().await?, pipeline.template(), pipeline.stop());

        let mut baselines = None;
        if !self.no_baselines {
            let bare_loop = bare_loop::run(&members, &sample, self.posts).await?;
            let pipeline = Pipeline::start(&members, 1, &logs).await?;
            let one_per_job =
                pipeline.all_at_once((BASELINE_DELIVERIES / self.members).clamp(1, self.posts)).await?;
            missing += pipeline.stop();
            baselines = Some(Baselines { bare_loop, one_per_job });
        }

        let ten = Members::start(
            &Self { members: 10, hosts: 10, latency: Duration::ZERO, hanging: 0.0, ..self.clone() },
            progress.clone(),
        )?;
        let pipeline = Pipeline::start(&ten, JOB_MEMBERS, &logs).await?;
        let room_of_ten = pipeline.one_at_a_time(3).await?;
        missing += pipeline.stop();
        progress.finish_and_clear();

        let report =
            Report::new(&self, &template, missing, [&paced, &burst, &room_of_ten], baselines.as_ref())?;
        let printed = if self.json { output::json(&report) } else { report.print() };
        ensure!(missing == 0, "{missing} deliveries did not arrive");
        printed
    }
}

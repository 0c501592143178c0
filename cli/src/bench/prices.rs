//! From counts to US dollars, at the list prices of US regions in late 2026, without free tiers.

use anyhow::Result;
use postroom_stack::Function;
use postroom_stack::template::Template;

use super::pipeline::Measured;

// Per million.
const READ_UNIT: f64 = 0.125;
const WRITE_UNIT: f64 = 0.625;
const SQS_REQUEST: f64 = 0.40;
const SQS_FAIR_REQUEST: f64 = 0.50;
const LAMBDA_REQUEST: f64 = 0.20;
const GB_SECOND: f64 = 16.67;
const API_REQUEST: f64 = 1.00;
const SNS_PUBLISH: f64 = 0.50;
pub const SNS_DELIVERY: f64 = 0.60;

// Per gigabyte.
const LOGS: f64 = 0.50;
const TRANSFER: f64 = 0.09;

// Per month.
const SECRET: f64 = 0.40;
const ALARM_METRIC: f64 = 0.10;
const CUSTOM_METRIC: f64 = 0.30;
const FREE_ALARM_METRICS: usize = 10;

// The model's assumptions.
const MEMBER_SECONDS: f64 = 0.200;
const AWS_CALL_SECONDS: f64 = 0.010;
const DOCUMENT_SECONDS: f64 = 0.002;
const MEGABYTES_PER_CPU: f64 = 1769.0;
/// Lambda's own start and report lines, and our metric's.
const LOG_BYTES_PER_INVOCATION: usize = 700;
/// Five pollers for each of two queues, three long polls a minute, thirty days.
const IDLE_POLLS: f64 = 5.0 * 2.0 * 3.0 * 60.0 * 24.0 * 30.0;

/// DynamoDB, SQS and Lambda requests, per million deliveries.
pub fn requests(run: &Measured) -> f64 {
    let counts = &run.counts;
    let total = counts.dynamodb_read_units * READ_UNIT
        + counts.dynamodb_write_units * WRITE_UNIT
        + counts.sqs_requests as f64 * SQS_FAIR_REQUEST
        + counts.lambda_requests as f64 * LAMBDA_REQUEST;
    total / run.timed.deliveries as f64
}

/// Lambda time per million deliveries, if members answer in 200 ms. It errs high: no two AWS
/// calls or batches overlap, and deliver is charged the CPU of the engines and the members as well.
pub fn lambda_time(run: &Measured, template: &Template) -> Result<f64> {
    let mut gb_seconds = 0.0;
    for function in Function::ALL {
        let (counts, megabytes) = (run.counts.functions[function as usize], megabytes(template, function)?);
        let mut seconds = counts.aws_calls as f64 * AWS_CALL_SECONDS;
        if function == Function::Deliver {
            seconds += (counts.invocations + counts.batches_taken) as f64 * MEMBER_SECONDS
                + counts.seconds_waited as f64
                + run.timed.cpu.as_secs_f64() * MEGABYTES_PER_CPU / megabytes;
        }
        gb_seconds += seconds * megabytes / 1024.0;
    }
    Ok(gb_seconds * GB_SECOND / run.timed.deliveries as f64)
}

/// From a cost for a million deliveries to that for a million posts, with the requests that bring those in.
pub fn for_posts(run: &Measured, per_million_deliveries: f64) -> f64 {
    per_million_deliveries * deliveries_per_post(run) + API_REQUEST
}

/// For a million posts in a month. Of the metrics, only `PostsAccepted` is billed while nothing fails.
pub fn logs_and_metrics(run: &Measured) -> f64 {
    logs(run) * deliveries_per_post(run) + CUSTOM_METRIC
}

pub fn sns_posts(run: &Measured) -> f64 {
    SNS_PUBLISH + SNS_DELIVERY * deliveries_per_post(run)
}

fn deliveries_per_post(run: &Measured) -> f64 {
    run.timed.deliveries as f64 / run.latencies.len() as f64
}

/// Per million deliveries, if every member fetches the room's actor document every time.
pub fn document_fetches(template: &Template) -> Result<f64> {
    Ok(API_REQUEST
        + LAMBDA_REQUEST
        + DOCUMENT_SECONDS * megabytes(template, Function::Ingest)? / 1024.0 * GB_SECOND)
}

/// The API requests that bring the posts in, per million deliveries.
pub fn posts(run: &Measured) -> f64 {
    run.latencies.len() as f64 * API_REQUEST / run.timed.deliveries as f64
}

pub fn logs(run: &Measured) -> f64 {
    let bytes = run.log_bytes + run.counts.lambda_requests * LOG_BYTES_PER_INVOCATION;
    bytes as f64 / run.timed.deliveries as f64 * LOGS / 1e3
}

/// The requests alone, without TLS handshakes.
pub fn transfer(run: &Measured) -> f64 {
    run.request_bytes as f64 * TRANSFER / 1e3
}

/// CloudWatch's free alarms are taken off, since they are free for as long as the account lasts.
pub fn idle_month(template: &Template) -> f64 {
    let alarms = template.alarm_metrics().saturating_sub(FREE_ALARM_METRICS);
    SECRET + IDLE_POLLS / 1e6 * SQS_REQUEST + alarms as f64 * ALARM_METRIC
}

fn megabytes(template: &Template, function: Function) -> Result<f64> {
    template.property(function.resource(), "MemorySize")
}

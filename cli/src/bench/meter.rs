//! Counts what AWS would bill for, where the functions' requests leave the SDK.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use parking_lot::Mutex;
use postroom_runtime::logs;
use postroom_runtime::settings::Settings;
use postroom_stack::{Function, call_buffered};
use serde::Serialize;
use serde_json::Value;

/// SQS bills each 64 KB of a request.
const SQS_CHUNK: usize = 64 * 1024;

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub dynamodb_read_units: f64,
    pub dynamodb_write_units: f64,
    pub sqs_requests: usize,
    pub lambda_requests: usize,
    #[serde(skip)]
    pub functions: [FunctionCounts; Function::ALL.len()],
}

#[derive(Debug, Clone, Copy, Default)]
pub struct FunctionCounts {
    pub invocations: usize,
    pub aws_calls: usize,
    /// That it has taken from the job queue itself.
    pub batches_taken: usize,
    /// Spent in its looks at that queue that found nothing.
    pub seconds_waited: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Meter(Arc<Mutex<Counts>>);

impl Meter {
    /// Returns the counts and starts again from zero.
    pub fn take(&self) -> Counts {
        std::mem::take(&mut self.0.lock())
    }

    /// An invocation from a queue is also a receive and a delete.
    pub fn invoked(&self, function: Function, message_bytes: usize) {
        let mut counts = self.0.lock();
        counts.lambda_requests += 1;
        counts.functions[function as usize].invocations += 1;
        if function == Function::Deliver {
            counts.sqs_requests += message_bytes.div_ceil(SQS_CHUNK) + 1;
        }
    }
}

/// Emulators answer in microseconds, which hides calls that are made one after another.
#[derive(Debug)]
pub struct Delayed {
    pub http: SharedHttpConnector,
    pub latency: Duration,
}

impl HttpConnector for Delayed {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        if self.latency.is_zero() {
            return self.http.call(request);
        }
        let http = self.http.clone();
        let delay = tokio::time::sleep(self.latency);
        HttpConnectorFuture::new(async move {
            delay.await;
            http.call(request).await
        })
    }
}

#[derive(Debug)]
pub struct Metered {
    pub http: SharedHttpConnector,
    pub meter: Meter,
    pub function: Function,
}

impl Metered {
    fn receive(&self, request: HttpRequest, body: &str) -> HttpConnectorFuture {
        let wait = serde_json::from_str::<Value>(body).ok().and_then(|body| body["WaitTimeSeconds"].as_u64());
        let http = self.http.clone();
        let meter = self.meter.clone();
        let function = self.function;

        HttpConnectorFuture::new(async move {
            let answer = call_buffered(&http, request).await?;
            let has_batch =
                String::from_utf8_lossy(answer.body().bytes().unwrap_or_default()).contains("ReceiptHandle");
            let counts = &mut meter.0.lock().functions[function as usize];
            if has_batch {
                counts.batches_taken += 1;
            } else {
                counts.seconds_waited += wait.unwrap_or(0);
            }
            Ok(answer)
        })
    }
}

impl HttpConnector for Metered {
    fn call(&self, mut request: HttpRequest) -> HttpConnectorFuture {
        let target = request.headers().get("x-amz-target").unwrap_or_default().to_owned();
        let body = String::from_utf8_lossy(request.body().bytes().unwrap_or_default()).into_owned();
        self.meter.0.lock().functions[self.function as usize].aws_calls += 1;
        if target.starts_with("AmazonSQS") {
            self.meter.0.lock().sqs_requests += body.len().div_ceil(SQS_CHUNK);
            let is_receive = target.ends_with("ReceiveMessage");
            return if is_receive { self.receive(request, &body) } else { self.http.call(request) };
        }
        // The engine checks no signature, so the request can be made to ask what it consumed.
        let asking = body.replacen('{', r#"{"ReturnConsumedCapacity":"TOTAL","#, 1);
        request.headers_mut().insert("content-length", asking.len().to_string());
        *request.body_mut() = asking.into();
        let (http, meter) = (self.http.clone(), self.meter.clone());
        HttpConnectorFuture::new(async move {
            let answer = call_buffered(&http, request).await?;
            let reported = reported_units(answer.body().bytes().unwrap_or_default()).unwrap_or(0.0);
            // AWS also bills a missing item and a failed condition, which an engine may not report.
            let items = body.matches(r#""pk":{"#).count().max(1) as f64;
            let mut counts = meter.0.lock();
            match target.rsplit('.').next() {
                Some("Query") => counts.dynamodb_read_units += reported.max(1.0),
                Some("GetItem" | "BatchGetItem") => counts.dynamodb_read_units += reported.max(items),
                Some("TransactWriteItems") => counts.dynamodb_write_units += reported.max(2.0 * items),
                _ => counts.dynamodb_write_units += reported.max(1.0),
            }
            drop(counts);
            Ok(answer)
        })
    }
}

/// Parses only the end of the answer, to keep the meter's own cost out of the measurement.
fn reported_units(answer: &[u8]) -> Option<f64> {
    let (_, rest) = std::str::from_utf8(answer).ok()?.rsplit_once(r#""ConsumedCapacity":"#)?;
    match serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()? {
        Value::Array(tables) => tables.iter().map(|table| table["CapacityUnits"].as_f64()).sum(),
        table => table["CapacityUnits"].as_f64(),
    }
}

/// The functions log as they do on Lambda, and the bytes are counted.
#[derive(Debug, Clone, Default)]
pub struct LogBytes(Arc<AtomicUsize>);

impl LogBytes {
    pub fn start() -> Result<Self> {
        let counter = Self::default();
        let writer = counter.clone();
        tracing::subscriber::set_global_default(logs::json(
            logs::filter(&Settings::default())?,
            move || writer.clone(),
        ))?;
        Ok(counter)
    }

    pub fn take(&self) -> usize {
        self.0.swap(0, Ordering::Relaxed)
    }
}

impl Write for LogBytes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.fetch_add(bytes.len(), Ordering::Relaxed);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

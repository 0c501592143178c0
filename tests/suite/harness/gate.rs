//! Every call that a handler makes stops here, until a scheduler lets it through.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use async_trait::async_trait;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use parking_lot::Mutex;
use postroom_core::delivery::outcome::Fault;
use postroom_core::time::Timestamp;
use postroom_outbound::{HttpClient, Response};
use postroom_runtime::clock::Clock;
use postroom_runtime::platform::Platform;
use postroom_stack::{Function, Wiring};

use serde_json::json;

use super::faults::{Outcome, respond};
use super::tap::Call;

/// One invocation, or one command of an operator.
pub type TaskId = usize;

/// An answer, and how long it takes to come.
pub type Delayed = (Duration, Result<Response, Fault>);

#[derive(Debug)]
pub enum Request {
    /// From a function, or from an operator.
    Aws(Option<Function>, Box<HttpRequest>, oneshot::Sender<Outcome>),
    /// With the time at which it was made.
    Outbound(Box<postroom_outbound::Request>, Timestamp, oneshot::Sender<Delayed>),
}

impl Request {
    pub fn is_update(&self) -> bool {
        self.as_aws(".UpdateItem").is_some()
    }

    /// How long it may wait for a message, if it is a `ReceiveMessage`.
    pub fn long_poll(&self) -> Option<Duration> {
        let call = Call::of(Function::Deliver, self.as_aws(".ReceiveMessage")?);
        call.body["WaitTimeSeconds"].as_u64().map(Duration::from_secs)
    }

    fn as_aws(&self, operation: &str) -> Option<&HttpRequest> {
        let Self::Aws(_, request, _) = self else { return None };
        request.headers().get("x-amz-target")?.ends_with(operation).then_some(request)
    }

    pub fn mentions(&self, text: &str) -> bool {
        let Self::Aws(_, request, _) = self else { return false };
        String::from_utf8_lossy(request.body().bytes().unwrap_or_default()).contains(text)
    }

    /// Its caller was killed, or has timed out.
    pub fn is_abandoned(&self) -> bool {
        match self {
            Self::Aws(.., reply) => reply.is_canceled(),
            Self::Outbound(.., reply) => reply.is_canceled(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Gate {
    /// The calls of the task that is being polled.
    arrived: Arc<Mutex<Vec<Request>>>,
    clock: Arc<dyn Clock>,
    /// How long each of deliver's calls to AWS takes.
    latency: Duration,
}

impl Gate {
    pub fn new(clock: Arc<dyn Clock>, latency: Duration) -> Self {
        Self { arrived: Arc::default(), clock, latency }
    }

    /// Leads all of the functions' calls through this gate.
    pub fn wiring(&self, platform: Platform) -> Wiring {
        let (for_aws, for_members) = (self.clone(), self.clone());
        Wiring {
            platform,
            aws_http: Arc::new(move |function| {
                SharedHttpConnector::new(GatedAws(for_aws.clone(), Some(function)))
            }),
            outbound: Arc::new(move |_| Ok(Arc::new(for_members.clone()))),
        }
    }

    pub fn take_arrivals(&self) -> Vec<Request> {
        std::mem::take(&mut self.arrived.lock())
    }

    async fn wait<T>(self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> T {
        let (reply, answer) = oneshot::channel();
        self.arrived.lock().push(request(reply));
        answer.await.unwrap()
    }
}

#[async_trait]
impl HttpClient for Gate {
    async fn send(&self, request: postroom_outbound::Request) -> Result<Response, Fault> {
        let (delay, answer) =
            self.clone().wait(|reply| Request::Outbound(Box::new(request), self.clock.now(), reply)).await;
        if !delay.is_zero() {
            self.clock.timer(delay).await;
        }
        answer
    }
}

#[derive(Debug)]
pub struct GatedAws(pub Gate, pub Option<Function>);

impl HttpConnector for GatedAws {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (gate, caller) = (self.0.clone(), self.1);
        HttpConnectorFuture::new(async move {
            if caller == Some(Function::Deliver) && !gate.latency.is_zero() {
                gate.clock.timer(gate.latency).await;
            }
            gate.wait(move |reply| Request::Aws(caller, Box::new(request), reply)).await
        })
    }
}

/// What SQS answers to `ReceiveMessage`, for messages given by id and body. Each id is its own receipt.
pub fn received<'a>(messages: impl IntoIterator<Item = (usize, &'a str)>) -> Outcome {
    let message = |(id, body): (usize, &str)| json!({"MessageId": id.to_string(), "ReceiptHandle": id.to_string(), "Body": body});
    Ok(respond(200, &json!({"Messages": Vec::from_iter(messages.into_iter().map(message))})))
}

/// What SQS answers to a batch of which no entry fails.
pub fn all_done() -> Outcome {
    Ok(respond(200, &json!({"Successful": [], "Failed": []})))
}

/// A future that a scheduler polls by hand.
pub struct Polled<T> {
    future: LocalBoxFuture<'static, T>,
    woken: Arc<Woken>,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

impl<T> Polled<T> {
    pub fn new(future: LocalBoxFuture<'static, T>) -> Self {
        Self { future, woken: Arc::new(Woken(true.into())) }
    }

    /// `None` if nothing has woken it since it was last polled.
    pub fn poll_if_woken(&mut self) -> Option<Poll<T>> {
        let is_woken = self.woken.0.swap(false, Ordering::SeqCst);
        is_woken
            .then(|| self.future.as_mut().poll(&mut Context::from_waker(&Waker::from(self.woken.clone()))))
    }
}

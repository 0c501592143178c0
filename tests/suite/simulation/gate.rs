//! Every call that a handler makes stops here, until the scheduler lets it through.

use std::sync::Arc;

use async_trait::async_trait;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use futures::channel::oneshot;
use parking_lot::Mutex;
use postroom_core::delivery::outcome::Fault;
use postroom_outbound::{HttpClient, Response};
use postroom_runtime::clock::Clock;
use postroom_stack::Function;

use crate::harness::faults::Outcome;

/// One invocation, or one command of an operator.
pub type TaskId = usize;

#[derive(Debug)]
pub enum Request {
    /// From a function, or from an operator.
    Aws(Option<Function>, Box<HttpRequest>, oneshot::Sender<Outcome>),
    Outbound(Box<postroom_outbound::Request>, oneshot::Sender<Result<Response, Fault>>),
}

impl Request {
    /// Its caller was killed, or has timed out.
    pub fn is_abandoned(&self) -> bool {
        match self {
            Self::Aws(.., reply) => reply.is_canceled(),
            Self::Outbound(_, reply) => reply.is_canceled(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Gate {
    /// The calls of the task that is being polled.
    arrived: Arc<Mutex<Vec<Request>>>,
    clock: Arc<dyn Clock>,
}

impl Gate {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { arrived: Arc::default(), clock }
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
        let timeout = request.timeout;
        let answer = self.clone().wait(|reply| Request::Outbound(Box::new(request), reply)).await;
        if matches!(answer, Err(Fault::Timeout)) {
            self.clock.timer(timeout).await;
        }
        answer
    }
}

#[derive(Debug)]
pub struct GatedAws(pub Gate, pub Option<Function>);

impl HttpConnector for GatedAws {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let caller = self.1;
        HttpConnectorFuture::new(
            self.0.clone().wait(move |reply| Request::Aws(caller, Box::new(request), reply)),
        )
    }
}

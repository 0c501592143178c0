//! Sits between the functions' SDK and the engines: records each request, holds it against
//! the function's role, and injects the faults that a test has asked for.

use std::sync::Arc;

use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use parking_lot::Mutex;
use postroom_stack::Function;
use postroom_store::http_connector;
use serde_json::Value;

use super::faults::AwsFault;
use super::roles;

pub const ALWAYS: usize = usize::MAX;

#[derive(Debug, Clone)]
pub struct Call {
    pub function: Function,
    pub operation: String,
    pub body: Value,
}

impl Call {
    pub fn of(function: Function, request: &HttpRequest) -> Self {
        let operation = request.headers().get("x-amz-target").unwrap().rsplit('.').next().unwrap().to_owned();
        Self { function, operation, body: serde_json::from_slice(request.body().bytes().unwrap()).unwrap() }
    }
}

#[derive(Debug)]
struct Injection {
    function: Function,
    operation: &'static str,
    fault: AwsFault,
    times: usize,
}

#[derive(Debug, Default)]
pub struct Tap {
    calls: Mutex<Vec<Call>>,
    injections: Mutex<Vec<Injection>>,
}

impl Tap {
    pub fn client(self: &Arc<Self>, function: Function) -> SharedHttpConnector {
        SharedHttpConnector::new(Tapped { tap: self.clone(), function, http: http_connector() })
    }

    pub fn inject(&self, function: Function, operation: &'static str, fault: AwsFault, times: usize) {
        self.injections.lock().push(Injection { function, operation, fault, times });
    }

    pub fn mend(&self) {
        self.injections.lock().clear();
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().clone()
    }

    pub fn count(&self, function: Function, operation: &str) -> usize {
        self.calls
            .lock()
            .iter()
            .filter(|call| call.function == function && call.operation == operation)
            .count()
    }

    pub fn assert_roles_allow_every_call(&self) {
        assert_eq!(self.calls.lock().iter().find_map(roles::denial), None);
    }

    fn fault_for(&self, call: &Call) -> Option<AwsFault> {
        let mut injections = self.injections.lock();
        let due = injections
            .iter_mut()
            .find(|due| due.times > 0 && due.function == call.function && due.operation == call.operation)?;
        due.times -= 1;
        Some(due.fault)
    }
}

#[derive(Debug)]
struct Tapped {
    tap: Arc<Tap>,
    function: Function,
    http: SharedHttpConnector,
}

impl HttpConnector for Tapped {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (call, http) = (Call::of(self.function, &request), self.http.clone());
        self.tap.calls.lock().push(call.clone());
        match self.tap.fault_for(&call) {
            Some(fault) => HttpConnectorFuture::new(async move { fault.apply(&call, request, &http).await }),
            None => http.call(request),
        }
    }
}

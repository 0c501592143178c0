//! One invocation, under its function's time-out.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lambda_http::{Context, LambdaEvent};
use postroom_runtime::clock::Clock;

use crate::{Function, Stack};

#[derive(Debug, Clone)]
pub struct Invoker {
    pub(super) clock: Arc<dyn Clock>,
    timeout: Duration,
}

impl Invoker {
    pub fn new(stack: &Stack, function: Function) -> Result<Self> {
        Ok(Self { clock: stack.aws.platform().clock.clone(), timeout: stack.template.timeout(function)? })
    }

    /// `None` if the function timed out.
    pub async fn invoke<E, F: Future>(
        &self,
        payload: E,
        function: impl FnOnce(LambdaEvent<E>) -> F,
    ) -> Option<F::Output> {
        let mut context = Context::default();
        context.deadline = (self.clock.now() + self.timeout).millis();
        self.clock.within(self.timeout, function(LambdaEvent::new(payload, context))).await
    }
}

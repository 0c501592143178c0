//! The part that Lambda and API Gateway play: making events, invoking, and acting on the result.

mod gateway;
mod pollers;
mod queue_trigger;
mod stream_reader;
mod stream_trigger;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lambda_http::{Context, LambdaEvent};
use postroom_runtime::clock::Clock;

pub use self::gateway::{Gateway, http_event};
pub use self::pollers::{Invoked, Pollers};
pub use self::queue_trigger::QueueTrigger;
pub use self::stream_reader::StreamReader;
pub use self::stream_trigger::StreamTrigger;
use crate::{Function, Stack};

/// Invokes one function under its time-out.
#[derive(Debug, Clone)]
pub struct Invoker {
    clock: Arc<dyn Clock>,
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

//! Runs the triggers in real time, with as many instances of deliver as the template allows.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use postroom_core::delivery::job::Lane;
use postroom_deliver::Deliver;
use postroom_fanout::Fanout;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::{Gateway, QueueTrigger, StreamTrigger};
use crate::{Function, Stack, Wiring};

/// Lambda's own rate.
const STREAM_POLL: Duration = Duration::from_millis(250);
const LONG_POLL_SECONDS: i32 = 2;
const AFTER_AN_ERROR: Duration = Duration::from_secs(1);
const EXPIRY_SWEEP: Duration = Duration::from_mins(10);

/// Told of each invocation: the function, and the bytes of queue messages that it was given.
pub type Invoked = Arc<dyn Fn(Function, usize) + Send + Sync>;

/// They run until this is dropped.
pub struct Pollers {
    _tasks: JoinSet<()>,
}

impl Pollers {
    pub async fn start(stack: &Arc<Stack>, wiring: &Wiring, gateway: &Gateway) -> Result<Self> {
        Self::start_with(stack, wiring, gateway, stack.fanout(wiring).await?, Arc::new(|_, _| ())).await
    }

    pub async fn start_with(
        stack: &Arc<Stack>,
        wiring: &Wiring,
        gateway: &Gateway,
        fanout: Fanout,
        invoked: Invoked,
    ) -> Result<Self> {
        let mut tasks = JoinSet::new();
        tasks.spawn(poll_stream(
            stack.clone(),
            StreamTrigger::new(stack)?,
            fanout,
            gateway.posted.clone(),
            invoked.clone(),
        ));
        for lane in [Lane::Prompt, Lane::Slow] {
            let trigger = QueueTrigger::new(stack, lane)?;
            for _ in 0..trigger.settings.concurrency {
                tasks.spawn(poll_queue(trigger.clone(), stack.deliver(wiring).await?, invoked.clone()));
            }
        }
        let stack = stack.clone();
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(EXPIRY_SWEEP).await;
                log_failure("the table", stack.dynamodb.delete_expired()).await;
            }
        });
        Ok(Self { _tasks: tasks })
    }
}

async fn poll_stream(
    stack: Arc<Stack>,
    mut trigger: StreamTrigger,
    fanout: Fanout,
    posted: Arc<Notify>,
    invoked: Invoked,
) {
    loop {
        let round = async {
            let has_batch = trigger.has_batch().await?;
            stack.dynamodb.trim_stream(trigger.position());
            if !has_batch {
                let _ = tokio::time::timeout(STREAM_POLL, posted.notified()).await;
                return Ok(());
            }
            let done = trigger.invoke(&fanout).await?;
            invoked(Function::Fanout, 0);
            if !done {
                tokio::time::sleep(AFTER_AN_ERROR).await;
            }
            Ok(())
        };
        log_failure("the stream", round.await).await;
    }
}

async fn poll_queue(trigger: QueueTrigger, deliver: Deliver, invoked: Invoked) {
    loop {
        let round = async {
            let batch = trigger.receive(LONG_POLL_SECONDS).await?;
            if batch.is_empty() {
                return Ok(());
            }
            let bytes = batch.iter().filter_map(|message| message.body()).map(str::len).sum();
            let (done, _failed) = trigger.invoke(&deliver, batch).await;
            invoked(Function::Deliver, bytes);
            trigger.delete(&done).await
        };
        log_failure("a queue", round.await).await;
    }
}

async fn log_failure(source: &str, round: Result<()>) {
    if let Err(error) = round {
        tracing::error!(error = format!("{error:#}"), "polling {source} failed");
        tokio::time::sleep(AFTER_AN_ERROR).await;
    }
}

//! `postroom doctor`. It stores nothing and sends nothing to members.

use anyhow::{Context, Result, anyhow, ensure};
use aws_sdk_lambda::operation::get_event_source_mapping::GetEventSourceMappingOutput as Trigger;
use postroom_core::format::Formats;
use postroom_ops::Ops;
use postroom_ops::capacity::Capacity;
use postroom_ops::checks::{Check, Finding};
use postroom_ops::rooms::RoomDetails;
use postroom_outbound::GuardedClient;

use crate::hints;
use crate::operator::{Deployment, FunctionReport, FunctionState, Operator};
use crate::output::{Row, count, note};

impl Row for Check {
    const HEADINGS: &'static [&'static str] = &["RESULT", "CHECK", "DETAIL"];

    fn cells(&self) -> Vec<String> {
        let result = match (self.ok, self.warning) {
            (false, _) => "FAILED",
            (true, true) => "WARNING",
            (true, false) => "ok",
        };
        vec![result.to_owned(), self.check.clone(), self.detail.clone()]
    }
}

pub async fn run(operator: &Operator) -> Result<()> {
    let client = GuardedClient::system(operator.config.url_policy, operator.aws.platform().clock.clone());
    let mut checks = operator.ops.check_rooms(&client.map_err(|error| anyhow!(error))?).await?;
    let rooms = operator.ops.list_rooms().await?;
    match &operator.deployment {
        Some(deployment) => checks.extend(check_deployment(&operator.ops, deployment, &rooms).await?),
        None => note("A local stack has no triggers to check: `postroom dev` polls for as long as it runs."),
    }
    for RoomDetails { room, unfinished, .. } in &rooms {
        let warning =
            |task| Check::advisory(format!("work on {room}"), Err(hints::for_unfinished(room, task)));
        checks.extend(unfinished.iter().map(warning));
    }
    // A closed pipe must not hide a failure.
    let printed = operator.out.list(&checks, "");
    let failed = checks.iter().filter(|check| !check.ok).count();
    ensure!(failed == 0, "{} failed", count(failed, "check"));
    printed
}

async fn check_deployment(ops: &Ops, deployment: &Deployment, rooms: &[RoomDetails]) -> Result<Vec<Check>> {
    let (mut checks, mut deliver_instances) = (Vec::new(), 0);
    let optional = Some("WorkTrigger").filter(|name| deployment.output(name).is_ok());
    for name in ["StreamTrigger", "JobTrigger", "RetryTrigger"].into_iter().chain(optional) {
        let trigger = look_up_trigger(deployment, name).await.map_err(|error| format!("{error:#}"));
        let limit = trigger.as_ref().ok().and_then(|trigger| trigger.scaling_config()?.maximum_concurrency());
        deliver_instances += limit.map_or(0, |limit| limit.unsigned_abs().into());
        checks.push(Check::required(name, trigger.and_then(|trigger| check_trigger(&trigger))));
    }
    checks.extend(FunctionReport::of_all(deployment).await.into_iter().map(check_function));
    let capacity = match account_limit(deployment).await {
        Ok(account_limit) => ops.check_capacity(Capacity { account_limit, deliver_instances }, rooms).await?,
        Err(error) => Err(format!("the account's Lambda limit cannot be read: {error:#}")),
    };
    checks.push(Check::advisory("concurrency", capacity));
    Ok(checks)
}

async fn look_up_trigger(deployment: &Deployment, name: &str) -> Result<Trigger> {
    deployment
        .lambda
        .get_event_source_mapping()
        .uuid(deployment.output(name)?)
        .send()
        .await
        .context("cannot look it up")
}

fn check_trigger(trigger: &Trigger) -> Finding {
    match (trigger.state().unwrap_or("unknown"), trigger.last_processing_result().unwrap_or_default()) {
        ("Enabled", result) if result.starts_with("PROBLEM") => {
            Err(format!("it is enabled, but reports {result}"))
        }
        ("Enabled", _) => Ok("enabled".to_owned()),
        (state, _) => Err(format!(
            "it is {state}; turn it on with `aws lambda update-event-source-mapping --enabled --uuid {}`",
            trigger.uuid().unwrap_or_default()
        )),
    }
}

fn check_function(FunctionReport { function, state }: FunctionReport) -> Check {
    match state {
        FunctionState::Reads(formats) if formats.reads_all_of(&Formats::current()) => {
            Check::required(function, Ok("it runs, and reads all that this postroom writes".to_owned()))
        }
        FunctionState::Reads(_) => Check::advisory(
            function,
            Err("it is older than this postroom; update it with `sam build && sam deploy`".to_owned()),
        ),
        FunctionState::Unknown(why) => Check::advisory(function, Err(format!("it cannot be invoked: {why}"))),
        FunctionState::Broken(why) => Check::required(function, Err(why)),
    }
}

/// What other functions have reserved is not ours to use.
async fn account_limit(deployment: &Deployment) -> Result<u64> {
    let limits = deployment
        .lambda
        .get_account_settings()
        .send()
        .await?
        .account_limit
        .context("the answer has none")?;
    Ok(limits.unreserved_concurrent_executions.unwrap_or(limits.concurrent_executions).try_into()?)
}

//! `postroom doctor`. It stores nothing and sends nothing to members.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use postroom_core::posta::outgoing::{Draft, Signed};
use postroom_core::posta::payload::PayloadJson;
use postroom_core::room::Room;
use postroom_core::secret::StackSecret;
use postroom_ingest::{RECEIVED_HEADER, ROOM_FRESH_FOR, fingerprint};
use postroom_outbound::{GuardedClient, Peers, SystemResolver};
use postroom_stack::participant;
use serde::Serialize;

use crate::operator::{Deployment, Operator, system_tls};
use crate::output::{Row, count, note};

#[derive(Serialize)]
struct Check {
    check: String,
    ok: bool,
    detail: String,
}

impl Check {
    fn new(check: String, finding: Result<String>) -> Self {
        Self { check, ok: finding.is_ok(), detail: finding.unwrap_or_else(|error| format!("{error:#}")) }
    }
}

impl Row for Check {
    const HEADINGS: &'static [&'static str] = &["RESULT", "CHECK", "DETAIL"];

    fn cells(&self) -> Vec<String> {
        vec![if self.ok { "ok" } else { "FAILED" }.to_owned(), self.check.clone(), self.detail.clone()]
    }
}

pub async fn run(operator: &Operator) -> Result<()> {
    let (rooms, secret, tls) = (operator.table.rooms().await?, operator.secret().await?, system_tls()?);
    // The very client that deliver checks the keys with.
    let peers = GuardedClient::new(
        &tls,
        Arc::new(SystemResolver),
        operator.settings.url_policy()?,
        operator.aws.platform().clock.clone(),
    )?;
    let client = tls.client().timeout(Duration::from_secs(10)).build()?;

    let mut checks = Vec::new();
    for room in &rooms {
        checks
            .push(Check::new(format!("keys of {}", room.name), keys(operator, room, &secret, &peers).await));
    }
    checks.push(Check::new("gateway".to_owned(), gateway(operator, rooms.first(), &secret, &client).await));
    match &operator.deployment {
        Some(deployment) => {
            for name in ["StreamTrigger", "JobTrigger", "RetryTrigger"] {
                checks.push(Check::new(name.to_owned(), trigger(operator, deployment, name).await));
            }
        }
        None => note("A local stack has no triggers to check: `postroom dev` polls for as long as it runs."),
    }
    // A closed pipe must not hide a failure.
    let printed = operator.out.list(&checks, "");
    let failed = checks.iter().filter(|check| !check.ok).count();
    ensure!(failed == 0, "{} failed", count(failed, "check"));
    printed
}

async fn keys(operator: &Operator, room: &Room, secret: &StackSecret, peers: &dyn Peers) -> Result<String> {
    for key in &room.keys {
        let derived = secret.room_key(&room.name, &key.id)?.public_key();
        ensure!(
            derived == key.public_key,
            "the stack's secret does not give the key {}; has the secret been changed?",
            key.id
        );
    }
    let (url, expected) =
        (room.name.url_under(&operator.base_url), room.actor_document(&operator.base_url).keys);
    let served = async || {
        peers.document(&url).await.with_context(|| format!("{url} does not serve the actor document"))
    };
    if served().await?.keys != expected {
        // Ingest may not have seen a change that was made a moment ago.
        operator.aws.platform().clock.sleep(ROOM_FRESH_FOR).await;
        ensure!(
            served().await?.keys == expected,
            "{url} serves other keys than the room's; is a cache or another stack behind it?"
        );
    }
    Ok(format!("{url} serves {}", count(expected.len(), "key")))
}

/// The room is named as its own sender, so the probe is refused, with a fingerprint of what arrived.
async fn gateway(
    operator: &Operator,
    room: Option<&Room>,
    secret: &StackSecret,
    client: &reqwest::Client,
) -> Result<String> {
    let room = room.context("there is no room to try it with; make one with `postroom rooms create NAME`")?;
    let key =
        secret.room_key(&room.name, &room.signing_key(operator.now()).context("the room has no key")?.id)?;
    let url = room.name.url_under(&operator.base_url);
    let awkward = PayloadJson::text("å e\u{301} 😀 \u{200f} \u{ffff} + %20 & <b> \\ \0");
    let body = [
        b" \r\n\t",
        &Draft::new(&url, &key, "doctor", &awkward).sign(&url, operator.now()).body[..],
        b"\r\n",
    ]
    .concat();
    let signature = key.sign(&body);
    let sent = fingerprint(&body, signature.to_string().as_bytes());

    let answer = participant::send(client, &url, Signed { body, signature }).await?;
    let received = answer.headers().get(RECEIVED_HEADER);
    let received =
        received.with_context(|| format!("{url} answered {}, and not as ingest does", answer.status()))?;
    ensure!(*received == sent, "the body or its signature changed on the way, so no post can verify");
    Ok("a signed body arrives byte for byte".to_owned())
}

async fn trigger(operator: &Operator, deployment: &Deployment, name: &str) -> Result<String> {
    let (client, id) = (aws_sdk_lambda::Client::new(operator.aws.sdk_config()), deployment.output(name)?);
    let mapping = client.get_event_source_mapping().uuid(id).send().await.context("cannot look it up")?;
    let state = mapping.state().unwrap_or("unknown");
    ensure!(
        state == "Enabled",
        "it is {state}; turn it on with `aws lambda update-event-source-mapping --enabled --uuid {id}`"
    );
    let result = mapping.last_processing_result().unwrap_or_default();
    ensure!(!result.starts_with("PROBLEM"), "it is enabled, but reports {result}");
    Ok("enabled".to_owned())
}

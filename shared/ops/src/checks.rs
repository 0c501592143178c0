//! Checks of a stack from the outside. They store nothing and send nothing to members.

use postroom_core::posta::outgoing::{Draft, Signed};
use postroom_core::posta::payload::PayloadJson;
use postroom_core::posta::refusal::{RECEIVED_HEADER, fingerprint};
use postroom_core::room::{ROOM_FRESH_FOR, Room, RoomKey};
use postroom_core::secret::StackSecret;
use postroom_outbound::HttpClient;
use postroom_outbound::posta::{envelope_request, fetch_document};
use serde::Serialize;

use crate::error::Result;
use crate::ops::Ops;

/// All rooms are served by one function, so fetching the keys of more than this shows nothing new.
const ROOMS_FETCHED: usize = 25;

/// What was found, in words: `Ok` if all is well.
pub type Finding = std::result::Result<String, String>;

#[derive(Debug, Serialize)]
pub struct Check {
    pub check: String,
    pub ok: bool,
    /// The stack works, but something needs attention.
    pub warning: bool,
    pub detail: String,
}

impl Check {
    pub fn required(check: impl Into<String>, finding: Finding) -> Self {
        Self {
            check: check.into(),
            ok: finding.is_ok(),
            warning: false,
            detail: finding.unwrap_or_else(|why| why),
        }
    }

    pub fn advisory(check: impl Into<String>, finding: Finding) -> Self {
        Self { ok: true, warning: finding.is_err(), ..Self::required(check, finding) }
    }
}

impl Ops {
    /// Each room's keys, and then the gateway. `client` should be the one that deliver uses.
    pub async fn check_rooms(&self, client: &dyn HttpClient) -> Result<Vec<Check>> {
        let (mut rooms, secret) = (self.table.rooms().await?, self.secret().await?);
        rooms.retain(|room| room.deleted_at.is_none());
        let (fetched, others) = rooms.split_at(rooms.len().min(ROOMS_FETCHED));
        let mut checks = Vec::new();
        for room in fetched {
            checks.push(Check::required(
                format!("keys of {}", room.name),
                self.check_keys(room, &secret, client).await,
            ));
        }
        if !others.is_empty() {
            let derived = others.iter().try_for_each(|room| check_derivation(room, &secret));
            let finding =
                derived.map(|()| "the stack's secret gives them all; they were not fetched".to_owned());
            checks.push(Check::required(format!("keys of {} more rooms", others.len()), finding));
        }
        checks.push(Check::required("gateway", self.check_gateway(rooms.first(), &secret, client).await));
        Ok(checks)
    }

    async fn check_keys(&self, room: &Room, secret: &StackSecret, client: &dyn HttpClient) -> Finding {
        check_derivation(room, secret)?;
        let expected = room.actor_document(&self.base_url);
        let url = &expected.url;
        let serves_them = || async {
            let served = fetch_document(client, url).await;
            served
                .map(|served| served.keys == expected.keys)
                .map_err(|error| format!("{url} does not serve the actor document: {error}"))
        };
        if !serves_them().await? {
            // Ingest may not have seen a change that was made a moment ago.
            self.platform().clock.sleep(ROOM_FRESH_FOR).await;
            if !serves_them().await? {
                return Err(format!(
                    "{url} serves other keys than the room's; is a cache or another stack behind it?"
                ));
            }
        }
        Ok(format!(
            "{url} serves {} key{}",
            expected.keys.len(),
            if expected.keys.len() == 1 { "" } else { "s" }
        ))
    }

    /// The room is named as its own sender, so the envelope is refused, with a fingerprint of what arrived.
    async fn check_gateway(
        &self,
        room: Option<&Room>,
        secret: &StackSecret,
        client: &dyn HttpClient,
    ) -> Finding {
        let room = room.ok_or("there is no room to try it with; create one first")?;
        let key = room.signing_key(self.now()).ok_or("the room has no key")?;
        let key = secret.room_key(&room.name, &key.id).map_err(|error| error.to_string())?;
        let url = room.name.url_under(&self.base_url);
        let awkward = PayloadJson::text("å e\u{301} 😀 \u{200f} \u{ffff} + %20 & <b> \\ \0");
        let body = [
            b" \r\n\t",
            &Draft::new(&url, &key, "doctor", &awkward).sign(&url, self.now()).body[..],
            b"\r\n",
        ]
        .concat();
        let signature = key.sign(&body);
        let sent = fingerprint(&body, signature.to_string().as_bytes());

        let answer = client.send(envelope_request(&url, Signed { body, signature })).await;
        let answer = answer.map_err(|fault| format!("cannot reach {url}: {fault}"))?;
        match answer.header(RECEIVED_HEADER) {
            None => Err(format!("{url} answered {}, and not as ingest does", answer.status)),
            Some(received) if received == sent => Ok("a signed body arrives byte for byte".to_owned()),
            Some(_) => Err("the body or its signature changed on the way, so no post can verify".to_owned()),
        }
    }
}

fn check_derivation(room: &Room, secret: &StackSecret) -> std::result::Result<(), String> {
    let is_derived = |key: &&RoomKey| {
        secret.room_key(&room.name, &key.id).is_ok_and(|derived| derived.public_key() == key.public_key)
    };
    match room.keys.iter().find(|key| !is_derived(key)) {
        Some(key) => Err(format!(
            "the stack's secret does not give the key {} of {}; has the secret been changed?",
            key.id, room.name
        )),
        None => Ok(()),
    }
}

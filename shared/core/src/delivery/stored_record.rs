//! A job record's item. Each kilobyte of it is a write unit, and fifty deliveries to webhook members fit one.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::outcome::{Outcome, Reason};
use super::record::{CallDetails, JobRecord};
use crate::ids::{JobId, WebhookId};
use crate::member_key::MemberKey;
use crate::time::Timestamp;

const PACKED_BYTES: usize = 12;

#[derive(Serialize, Deserialize)]
struct StoredRecord {
    job: JobId,
    attempt: u32,
    finished_at: Timestamp,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    replay: bool,
    /// Those that are not in `packed`.
    delivered: Vec<MemberKey>,
    /// For each delivery to a webhook member: its id's number, the status and the milliseconds, all big-endian.
    #[serde(default, with = "serde_bytes", skip_serializing_if = "Vec::is_empty")]
    packed: Vec<u8>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    undelivered: BTreeMap<MemberKey, Outcome>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pending: Vec<MemberKey>,
    /// For the members in `undelivered`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    calls: BTreeMap<MemberKey, CallDetails>,
    /// Version 2 has the status and the milliseconds here, for each webhook member in `delivered`.
    #[serde(default, skip_serializing)]
    successes: Vec<(u16, u64)>,
}

fn pack(member: &MemberKey, call: &CallDetails) -> Option<Vec<u8>> {
    let MemberKey::Webhook(id) = member else { return None };
    let millis = u16::try_from(call.millis).unwrap_or(u16::MAX);
    Some([&id.number().to_be_bytes()[..], &call.status?.to_be_bytes(), &millis.to_be_bytes()].concat())
}

fn unpack(entry: &[u8; PACKED_BYTES]) -> (MemberKey, (u16, u64)) {
    let [id @ .., status_high, status_low, millis_high, millis_low] = *entry;
    let status = u16::from_be_bytes([status_high, status_low]);
    let millis = u16::from_be_bytes([millis_high, millis_low]);
    (MemberKey::Webhook(WebhookId::new(u64::from_be_bytes(id))), (status, millis.into()))
}

impl Serialize for JobRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredRecord::from(self.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for JobRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StoredRecord::deserialize(deserializer).map(Self::from)
    }
}

impl From<JobRecord> for StoredRecord {
    fn from(record: JobRecord) -> Self {
        let JobRecord { job, attempt, finished_at, replay, mut delivered, undelivered, pending, mut calls } =
            record;
        let mut packed = Vec::new();
        delivered.retain(|member| {
            let entry = calls.remove(member).and_then(|call| pack(member, &call));
            entry.map(|entry| packed.extend(entry)).is_none()
        });
        Self {
            job,
            attempt,
            finished_at,
            replay,
            delivered,
            packed,
            undelivered,
            pending,
            calls,
            successes: Vec::new(),
        }
    }
}

impl From<StoredRecord> for JobRecord {
    fn from(stored: StoredRecord) -> Self {
        let StoredRecord {
            job,
            attempt,
            finished_at,
            replay,
            mut delivered,
            undelivered,
            pending,
            mut calls,
            ..
        } = stored;
        for (member, call) in &mut calls {
            call.status = undelivered.get(member).and_then(Outcome::reason).and_then(Reason::status);
        }

        let packed: Vec<_> = stored.packed.as_chunks().0.iter().map(unpack).collect();
        let listed = delivered.iter().filter(|member| member.is_webhook()).cloned().zip(stored.successes);
        for (member, (status, millis)) in listed.chain(packed.iter().cloned()) {
            calls.insert(member, CallDetails { status: Some(status), millis, response: String::new() });
        }

        delivered.extend(packed.into_iter().map(|(member, _)| member));
        delivered.sort();
        Self { job, attempt, finished_at, replay, delivered, undelivered, pending, calls }
    }
}

//! The first and third stages, for a Posta member: signing its envelope, and reading its answer.

use postroom_core::delivery::outcome::Reason;
use postroom_core::delivery::verdict::{Answer, Verdict};
use postroom_core::member::Member;
use postroom_core::post::Post;
use postroom_core::posta::outgoing::Draft;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::time::Timestamp;
use postroom_outbound::Request;
use postroom_outbound::posta::envelope_request;
use postroom_store::Table;

use super::send::Call;
use crate::own_key::{OwnKey, OwnKeys};

/// One post, as the room passes it on.
pub struct Broadcast<'a> {
    draft: Draft<'a>,
    key: &'a OwnKey,
    own_keys: &'a OwnKeys,
    table: &'a Table,
}

impl<'a> Broadcast<'a> {
    pub fn new(post: &Post, key: &'a OwnKey, own_keys: &'a OwnKeys, table: &'a Table) -> Self {
        let payload = PayloadJson::broadcast(&post.envelope, post.signature);
        Self {
            draft: Draft::new(&key.room_url, &key.signing, post.id.as_str(), &payload),
            key,
            own_keys,
            table,
        }
    }

    pub fn prepare(&self, member: &Member, now: Timestamp) -> Request {
        envelope_request(&member.url, self.draft.sign(&member.url, now))
    }

    pub fn classify(&self, call: &Call) -> Verdict {
        Verdict::of(call.response.as_ref().map_err(|&fault| fault).map(|response| {
            let body = response.body.as_deref().unwrap_or_default();
            Answer::read(response.status, response.header("retry-after"), body, call.ended)
        }))
    }

    /// A member that could not verify us is to blame only if the room's URL serves our key.
    pub async fn rule_out_own_fault(&self, verdict: Verdict) -> Verdict {
        match verdict {
            // Boxed, so that the common case carries none of this state.
            Verdict::Unverified(_) if !Box::pin(self.own_keys.is_served(self.key, self.table)).await => {
                Verdict::Transient { reason: Reason::OwnKeyUnavailable, retry_after: None }
            }
            verdict => verdict,
        }
    }
}

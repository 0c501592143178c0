//! One attempt at one member, in four stages: prepare, send, classify and record.
//! Only the first and the third know the protocol.

mod posta;
mod record;
mod send;

use postroom_core::delivery::outcome::Reason;
use postroom_core::member::Member;
use postroom_store::StoreError;

pub use self::posta::Broadcast;
pub use self::record::{AttemptResult, Recorder};
use self::send::NotSent;
pub use self::send::{Sender, Window};

/// What the attempts of one job share.
pub struct Attempts<'a> {
    pub broadcast: Broadcast<'a>,
    pub sender: &'a Sender,
    pub window: Window,
    pub recorder: Recorder<'a>,
}

impl Attempts<'_> {
    pub async fn make(&self, member: &Member) -> Result<AttemptResult, StoreError> {
        // The request is prepared once the member's turn has come, so that its timestamp is fresh.
        let slot = match self.sender.wait_for_slot(&member.url, self.window).await {
            Ok(slot) => slot,
            Err(NotSent::OutOfTime) => return Ok(AttemptResult::Untried),
            Err(NotSent::AnotherCallHung) => {
                return Ok(AttemptResult::Transient { reason: Reason::AnotherCallHung, retry_after: None });
            }
        };
        let request = self.broadcast.prepare(member, slot.started);
        let call = self.sender.send(slot, request).await;
        let verdict = self.broadcast.classify(&call);
        self.sender.note_result(&member.url, &call, &verdict);
        let verdict = self.broadcast.rule_out_own_fault(verdict).await;
        self.recorder.record(member, verdict, call.was_slow()).await
    }
}

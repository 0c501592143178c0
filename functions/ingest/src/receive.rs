//! A POST to a room. Nothing is stored before the signature has been verified.

use lambda_http::Request;
use postroom_core::ids::RoomName;
use postroom_core::posta::SIGNATURE_HEADER;
use postroom_core::posta::envelope::{Envelope, VerifiedEnvelope, signature_from};
use postroom_core::posta::refusal::{Code, Refusal};
use postroom_core::room::RoomLimits;
use postroom_runtime::metrics::Metric;
use postroom_store::{Acceptance, RateScope, Table};

use crate::{Ingest, Rejection, no_such_room};

impl Ingest {
    pub(crate) async fn receive(
        &self,
        name: &RoomName,
        request: &Request,
        table: &Table,
    ) -> Result<(), Rejection> {
        let verified = self.verify(name, request).await?;
        // Read afresh, so that a change of limits or retention holds from the next post on.
        let room = table.room(name).await?.ok_or_else(no_such_room)?;
        let (post, sender) = (verified.post_id(name), verified.sender());
        let refusal = match table.accept(&room, &verified).await? {
            Acceptance::Stored { joined } => {
                tracing::info!(room = %name, %post, %sender, joined, bytes = verified.bytes().len(), "post stored");
                self.platform.metrics.add(Metric::PostsAccepted, 1);
                return Ok(());
            }
            Acceptance::Left { was_member } => {
                tracing::info!(room = %name, %sender, was_member, "sender left");
                return Ok(());
            }
            Acceptance::Banned => Refusal::new(Code::Forbidden, "the sender is banned from this room"),
            Acceptance::Duplicate => {
                Refusal::new(Code::DuplicateId, "an envelope with this sender and id was accepted before")
            }
            Acceptance::RateLimited { scope, retry_after } => {
                over_the_rate(scope, room.limits).retry_after(retry_after)
            }
            Acceptance::RoomFull => Refusal::new(
                Code::Forbidden,
                format!("the room is full: its limit is {} members", room.limits.max_members),
            ),
        };
        Err(refusal.into())
    }

    async fn verify(&self, name: &RoomName, request: &Request) -> Result<VerifiedEnvelope, Refusal> {
        let envelope = Envelope::parse(request.body())?;
        let signature =
            signature_from(request.headers().get_all(SIGNATURE_HEADER).iter().map(|value| value.as_bytes()))?;
        let addressed = envelope.addressed_to(
            &name.url_under(&self.base_url),
            signature,
            self.platform.now(),
            self.url_policy,
        )?;
        self.directory.verify(&addressed).await
    }
}

fn over_the_rate(scope: RateScope, limits: RoomLimits) -> Refusal {
    let (limit, whose) = match scope {
        RateScope::Sender => (limits.sender_rate, "sender"),
        RateScope::Host => (limits.host_rate, "host"),
    };
    Refusal::new(Code::RateLimited, format!("this room takes {limit} posts a minute from one {whose}"))
}

//! Who is visiting, what they have typed, and the endpoint that the path names.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use postroom_core::member_key::MemberKey;
use postroom_core::portal::PortalKey;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_gateway::{ErrorKind, HttpError};
use postroom_ops::Ops;
use postroom_ops::members::details::MemberDetails;
use postroom_outbound::HttpClient;

use super::banner::{self, Done, Facts};
use super::error::{PortalError, Result};
use super::fields::Fields;
use super::page::Frame;
use crate::audit::Audit;
use crate::caller::Segments;
use crate::paging::{Pager, Paging};

#[derive(Clone)]
pub struct Visitor {
    pub ops: Ops,
    pub client: Arc<dyn HttpClient>,
    pub room: Room,
    pub max_endpoints: u32,
    pub key: PortalKey,
    /// The form's, or for a GET the query's.
    pub fields: Fields,
    /// The same each time that one form is sent. It is empty for a GET.
    pub form_id: String,
    /// The form has been sent before, and may be partly done.
    pub is_second_try: bool,
    pub frame: Frame,
    pub audit: Audit,
    pub deadline: Timestamp,
}

/// A webhook member, or one that was removed and can be restored.
pub struct OfEndpoint(pub Visitor, pub MemberKey, pub MemberDetails);

impl Visitor {
    /// The frame for a page that tells of the change which led to it.
    pub fn frame(&self, facts: Facts) -> Frame {
        Frame { banner: banner::words(&self.fields, facts, self.ops.now()), ..self.frame.clone() }
    }

    /// After a change, so that loading the page again does not repeat it.
    pub fn redirect(&self, path: &str, done: Done) -> Response {
        Redirect::to(&format!("{}{path}?{}", self.frame.root, done.to_query(self.ops.now()))).into_response()
    }

    pub fn require_full_access(&self) -> Result<()> {
        let refusal =
            || PortalError::new(ErrorKind::Forbidden, "this link is read-only; ask the sender for another");
        (!self.frame.read_only).then_some(()).ok_or_else(refusal)
    }

    pub fn pager(&self, list: &str, limit: u32) -> Result<Pager> {
        let paging =
            Paging { limit: limit.try_into().ok(), cursor: self.fields.filled("cursor").map(str::to_owned) };
        let broken = |_| {
            PortalError::new(
                ErrorKind::InvalidRequest,
                "this address is not whole; start from the first page",
            )
        };
        paging.of(format!("{list} of {}", self.room.name)).map_err(broken)
    }

    pub async fn endpoint(&self, id: &str) -> Result<(MemberKey, MemberDetails)> {
        let key = MemberKey::from_id(id).filter(MemberKey::is_webhook);
        let key = key.ok_or_else(|| postroom_ops::Error::UnknownMember(self.room.name.clone()))?;
        self.audit.of(&key);
        let details = self.ops.show_member(&self.room, &key).await?;
        Ok((key, details))
    }
}

/// Empty if it cannot be read.
pub async fn segment(parts: &mut Parts, name: &str) -> String {
    let segments = Segments::from_request_parts(parts, &()).await;
    segments.ok().and_then(|segments| segments.get(name).map(str::to_owned)).unwrap_or_default()
}

impl FromRequestParts<()> for Visitor {
    type Rejection = PortalError;

    async fn from_request_parts(parts: &mut Parts, _: &()) -> Result<Self> {
        parts
            .extensions
            .get()
            .cloned()
            .ok_or_else(|| HttpError::own_fault("a page was reached without a link", false).into())
    }
}

impl FromRequestParts<()> for OfEndpoint {
    type Rejection = PortalError;

    async fn from_request_parts(parts: &mut Parts, _: &()) -> Result<Self> {
        let visitor = Visitor::from_request_parts(parts, &()).await?;
        let (key, details) = visitor.endpoint(&segment(parts, "member").await).await?;
        Ok(Self(visitor, key, details))
    }
}

//! The page of one event, with its attempts.

use askama::Template;
use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::get;
use postroom_core::channels::Channels;
use postroom_core::delivery::tracking::DeliveryState;
use postroom_core::event_type::TypeFilter;
use postroom_core::member_key::MemberKey;
use postroom_core::member_state::State;
use postroom_core::post::{Post, PostKind};
use postroom_core::time::Timestamp;
use postroom_gateway::html::displayable;
use postroom_ops::Error;
use postroom_ops::history::delivery::Delivery;
use postroom_ops::members::details::MemberDetails;
use postroom_ops::posts::PostDetails;

use super::advice::what_happened;
use super::banner::{Done, Facts};
use super::body::Shown;
use super::endpoint::require_not_removed;
use super::endpoints::only_webhooks;
use super::error::{PortalError, Result};
use super::page::{Frame, badge, readable, show};
use super::visitor::{Visitor, segment};

const PER_PAGE: u32 = 50;

pub fn routes() -> Router {
    Router::new().route("/events/{post}", get(one).post(resend))
}

#[derive(Template)]
#[template(path = "event.html")]
struct One {
    frame: Frame,
    now: Timestamp,
    post: PostDetails,
    deliveries: Vec<Delivery>,
    /// Those that would get it, and have no attempt on record.
    others: Vec<MemberDetails>,
    more: Option<String>,
}

/// A post that webhook members can get, and that is not hidden.
struct OfEvent(Visitor, Post);

impl FromRequestParts<()> for OfEvent {
    type Rejection = PortalError;

    async fn from_request_parts(parts: &mut Parts, _: &()) -> Result<Self> {
        let visitor = Visitor::from_request_parts(parts, &()).await?;
        match visitor.ops.find_whole_post(&visitor.room, &segment(parts, "post").await).await? {
            Post { kind: PostKind::Other, .. } | Post { hidden: true, .. } => {
                Err(Error::UnknownPost(visitor.room.name).into())
            }
            post => Ok(Self(visitor, post)),
        }
    }
}

fn would_get(member: &MemberDetails, post: &Post) -> bool {
    let types = TypeFilter::new(&member.types).ok().zip(post.event_type());
    member.state != State::Disabled
        && types.is_some_and(|(types, event_type)| types.matches(&event_type))
        && Channels::new(&member.channels).is_ok_and(|channels| channels.admit(&post.tags.channels))
}

async fn one(OfEvent(visitor, post): OfEvent) -> Result<Response> {
    let Visitor { ops, room, .. } = &visitor;
    let pager = visitor.pager("deliveries", PER_PAGE)?;
    let is_webhook = |id: &str| MemberKey::from_id(id).is_some_and(|key| key.is_webhook());
    let mut deliveries = ops.deliveries_after(&post, pager.after.clone(), pager.limit).await?;
    deliveries.items.retain(|delivery| is_webhook(&delivery.id));
    let more = pager.cursor(deliveries.next.filter(|last| is_webhook(last)));
    let deliveries = deliveries.items;

    let mut others = Vec::new();
    if more.is_none() && pager.after.is_none() {
        others = only_webhooks(ops.members_after(room, None, pager.limit).await?).items;
        others.retain(|member| {
            would_get(member, &post) && deliveries.iter().all(|delivery| delivery.id != member.id)
        });
    }

    let is_anything_waiting =
        deliveries.iter().any(|delivery| delivery.progress.state == DeliveryState::Waiting);
    let frame = visitor.frame(Facts { state: None, is_anything_waiting });
    Ok(show(
        &One { frame, now: ops.now(), post: PostDetails::with_body(&post), deliveries, others, more },
        None,
    ))
}

async fn resend(OfEvent(visitor, post): OfEvent) -> Result<Response> {
    let (key, member) = visitor.endpoint(visitor.fields.get("member")).await?;
    visitor.audit.of(&format!("{} to {key}", post.id));
    require_not_removed(&member)?;
    visitor.ops.resend_post(&visitor.room, &key, &post).await?;
    Ok(visitor.redirect(&format!("/events/{}", post.id), Done::Queued))
}

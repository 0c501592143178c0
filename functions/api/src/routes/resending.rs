//! Sending posts again: to one member, one room or all rooms.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use postroom_core::event_type::TypeFilter;
use postroom_core::work::{ResendAction, Selection, Which};
use postroom_ops::background::WorkDetails;
use postroom_ops::members::resend::Recipients;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::caller::{Caller, InRoom, OfMember, OfStack};
use crate::error::{InField, Result};
use crate::input::{Body, time_range};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(resend_to_member))
        .routes(routes!(resend_to_room))
        .routes(routes!(resend_to_all_rooms))
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ResendFields {
    /// A time such as 2027-01-04T09:30:00Z, a date, or how long ago, such as 2h.
    #[schema(example = "2h")]
    since: String,
    /// The same. All of the day, minute or second that it names is included.
    until: Option<String>,
    /// Only these types, and prefixes such as `invoice.*`.
    types: Option<Vec<String>>,
    /// Only what has failed. Otherwise posts are sent whether the member had them or not.
    only_failed: Option<bool>,
    /// Sends nothing, and gives as `queued` how many deliveries there would be.
    dry_run: Option<bool>,
}

async fn resend(caller: &Caller, to: Recipients<'_>, fields: ResendFields) -> Result<Response> {
    let ops = &caller.ops;
    let is_dry_run = fields.dry_run == Some(true);
    let [since, until] = time_range(Some(&fields.since), fields.until.as_ref(), ops.now())?;
    let which = if fields.only_failed == Some(true) { Which::Failed } else { Which::All };
    let selection = Selection {
        until,
        types: TypeFilter::new(&fields.types.unwrap_or_default()).in_field("types")?,
        action: if is_dry_run { ResendAction::Count } else { ResendAction::Send },
        ..Selection::new(since.unwrap_or(ops.now()), which, ops.now())
    };

    let planned = ops.plan_resend(to, selection).await?;
    if !matches!(to, Recipients::Member(..)) {
        caller.audit.of(&planned.id);
    }

    let work = match to {
        Recipients::Member(..) if !is_dry_run => ops.start_work_briefly(planned).await?,
        _ => ops.start_work(planned).await?,
    };
    Ok(caller.following(StatusCode::ACCEPTED, Some(&work.id)).with(Json(work)))
}

/// Send a member the posts of a time again
#[utoipa::path(post, path = "/api/v1/rooms/{room}/members/{member}/resend", tag = "members", request_body = ResendFields, responses((status = ACCEPTED, description = "How far it has come", body = WorkDetails)))]
async fn resend_to_member(
    OfMember(caller, room, member): OfMember,
    Body(fields): Body<ResendFields>,
) -> Result<Response> {
    resend(&caller, Recipients::Member(&room, &member), fields).await
}

/// Send each member of a room its posts of a time again
#[utoipa::path(post, path = "/api/v1/rooms/{room}/resend", tag = "rooms", request_body = ResendFields, responses((status = ACCEPTED, description = "How far it has come", body = WorkDetails)))]
async fn resend_to_room(InRoom(caller, room): InRoom, Body(fields): Body<ResendFields>) -> Result<Response> {
    resend(&caller, Recipients::Room(&room), fields).await
}

/// Send each member of every room its posts of a time again
#[utoipa::path(post, path = "/api/v1/resend", tag = "stack", request_body = ResendFields, responses((status = ACCEPTED, description = "How far it has come", body = WorkDetails)))]
async fn resend_to_all_rooms(OfStack(caller): OfStack, Body(fields): Body<ResendFields>) -> Result<Response> {
    resend(&caller, Recipients::AllRooms, fields).await
}

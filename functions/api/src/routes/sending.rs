//! Trying a member out, and restoring it.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use postroom_gateway::ErrorKind;
use postroom_ops::members::endpoint::TestResult;
use postroom_ops::members::restore::CatchUp;
use postroom_store::Restoration;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::member_json::Member;
use crate::caller::OfMember;
use crate::error::Result;
use crate::input::{Body, parsed};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(test_member)).routes(routes!(restore_member))
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RestoreFields {
    /// Also send the posts that failed, and those posted since. If absent, a webhook member gets them.
    catch_up: Option<bool>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TestFields {
    /// Send the catalogue's example of this type, instead of a `postroom.test` event.
    #[serde(rename = "type")]
    event_type: Option<String>,
}

/// Send a webhook member a test event, and show its answer
#[utoipa::path(post, path = "/api/v1/rooms/{room}/members/{member}/test", tag = "members", request_body = Option<TestFields>, responses((status = OK, description = "What came of the call", body = TestResult)))]
async fn test_member(
    OfMember(caller, room, member): OfMember,
    Body(fields): Body<TestFields>,
) -> Result<Json<TestResult>> {
    let example_of = parsed(fields.event_type.as_ref(), "type")?;
    Ok(Json(caller.ops.test_member(&room, &member, example_of.as_ref(), caller.client.as_ref()).await?))
}

/// Undo an automatic removal
#[utoipa::path(post, path = "/api/v1/rooms/{room}/members/{member}/restore", tag = "members", request_body = RestoreFields, responses(
    (status = OK, description = "The member", body = Member),
    (status = ACCEPTED, description = "The member; what it missed is queued in the background", body = Member),
))]
async fn restore_member(
    OfMember(caller, room, member): OfMember,
    Body(fields): Body<RestoreFields>,
) -> Result<Response> {
    caller.ops.show_member(&room, &member).await?;
    let catch_up = CatchUp::InBackground.if_wanted(fields.catch_up, &member);
    let status = if fields.catch_up == Some(true) { StatusCode::ACCEPTED } else { StatusCode::OK };
    let done = caller.ops.restore(&room, &member, catch_up, &()).await?;
    // A Posta member may have joined again by itself, and can still catch up.
    let has_rejoined = done.restoration == Restoration::AlreadyMember && !member.is_webhook();
    if !done.restored && !has_rejoined {
        return Err(ErrorKind::Conflict.because(format!("it was not restored: {}", done.result)).into());
    }
    let member = Member::from(caller.ops.show_member(&room, &member).await?);
    Ok(caller.following(status, done.work.as_ref()).with(Json(member)))
}

//! `/rooms/{room}/bans`

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use postroom_core::ban::BanTarget;
use postroom_core::room::settings::About;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_ops::bans::BanDetails;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::caller::InRoom;
use crate::error::{ApiError, InField, Result};
use crate::input::{Body, Query};
use crate::paging::{List, Paging};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(list_bans, create_ban, delete_ban))
}

/// It has `url` or `host`.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewBan {
    /// A Posta participant's URL.
    url: Option<String>,
    /// A domain, with its subdomains.
    #[schema(example = "spam.example")]
    host: Option<String>,
    /// A note for operators.
    reason: Option<String>,
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct BanQuery {
    url: Option<String>,
    host: Option<String>,
}

fn target(url: Option<String>, host: Option<String>) -> Result<BanTarget> {
    match (url, host) {
        (Some(url), None) => ParticipantUrl::parse_typed(&url, UrlPolicy::PublicAndLoopback)
            .map(BanTarget::Url)
            .in_field("url"),
        (None, Some(host)) => host.parse().map(BanTarget::Host).in_field("host"),
        _ => Err(ApiError::invalid("give either `url` or `host`")),
    }
}

/// List a room's bans
#[utoipa::path(get, path = "/api/v1/rooms/{room}/bans", tag = "bans", params(Paging), responses((status = OK, description = "A page", body = List<BanDetails>)))]
async fn list_bans(
    InRoom(caller, room): InRoom,
    Query(paging): Query<Paging>,
) -> Result<Json<List<BanDetails>>> {
    let pager = paging.of(format!("bans of {}", room.name))?;
    Ok(pager.answer(caller.ops.bans_after(&room, pager.after.clone(), pager.limit).await?))
}

/// Shut a Posta participant, or a whole domain, out of a room
#[utoipa::path(post, path = "/api/v1/rooms/{room}/bans", tag = "bans", request_body = NewBan, responses(
    (status = CREATED, description = "The ban", body = BanDetails),
    (status = ACCEPTED, description = "The ban; its members are being removed in the background", body = BanDetails),
))]
async fn create_ban(InRoom(caller, room): InRoom, Body(new): Body<NewBan>) -> Result<Response> {
    let reason = new.reason.as_deref().map(str::parse::<About>).transpose().in_field("reason")?;
    let target = target(new.url, new.host)?;
    caller.audit.of(&target);
    let banned = caller.ops.ban(&room, target, reason.map(String::from)).await?;
    Ok(caller.do_tasks(&room.name, StatusCode::CREATED).await?.with(Json(banned.details)))
}

/// Lift a ban, named by `url` or by `host`
#[utoipa::path(delete, path = "/api/v1/rooms/{room}/bans", tag = "bans", params(BanQuery), responses((status = NO_CONTENT, description = "The ban is lifted")))]
async fn delete_ban(InRoom(caller, room): InRoom, Query(query): Query<BanQuery>) -> Result<StatusCode> {
    let target = target(query.url, query.host)?;
    caller.audit.of(&target);
    caller.ops.unban(&room, target).await?;
    Ok(StatusCode::NO_CONTENT)
}

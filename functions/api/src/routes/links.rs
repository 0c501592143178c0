//! `/rooms/{room}/portal` and `/portal-settings`

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use postroom_core::nullable;
use postroom_core::portal_settings::FrameOrigins;
use postroom_ops::portal::{NewLink, PortalLink};
use postroom_ops::portal_settings::{PortalChange, PortalDetails};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::caller::{InRoom, OfStack, Segments};
use crate::error::{InField, Result};
use crate::input::{Body, NoFields, Query, parsed, parsed_or_null};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(create_portal_link, end_portal_links))
        .routes(routes!(end_portal_link))
        .routes(routes!(get_portal_settings, update_portal_settings))
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LinkFields {
    /// How long the link works: an hour if absent, and never longer than the token that asks for it.
    #[schema(minimum = 1, maximum = 2_592_000)]
    expires_in_seconds: Option<u64>,
    /// A visitor can add an endpoint while the room has fewer than this: 20 if absent.
    #[schema(maximum = 1_000)]
    max_endpoints: Option<u32>,
    /// A visitor can change nothing, and sees no secret.
    read_only: Option<bool>,
}

/// A field that is absent stays as it is, and null takes it away.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PortalFields {
    /// Your service's.
    #[serde(default, with = "nullable")]
    name: Option<Option<String>>,
    #[serde(default, with = "nullable")]
    #[schema(example = "#0a66c2")]
    colour: Option<Option<String>>,
    /// Where the link back to your service leads.
    #[serde(default, with = "nullable")]
    back_url: Option<Option<String>>,
    /// The origins whose pages may show the portal in a frame, such as `https://app.example.com`.
    #[serde(default, with = "nullable")]
    frame_origins: Option<Option<Vec<String>>>,
}

/// Make a link to the room's portal, for the owner of its endpoints
#[utoipa::path(post, path = "/api/v1/rooms/{room}/portal", tag = "rooms", request_body = LinkFields, responses((status = CREATED, description = "The link", body = PortalLink)))]
async fn create_portal_link(
    InRoom(caller, room): InRoom,
    Body(fields): Body<LinkFields>,
) -> Result<(StatusCode, Json<PortalLink>)> {
    let new = NewLink {
        made_by: Some(&caller.token),
        valid_for: fields.expires_in_seconds.map(Duration::from_secs),
        max_endpoints: fields.max_endpoints,
        read_only: fields.read_only == Some(true),
    };
    let link = caller.ops.portal_link(&room, new).await?;
    caller.audit.of(&link.token_id);
    Ok((StatusCode::CREATED, Json(link)))
}

/// End all of a room's portal links
#[utoipa::path(delete, path = "/api/v1/rooms/{room}/portal", tag = "rooms", responses((status = NO_CONTENT, description = "No link made so far works")))]
async fn end_portal_links(InRoom(caller, room): InRoom, _: Query<NoFields>) -> Result<StatusCode> {
    caller.ops.end_all_links(&room.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// End one portal link
#[utoipa::path(delete, path = "/api/v1/rooms/{room}/portal/{link}", tag = "rooms", responses((status = NO_CONTENT, description = "The link no longer works")))]
async fn end_portal_link(
    InRoom(caller, room): InRoom,
    path: Segments,
    _: Query<NoFields>,
) -> Result<StatusCode> {
    let link = path.parse("link")?;
    caller.audit.of(&link);
    caller.ops.end_link(&room, &link).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Show how the portal looks, and who may frame it
#[utoipa::path(get, path = "/api/v1/portal-settings", tag = "stack", responses((status = OK, description = "The settings", body = PortalDetails)))]
async fn get_portal_settings(OfStack(caller): OfStack, _: Query<NoFields>) -> Result<Json<PortalDetails>> {
    Ok(Json(caller.ops.portal_settings().await?.into()))
}

/// Change how the portal looks, and who may frame it
#[utoipa::path(patch, path = "/api/v1/portal-settings", tag = "stack", request_body = PortalFields, responses((status = OK, description = "The settings", body = PortalDetails)))]
async fn update_portal_settings(
    OfStack(caller): OfStack,
    Body(fields): Body<PortalFields>,
) -> Result<Json<PortalDetails>> {
    let origins = fields.frame_origins.map(|origins| FrameOrigins::new(&origins.unwrap_or_default()));
    let change = PortalChange {
        name: parsed(fields.name.map(Option::unwrap_or_default).as_ref(), "name")?,
        colour: parsed_or_null(fields.colour.as_ref(), "colour")?,
        back_url: parsed_or_null(fields.back_url.as_ref(), "back_url")?,
        frame_origins: origins.transpose().in_field("frame_origins")?,
    };
    Ok(Json(caller.ops.change_portal_settings(&change).await?.into()))
}

//! An endpoint's secret.

use std::time::Duration;

use askama::Template;
use axum::Router;
use axum::response::Response;
use axum::routing::get;
use postroom_gateway::ErrorKind;
use postroom_ops::members::details::MemberDetails;
use postroom_ops::members::endpoint::Rotation;

use super::banner::{Done, Facts};
use super::error::{PortalError, Result};
use super::page::{Frame, readable, show};
use super::visitor::OfEndpoint;

pub fn routes() -> Router {
    Router::new().route("/members/{member}/secret", get(reveal).post(rotate))
}

#[derive(Template)]
#[template(path = "secret.html")]
struct Secret {
    frame: Frame,
    member: MemberDetails,
    secret: String,
}

async fn reveal(OfEndpoint(visitor, key, member): OfEndpoint) -> Result<Response> {
    let secret = visitor.ops.member_secret(&visitor.room, &key).await?.secret;
    Ok(show(&Secret { frame: visitor.frame(Facts::default()), member, secret }, None))
}

async fn rotate(OfEndpoint(visitor, key, _): OfEndpoint) -> Result<Response> {
    let hours = visitor.fields.get("overlap_hours").parse::<u16>();
    let hours = hours
        .map_err(|_| PortalError::new(ErrorKind::InvalidRequest, "choose how long the old secret signs"))?;
    let rotation = Rotation { overlap: Some(Duration::from_hours(hours.into())), secret: None };
    visitor.ops.rotate_secret(&visitor.room, &key, rotation).await?;
    Ok(visitor.redirect(&format!("/members/{key}/secret"), Done::Rotated))
}

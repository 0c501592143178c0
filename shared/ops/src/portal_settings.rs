//! The portal's name, colour and link back, and the origins that may frame it.

use postroom_core::portal_settings::{BackUrl, Colour, FrameOrigins, PortalSettings};
use postroom_core::room::settings::Title;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::ops::Ops;

/// What is `None` stays as it is. `Some(None)`, or an empty name, takes a setting away.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PortalChange {
    pub name: Option<Title>,
    pub colour: Option<Option<Colour>>,
    pub back_url: Option<Option<BackUrl>>,
    pub frame_origins: Option<FrameOrigins>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = PortalSettings)]
pub struct PortalDetails {
    pub name: Option<String>,
    pub colour: Option<String>,
    pub back_url: Option<String>,
    pub frame_origins: Vec<String>,
}

impl From<PortalSettings> for PortalDetails {
    fn from(settings: PortalSettings) -> Self {
        Self {
            name: settings.name,
            colour: settings.colour.map(String::from),
            back_url: settings.back_url.map(|url| url.to_string()),
            frame_origins: settings.frame_origins.list().to_vec(),
        }
    }
}

impl Ops {
    pub async fn portal_settings(&self) -> Result<PortalSettings> {
        Ok(self.table.portal_settings().await?)
    }

    pub async fn change_portal_settings(&self, change: &PortalChange) -> Result<PortalSettings> {
        let apply = |settings: &mut PortalSettings| {
            let PortalChange { name, colour, back_url, frame_origins } = change.clone();
            if let Some(name) = name {
                settings.name = Some(String::from(name)).filter(|name| !name.is_empty());
            }
            settings.colour = colour.unwrap_or(settings.colour);
            settings.back_url = back_url.unwrap_or(settings.back_url.take());
            settings.frame_origins = frame_origins.unwrap_or(settings.frame_origins.clone());
        };
        Ok(self.table.change_portal_settings(apply).await?)
    }
}

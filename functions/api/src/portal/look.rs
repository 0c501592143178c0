//! The service's name, colour and link back, as the pages need them.

use std::sync::Arc;

use postroom_core::portal_settings::{Colour, PortalSettings};
use postroom_core::text::one_line;
use postroom_gateway::html::Style;

const CSS: &str = include_str!("../../templates/portal.css");

/// Of the backgrounds that the accent stands on, the two that give it least contrast.
const LIGHT_PAGE: Colour = Colour([0xfa, 0xf8, 0xf4]);
const DARK_CARD: Colour = Colour([0x20, 0x1f, 0x1c]);

#[derive(Debug, Clone)]
pub struct Look {
    pub service: Option<String>,
    pub back_url: Option<String>,
    pub style: Arc<Style>,
}

impl Look {
    pub fn of(settings: &PortalSettings) -> Self {
        let accent = settings.colour.map(|colour| {
            let [light, dark] = [LIGHT_PAGE, DARK_CARD].map(|page| colour.readable_on(page));
            format!(":root {{ --accent: {light}; }}\n@media (prefers-color-scheme: dark) {{ :root {{ --accent: {dark}; }} }}\n")
        });
        let ancestors = match settings.frame_origins.list() {
            [] => "'none'".to_owned(),
            origins => origins.join(" "),
        };
        Self {
            service: settings.name.as_deref().map(one_line),
            back_url: settings.back_url.as_ref().map(ToString::to_string),
            style: Style::new(&format!("{CSS}{}", accent.unwrap_or_default()), "'self'", &ancestors).into(),
        }
    }
}

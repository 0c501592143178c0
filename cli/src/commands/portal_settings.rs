//! `postroom portal-settings`

use std::str::FromStr;

use anyhow::Result;
use clap::Args;
use postroom_core::portal_settings::{BackUrl, Colour, FrameOrigins};
use postroom_core::room::settings::Title;
use postroom_ops::portal_settings::{PortalChange, PortalDetails};

use crate::operator::{Intent, Operator};
use crate::output;

#[derive(Debug, Args)]
pub struct Settings {
    /// Your service's name; '' takes it away
    #[arg(long)]
    name: Option<Title>,
    /// Such as '#0a66c2', or off
    #[arg(long, alias = "color")]
    colour: Option<OrOff<Colour>>,
    /// Where the link back to your service leads, or off
    #[arg(long, value_name = "URL")]
    back_url: Option<OrOff<BackUrl>>,
    /// The origins whose pages may frame the portal, such as https://app.example.com; or off
    #[arg(long, value_name = "LIST", value_parser = origins)]
    frame_origins: Option<FrameOrigins>,
}

#[derive(Debug, Clone)]
struct OrOff<T>(Option<T>);

fn is_off(typed: &str) -> bool {
    typed.is_empty() || typed.eq_ignore_ascii_case("off")
}

impl<T: FromStr> FromStr for OrOff<T> {
    type Err = T::Err;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        (!is_off(typed)).then(|| typed.parse()).transpose().map(Self)
    }
}

fn origins(typed: &str) -> Result<FrameOrigins> {
    let list = if is_off(typed) { String::new() } else { typed.replace(',', " ") };
    Ok(FrameOrigins::new(&Vec::from_iter(list.split_whitespace()))?)
}

impl Settings {
    pub fn intent(&self) -> Intent {
        if self.change() == PortalChange::default() { Intent::Read } else { Intent::Write }
    }

    fn change(&self) -> PortalChange {
        PortalChange {
            name: self.name.clone(),
            colour: self.colour.clone().map(|OrOff(colour)| colour),
            back_url: self.back_url.clone().map(|OrOff(url)| url),
            frame_origins: self.frame_origins.clone(),
        }
    }

    pub async fn run(self, operator: &Operator) -> Result<()> {
        let settings = PortalDetails::from(match self.intent() {
            Intent::Read => operator.ops.portal_settings().await?,
            Intent::Write => operator.ops.change_portal_settings(&self.change()).await?,
        });
        if operator.out.json {
            return output::json(&settings);
        }

        let origins = Some(settings.frame_origins.join(", ")).filter(|origins| !origins.is_empty());
        let facts = [
            ("Name", settings.name),
            ("Colour", settings.colour),
            ("Link back", settings.back_url),
            ("Frames", origins),
        ];
        output::facts(facts.map(|(label, value)| (label, value.or(Some("off".to_owned())))))
    }
}

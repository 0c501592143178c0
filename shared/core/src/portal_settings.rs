//! How the portal looks, and whose pages may frame it. One stack has one set of these.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::format::{Kind, Versioned};
use crate::newtype::string_newtype;

const MAX_ORIGINS: usize = 20;
const MAX_URL_BYTES: usize = 2_048;

/// What WCAG asks of text at level AA.
const LEAST_CONTRAST: f64 = 4.5;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortalSettings {
    /// The service's.
    pub name: Option<String>,
    pub colour: Option<Colour>,
    pub back_url: Option<BackUrl>,
    pub frame_origins: FrameOrigins,
}

impl Versioned for PortalSettings {
    const KIND: Kind = Kind::PortalSettings;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Colour(pub [u8; 3]);

string_newtype! {
    /// Where the portal's link back to the service leads.
    BackUrl
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameOrigins(Vec<String>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidPortalSetting {
    #[error("give a colour such as #0a66c2")]
    Colour,
    #[error("give a URL that starts with https://, of at most {MAX_URL_BYTES} bytes")]
    Url,
    #[error("origin {0} is not such as https://app.example.com or https://*.example.com, without a path")]
    Origin(usize),
    #[error("there are at most {MAX_ORIGINS} origins")]
    TooManyOrigins,
}

impl Colour {
    /// Made darker on a light page and lighter on a dark one, until text in it can be read there.
    pub fn readable_on(self, page: Self) -> Self {
        let towards = if page.luminance() > 0.5 { 0.0 } else { 255.0 };
        let mixed =
            |share: f64| Self(self.0.map(|part| (f64::from(part) * (1.0 - share) + towards * share) as u8));
        let mut shades = (0..20).map(|step| mixed(f64::from(step) / 20.0));
        shades.find(|shade| shade.contrast(page) >= LEAST_CONTRAST).unwrap_or_else(|| mixed(1.0))
    }

    fn contrast(self, other: Self) -> f64 {
        let ratio = (self.luminance() + 0.05) / (other.luminance() + 0.05);
        ratio.max(1.0 / ratio)
    }

    fn luminance(self) -> f64 {
        let [red, green, blue] = self.0.map(|part| match f64::from(part) / 255.0 {
            dim if dim <= 0.04045 => dim / 12.92,
            bright => ((bright + 0.055) / 1.055).powf(2.4),
        });
        0.2126 * red + 0.7152 * green + 0.0722 * blue
    }
}

/// Three or six hexadecimal digits, with or without `#`.
impl FromStr for Colour {
    type Err = InvalidPortalSetting;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let digits = typed.trim().trim_start_matches('#');
        let repeats = if digits.len() == 3 { 2 } else { 1 };
        let digits: String = digits.chars().flat_map(|digit| std::iter::repeat_n(digit, repeats)).collect();
        hex::FromHex::from_hex(digits).map(Self).map_err(|_| InvalidPortalSetting::Colour)
    }
}

impl TryFrom<String> for Colour {
    type Error = InvalidPortalSetting;

    fn try_from(stored: String) -> Result<Self, Self::Error> {
        stored.parse()
    }
}

impl From<Colour> for String {
    fn from(colour: Colour) -> Self {
        colour.to_string()
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", hex::encode(self.0))
    }
}

/// HTTPS, or plain HTTP on the visitor's own machine, for trying things out.
fn web_address(typed: &str) -> Option<Url> {
    let url = Url::parse(typed.trim()).ok().filter(|url| url.as_str().len() <= MAX_URL_BYTES)?;
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1"));
    let has_login = !url.username().is_empty() || url.password().is_some();
    ((url.scheme() == "https" || (url.scheme() == "http" && is_local)) && !has_login).then_some(url)
}

impl FromStr for BackUrl {
    type Err = InvalidPortalSetting;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        web_address(typed).map(|url| Self(url.into())).ok_or(InvalidPortalSetting::Url)
    }
}

impl FrameOrigins {
    pub fn new(typed: &[impl AsRef<str>]) -> Result<Self, InvalidPortalSetting> {
        if typed.len() > MAX_ORIGINS {
            return Err(InvalidPortalSetting::TooManyOrigins);
        }
        // They go into a header, where a `;` would start another directive.
        let origin = |typed: &str| {
            let url = web_address(typed).filter(|url| url.path() == "/" && url.query().is_none())?;
            let host = url.host_str()?;
            let name = host.strip_prefix("*.").filter(|name| name.contains('.')).unwrap_or(host);
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-');
            is_plain.then(|| url.origin().ascii_serialization())
        };
        let checked = typed.iter().enumerate();
        let checked = checked
            .map(|(index, typed)| origin(typed.as_ref()).ok_or(InvalidPortalSetting::Origin(index + 1)));
        checked.collect::<Result<_, _>>().map(Self)
    }

    pub fn list(&self) -> &[String] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_can_add_nothing_else_to_the_policy() {
        let origins =
            FrameOrigins::new(&[" HTTPS://App.example.com/ ", "https://*.example.com:8443"]).unwrap();
        assert_eq!(origins.list(), ["https://app.example.com", "https://*.example.com:8443"]);
        for typed in
            ["*", "https://*", "https://*.com", "http://a.example", "https://a.example/x", "https://a;b"]
        {
            assert_eq!(FrameOrigins::new(&[typed]), Err(InvalidPortalSetting::Origin(1)), "{typed}");
        }
    }

    #[test]
    fn any_colour_becomes_readable_and_one_that_is_stays_as_it_is() {
        let [light, dark, yellow, navy] =
            ["#FFF", "171614", "#ff0", "#003366"].map(|typed| typed.parse::<Colour>().unwrap());
        assert_eq!([navy.readable_on(light), yellow.readable_on(dark)], [navy, yellow]);
        assert!(
            yellow.readable_on(light).contrast(light) >= 4.5 && navy.readable_on(dark).contrast(dark) >= 4.5
        );
    }
}

//! What the room's pages and the portal share. No page runs a script or loads anything.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use postroom_core::time::Timestamp;

pub const MEDIA_TYPE: &str = "text/html; charset=utf-8";

/// A style sheet for a page's `<style>`, and a content security policy that permits it and nothing else.
#[derive(Debug)]
pub struct Style {
    pub css: String,
    pub policy: String,
}

impl Style {
    /// The last two are the policy's words for where forms may go, and whose pages may frame this one.
    pub fn new(own_css: &str, form_action: &str, frame_ancestors: &str) -> Self {
        let css = [include_str!("../styles/base.css"), own_css].concat();
        let hash = STANDARD.encode(digest(&SHA256, css.as_bytes()));
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{hash}'; img-src data:; base-uri 'none'; form-action {form_action}; frame-ancestors {frame_ancestors}"
        );
        Self { css, policy }
    }
}

/// Such as `2027-01-04 09:30 UTC`.
pub fn to_the_minute(time: Timestamp) -> String {
    format!("{:.16} UTC", time.to_string().replace('T', " "))
}

/// Keeps line breaks and tabs, and replaces the characters that HTML or XML does not allow.
/// Direction marks stay: each text is a block of its own, and their effect ends with it.
pub fn displayable(text: &str) -> String {
    let shown = |c: char| match c {
        '\n' | '\t' => c,
        '\r' => '\n',
        '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}

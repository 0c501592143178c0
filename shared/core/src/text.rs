//! Strangers' text: bounding it, and showing it without letting it act on a terminal or on the text around it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Text of at most `CHARS` characters, without the space around it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShortText<const CHARS: usize>(pub(crate) String);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("it may have at most {0} characters")]
pub struct TooLong(usize);

impl<const CHARS: usize> FromStr for ShortText<CHARS> {
    type Err = TooLong;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        (text.chars().count() <= CHARS).then(|| Self(text.to_owned())).ok_or(TooLong(CHARS))
    }
}

impl<const CHARS: usize> From<ShortText<CHARS>> for String {
    fn from(text: ShortText<CHARS>) -> Self {
        text.0
    }
}

/// Escapes control characters and direction overrides, line breaks included.
pub fn one_line(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escaping(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Whether a terminal or a layout engine would obey `c` rather than show it.
pub fn needs_escaping(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// The first `chars` characters.
pub fn prefix(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end])
}

/// The whole characters among the first `bytes` bytes.
pub fn prefix_bytes(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

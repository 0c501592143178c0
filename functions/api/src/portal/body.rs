//! JSON for a person to read. Its numbers, its escapes and the order of its keys stay as they were sent.

use std::fmt::Write;

use askama::Template;
use postroom_core::text::needs_escaping;

/// Deep nesting can make a body a hundred times as long. Past this, no more is indented.
const MAX_INDENT_BYTES: usize = 512 * 1024;

/// Each string that may run from right to left stands apart, so that it cannot reorder what is around it.
#[derive(Debug, Default, Template)]
#[template(
    source = "{% for (text, is_apart) in pieces %}{% if is_apart %}<bdi>{{ text }}</bdi>{% else %}{{ text }}{% endif %}{% endfor %}",
    ext = "html"
)]
pub struct Shown {
    pieces: Vec<(String, bool)>,
}

impl Shown {
    /// `json` must be valid.
    pub fn indented(json: &str) -> Self {
        let mut shown = Self::default();
        let mut depth = 0_usize;
        let mut indent_bytes = 0;
        let mut previous = ' ';
        let mut chars = json.chars();
        while let Some(c) = chars.by_ref().find(|c| !c.is_ascii_whitespace()) {
            let closes = matches!(c, '}' | ']');
            depth -= usize::from(closes).min(depth);
            if (matches!(previous, '{' | '[') != closes || previous == ',') && indent_bytes < MAX_INDENT_BYTES
            {
                shown.push(&format!("\n{}", "  ".repeat(depth)));
                indent_bytes += 2 * depth;
            }

            shown.push_char(c, &mut chars);
            if c == ':' {
                shown.push(" ");
            }
            depth += usize::from(matches!(c, '{' | '['));
            previous = c;
        }
        shown
    }

    /// For what may be JSON, or the start of some.
    pub fn as_it_is(text: &str) -> Self {
        let mut shown = Self::default();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            shown.push_char(c, &mut chars);
        }
        shown
    }

    /// With the rest of the string, if `c` starts one.
    fn push_char(&mut self, c: char, rest: &mut impl Iterator<Item = char>) {
        self.push(c.encode_utf8(&mut [0; 4]));
        if c != '"' {
            return;
        }

        let mut string = String::new();
        let mut is_escaped = false;
        let mut is_closed = false;
        for c in rest {
            is_closed = c == '"' && !is_escaped;
            if is_closed {
                break;
            }
            is_escaped = c == '\\' && !is_escaped;
            if needs_escaping(c) {
                let _ = write!(string, "\\u{:04x}", u32::from(c));
            } else {
                string.push(c);
            }
        }

        if string.is_ascii() {
            self.push(&string);
        } else {
            self.pieces.push((string, true));
        }
        self.push(if is_closed { "\"" } else { "" });
    }

    fn push(&mut self, text: &str) {
        match self.pieces.last_mut() {
            Some((plain, false)) => plain.push_str(text),
            _ => self.pieces.push((text.to_owned(), false)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(shown: &Shown) -> String {
        shown
            .pieces
            .iter()
            .map(|(text, is_apart)| if *is_apart { format!("<{text}>") } else { text.clone() })
            .collect()
    }

    #[test]
    fn a_body_is_indented_and_nothing_else_in_it_changes() {
        let shown = Shown::indented(r#" {"z":1.10,"a":[ {} ,[],"x,\"{: \\"],"e":1e999} "#);
        let lines = [
            r#"{"#,
            r#"  "z": 1.10,"#,
            r#"  "a": ["#,
            "    {},",
            "    [],",
            r#"    "x,\"{: \\""#,
            "  ],",
            r#"  "e": 1e999"#,
            "}",
        ];
        assert_eq!(text(&shown), lines.join("\n"));
    }

    #[test]
    fn an_override_is_written_out_and_hebrew_stands_apart() {
        assert_eq!(
            text(&Shown::as_it_is("{\"שם\":\"a\u{202e}b\",\"n\":1234")),
            r#"{"<שם>":"a\u202eb","n":1234"#
        );
    }

    #[test]
    fn deep_nesting_does_not_make_a_page_too_large_to_send() {
        let json = format!("{}{}0{}", "[".repeat(64), "0,".repeat(130_000), "]".repeat(64));
        assert!(text(&Shown::indented(&json)).len() < 1024 * 1024);
    }
}

//! The room's page. Everything on it is escaped, and it runs no script and loads nothing.

use std::sync::LazyLock;

use askama::Template;
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use postroom_core::post::Post;
use postroom_core::room::Room;
use postroom_core::text::{one_line, prefix};
use postroom_core::url::ParticipantUrl;

pub const TEXTS: usize = 50;

/// In a smaller room, the count would say too much about who is listening.
const COUNT_SHOWN_ABOVE: u64 = 5;

/// Fifty texts of this length, every character escaped, fit Lambda's 6 MB response.
const SHOWN_CHARS: usize = 16_000;

const STYLE: &str = include_str!("../templates/room.css");

pub static CONTENT_SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let style = STANDARD.encode(digest(&SHA256, STYLE.as_bytes()));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
});

#[derive(Template)]
#[template(path = "room.html")]
struct Page<'a> {
    style: &'static str,
    title: String,
    about: String,
    url: &'a ParticipantUrl,
    is_open: bool,
    members: Option<u64>,
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    post: &'a Post,
    sender: &'a ParticipantUrl,
    name: String,
    short_url: &'a str,
    time: String,
    text: String,
    is_cut: bool,
}

pub fn render(room: &Room, url: &ParticipantUrl, members: u64, texts: &[Post]) -> String {
    let page = Page {
        style: STYLE,
        title: one_line(&room.title),
        about: displayable(&room.about),
        url,
        is_open: room.access.is_open(),
        members: Some(members).filter(|&count| count > COUNT_SHOWN_ABOVE),
        entries: texts.iter().filter_map(|post| entry(post, room, url)).collect(),
    };
    page.to_string()
}

fn entry<'a>(post: &'a Post, room: &Room, room_url: &'a ParticipantUrl) -> Option<Entry<'a>> {
    let (sender, name) = match post.authored() {
        Some(author) => (&author.sender, author.sender_name.as_deref().unwrap_or(author.sender.hostname())),
        None => (room_url, room.title.as_str()),
    };
    let text = post.text()?;
    let shown = prefix(&text, SHOWN_CHARS);
    Some(Entry {
        post,
        sender,
        name: one_line(name),
        short_url: sender.as_str().trim_start_matches("https://"),
        time: format!("{:.16} UTC", post.received_at.to_string().replace('T', " ")),
        text: displayable(shown),
        is_cut: shown.len() < text.len(),
    })
}

/// Keeps line breaks and tabs, and replaces the characters that HTML does not allow.
/// Direction marks stay: each text is a block of its own, and their effect ends with it.
fn displayable(text: &str) -> String {
    let shown = |c: char| match c {
        '\n' | '\t' => c,
        '\r' => '\n',
        '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}

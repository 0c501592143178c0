//! From texts to HTML, Atom and JSON. The templates escape everything.

use std::sync::LazyLock;

use askama::Template;
use lambda_http::{Body, Request, Response};
use postroom_core::ids::PostId;
use postroom_core::post::Post;
use postroom_core::posta::refusal::{Code, Refusal};
use postroom_core::room::Room;
use postroom_core::text::{one_line, prefix};
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_gateway::html::{Style, displayable, to_the_minute};
use postroom_store::TextCursor;
use serde_json::json;

use crate::texts::Texts;
use crate::{no_such_room, respond};

/// In a smaller room, the count would say too much about who is listening.
const COUNT_SHOWN_ABOVE: u64 = 5;

/// Fifty texts of this length, every character escaped, fit Lambda's 6 MB response.
const SHOWN_CHARS: usize = 16_000;

const HEADLINE_CHARS: usize = 80;

static STYLE: LazyLock<Style> =
    LazyLock::new(|| Style::new(include_str!("../../templates/room.css"), "'none'", "'none'"));

pub struct RoomView<'a> {
    title: String,
    about: String,
    url: &'a ParticipantUrl,
    is_open: bool,
    created_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Latest,
    Older,
    One,
}

struct Entry<'a> {
    id: &'a PostId,
    url: String,
    received_at: Timestamp,
    sender: &'a ParticipantUrl,
    name: String,
    text: String,
    is_cut: bool,
}

#[derive(Template)]
#[template(path = "room.html")]
struct Page<'a> {
    room: &'a RoomView<'a>,
    part: Part,
    members: Option<u64>,
    entries: Vec<Entry<'a>>,
    older: Option<&'a TextCursor>,
}

#[derive(Template)]
#[template(path = "feed.xml")]
struct Feed<'a> {
    room: &'a RoomView<'a>,
    updated: Timestamp,
    entries: Vec<Entry<'a>>,
    older: Option<&'a TextCursor>,
}

#[derive(Template)]
#[template(path = "missing.html")]
struct Missing {
    heading: &'static str,
    explanation: &'static str,
    room_url: Option<String>,
}

impl<'a> RoomView<'a> {
    pub fn new(room: &Room, url: &'a ParticipantUrl) -> Self {
        Self {
            title: one_line(&room.title),
            about: displayable(&room.about),
            url,
            is_open: room.access.is_open(),
            created_at: room.created_at,
        }
    }

    fn permalink(&self, post: &Post) -> String {
        format!("{}/texts/{}", self.url, post.id)
    }

    /// The room itself is the sender of what was published with a token.
    fn sender<'b>(&'b self, post: &'b Post) -> (&'b ParticipantUrl, Option<&'b str>) {
        post.authored()
            .map_or((self.url, Some(&self.title)), |author| (&author.sender, author.sender_name.as_deref()))
    }

    fn entries<'b>(&'b self, texts: &'b [Post], most_chars: usize) -> Vec<Entry<'b>> {
        let entry = |post: &'b Post| {
            let (text, (sender, name)) = (post.text()?, self.sender(post));
            let shown = prefix(&text, most_chars);
            Some(Entry {
                id: &post.id,
                url: self.permalink(post),
                received_at: post.received_at,
                sender,
                name: one_line(name.unwrap_or(sender.hostname())),
                text: displayable(shown),
                is_cut: shown.len() < text.len(),
            })
        };
        texts.iter().filter_map(entry).collect()
    }
}

impl Entry<'_> {
    fn short_sender(&self) -> &str {
        self.sender.as_str().trim_start_matches("https://")
    }

    fn headline(&self) -> String {
        let whole = self.text.trim();
        match prefix(whole.lines().next().unwrap_or_default(), HEADLINE_CHARS) {
            "" => self.name.clone(),
            start if start == whole => start.to_owned(),
            start => format!("{start}…"),
        }
    }
}

pub fn page(
    room: &RoomView<'_>,
    part: Part,
    members: u64,
    texts: &[Post],
    older: Option<&TextCursor>,
    request: &Request,
) -> Response<Body> {
    let entries = room.entries(texts, if part == Part::One { usize::MAX } else { SHOWN_CHARS });
    let page = Page {
        room,
        part,
        members: Some(members).filter(|&count| count > COUNT_SHOWN_ABOVE),
        entries,
        older,
    };
    respond::page(200, page.to_string(), &STYLE, request)
}

pub fn feed(room: &RoomView<'_>, texts: &Texts) -> String {
    let updated = texts.visible.first().map_or(room.created_at, |newest| newest.received_at);
    Feed { room, updated, entries: room.entries(&texts.visible, SHOWN_CHARS), older: texts.older.as_ref() }
        .to_string()
}

pub fn json(room: &RoomView<'_>, texts: &Texts) -> String {
    let item = |post: &Post| {
        let (sender, name) = room.sender(post);
        json!({
            "id": post.id,
            "url": room.permalink(post),
            "received_at": post.received_at.to_string(),
            "sender": sender,
            "sender_name": name,
            "text": post.text(),
        })
    };
    json!({"items": Vec::from_iter(texts.visible.iter().map(item)), "next": texts.older.as_ref().map(ToString::to_string)}).to_string()
}

/// A refusal, for a browser.
pub fn missing(refusal: &Refusal, room_url: Option<&ParticipantUrl>, request: &Request) -> Response<Body> {
    let (heading, explanation) = match refusal.code {
        Code::NotFound if *refusal == no_such_room() => (
            "No public room here",
            "Each room has an address of its own, which ends in its name. Check yours, or ask whoever runs the room.",
        ),
        Code::NotFound => {
            ("No such text", "It may have been hidden or deleted, or be older than the room keeps its texts.")
        }
        Code::InvalidRequest => {
            ("This link is broken", "A part of it may have been lost when it was copied.")
        }
        _ => ("The room cannot be shown", "The fault is not yours. Try again in a moment."),
    };
    respond::page(
        refusal.status,
        Missing { heading, explanation, room_url: room_url.map(ToString::to_string) }.to_string(),
        &STYLE,
        request,
    )
}

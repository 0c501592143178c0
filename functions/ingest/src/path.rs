//! What a request's path names.

use postroom_core::ids::{PostId, RoomName};
use postroom_core::url::ParticipantUrl;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum View {
    Room,
    Text(PostId),
    Feed,
    Json,
}

/// A proxy in front of us may or may not strip the base URL's own path.
pub fn parse(path: &str, base_url: &ParticipantUrl) -> Option<(RoomName, View)> {
    let room = |path: &str| {
        let (parent, name) = path.rsplit_once('/')?;
        (parent.is_empty() || parent.eq_ignore_ascii_case(base_url.path())).then(|| name.parse().ok())?
    };
    let path = path.trim_end_matches('/');
    match path.rsplit_once('/')? {
        (parent, "feed.atom") => Some((room(parent)?, View::Feed)),
        (parent, "texts.json") => Some((room(parent)?, View::Json)),
        (parent, last) => room(path)
            .map(|name| (name, View::Room))
            .or_else(|| Some((room(parent.strip_suffix("/texts")?)?, View::Text(last.parse().ok()?)))),
    }
}

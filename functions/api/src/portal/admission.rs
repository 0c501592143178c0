//! Where a visitor's key is kept, and whether it opens the room.
//!
//! Each link's pages lie under a path of their own. In a window of its own, the key moves from the address bar into
//! a cookie for that path. In a frame, where the browser may refuse cookies and shows no address, it is that path.

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::response::{IntoResponse, Redirect, Response};
use lambda_http::Request;
use postroom_core::portal::{PORTAL_PATH, PortalKey};
use postroom_core::portal_settings::PortalSettings;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_gateway::ErrorKind;
use postroom_ops::Ops;
use postroom_ops::portal::Visit;

use super::error::{PortalError, Result};
use super::fields::Fields;

const COOKIE_NAME: &str = "postroom_portal";

pub struct Admitted {
    pub visit: Visit,
    pub key: PortalKey,
    is_key_in_path: bool,
}

pub async fn admit(request: &Request, query: &Fields, ops: &Ops) -> Result<Admitted> {
    let closed =
        || PortalError::new(ErrorKind::Unauthorized, "the link has expired, was withdrawn or is not whole");
    let mut segments = request.uri().path().trim_start_matches(PORTAL_PATH).split('/');
    let room = segments.next().and_then(|name| name.parse().ok()).ok_or_else(closed)?;
    let visit_id = segments.next().unwrap_or_default();

    let in_path: Option<PortalKey> = visit_id.parse().ok();
    let is_key_in_path = in_path.is_some();
    let key = match query.has("key") {
        true => query.get("key").parse().ok(),
        false => {
            in_path.or_else(|| keys_in_cookies(request.headers()).find(|key| key.visit_id() == visit_id))
        }
    };
    let key = key.ok_or_else(closed)?;
    let visit = ops.open_portal(&room, &key).await?.ok_or_else(closed)?;
    Ok(Admitted { visit, key, is_key_in_path })
}

fn keys_in_cookies(headers: &HeaderMap) -> impl Iterator<Item = PortalKey> {
    let cookies = headers.get_all(COOKIE).iter().filter_map(|all| std::str::from_utf8(all.as_bytes()).ok());
    cookies
        .flat_map(|all| all.split(';'))
        .filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('=')?.parse().ok())
}

impl Admitted {
    /// The path of the visit's first page.
    pub fn root(&self, base_url: &ParticipantUrl) -> String {
        self.root_with(base_url, self.is_key_in_path)
    }

    fn root_with(&self, base_url: &ParticipantUrl, has_key: bool) -> String {
        let visit_id = if has_key { self.key.expose() } else { self.key.visit_id() };
        format!("{}{PORTAL_PATH}{}/{visit_id}", base_url.path(), self.visit.room.name)
    }

    /// The answer to the link itself.
    pub fn enter(
        &self,
        base_url: &ParticipantUrl,
        headers: &HeaderMap,
        settings: &PortalSettings,
        now: Timestamp,
    ) -> Response {
        let is_own_window = headers.get("sec-fetch-dest").is_some_and(|place| place == "document");
        if !is_own_window && !settings.frame_origins.list().is_empty() {
            return Redirect::to(&self.root_with(base_url, true)).into_response();
        }

        let root = self.root_with(base_url, false);
        let seconds = self.key.expires_at.since(now).as_secs() + 1;
        let secure = if base_url.is_loopback() { "" } else { "; Secure" };
        // `Lax`, because the link is followed from another site.
        let cookie = format!(
            "{COOKIE_NAME}={}; Path={root}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
            self.key.expose()
        );
        ([(SET_COOKIE, cookie)], Redirect::to(&root)).into_response()
    }
}

//! The portal: pages on which the owner of a room's endpoints looks after them.
//!
//! A link's key is checked here, and so is every form, before any page is chosen. A handler gets a room only as a
//! [`visitor::Visitor`], and a member only as a [`visitor::OfEndpoint`], which is never a Posta member.

mod admission;
mod advice;
mod banner;
mod body;
mod catalogue;
mod chart;
mod endpoint;
mod endpoint_form;
mod endpoints;
mod error;
mod event;
mod events;
mod fields;
mod forms;
mod look;
mod page;
mod secret;
mod visitor;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::middleware::from_fn;
use axum::response::{IntoResponse, Response};
use futures::future::join;
use lambda_http::{Request, Service};
use parking_lot::Mutex;
use postroom_core::portal::{PORTAL_PATH, PortalKey};
use postroom_core::portal_settings::PortalSettings;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_gateway::{ErrorKind, HttpError};
use postroom_ops::Ops;
use postroom_outbound::HttpClient;
use postroom_runtime::logs::Causes;
use postroom_runtime::platform::Random;

use self::admission::Admitted;
use self::error::PortalError;
use self::fields::Fields;
pub use self::forms::form_too_large;
use self::look::Look;
use self::page::Frame;
use self::visitor::Visitor;
use crate::audit::{self, Actor, Audit};

pub struct Portal {
    base_url: ParticipantUrl,
    random: Random,
    router: Router,
    /// While the store fails, a page that says so must still be allowed in its frame.
    last_settings: Mutex<PortalSettings>,
}

impl Portal {
    pub fn new(base_url: &ParticipantUrl, random: Random) -> Self {
        let groups = [
            endpoints::routes(),
            endpoint::routes(),
            endpoint_form::routes(),
            secret::routes(),
            events::routes(),
            event::routes(),
            catalogue::routes(),
        ];
        let missing = async || PortalError::new(ErrorKind::NotFound, "there is no such page");
        let pages = groups
            .into_iter()
            .fold(Router::new(), Router::merge)
            .route_layer(from_fn(forms::take_once))
            .route_layer(from_fn(audit::note_route))
            .method_not_allowed_fallback(missing);
        let router = Router::new().nest(&format!("{PORTAL_PATH}{{room}}/{{visit}}"), pages).fallback(missing);
        Self { base_url: base_url.clone(), random, router, last_settings: Mutex::default() }
    }

    pub fn last_settings(&self) -> PortalSettings {
        self.last_settings.lock().clone()
    }

    /// Also returns the link's key, if that was good.
    pub async fn serve(
        &self,
        mut request: Request,
        ops: Ops,
        client: Arc<dyn HttpClient>,
        deadline: Timestamp,
    ) -> (Response, Option<PortalKey>) {
        let query = Fields::parse(request.uri().query().unwrap_or_default().as_bytes());
        let (admitted, ()) = join(admission::admit(&request, &query, &ops), self.read_settings(&ops)).await;
        let admitted = match admitted {
            Ok(admitted) => admitted,
            Err(refusal) => return (refusal.into_response(), None),
        };
        let settings = self.last_settings();
        if query.has("key") {
            return (
                admitted.enter(&self.base_url, request.headers(), &settings, ops.now()),
                Some(admitted.key),
            );
        }

        let root = admitted.root(&self.base_url);
        let Admitted { visit, key, .. } = admitted;
        let audit = request.extensions().get::<Audit>().cloned().unwrap_or_default();
        audit.by(Actor::Link(key.link.clone()));
        audit.in_room(&visit.room.name);

        let frame = Frame::new(root, &visit, &key, Look::of(&settings), self.random.token());
        let fields = if request.method().is_safe() { query } else { Fields::default() };
        let ops = if visit.read_only { ops.without_secrets() } else { ops };
        let visitor = Visitor {
            ops,
            client,
            room: visit.room,
            max_endpoints: visit.max_endpoints,
            key: key.clone(),
            fields,
            form_id: String::new(),
            is_second_try: false,
            frame: frame.clone(),
            audit,
            deadline,
        };
        request.extensions_mut().insert(visitor);

        let Ok(mut response) = self.router.clone().call(request).await;
        response.extensions_mut().insert(frame);
        (response, Some(key))
    }

    async fn read_settings(&self, ops: &Ops) {
        match ops.portal_settings().await {
            Ok(settings) => *self.last_settings.lock() = settings,
            Err(error) => {
                tracing::warn!(error = %Causes(&error), "the portal goes by its settings as they were last read")
            }
        }
    }

    /// Makes a page of any error, and adds the headers that every page has.
    pub fn finish(mut response: Response, settings: &PortalSettings) -> Response {
        let frame = response.extensions_mut().remove::<Frame>();
        let look = frame.as_ref().map_or_else(|| Look::of(settings), |frame| frame.look.clone());
        if let Some(error) = response.extensions().get::<HttpError>() {
            response = page::problem(error, &look, frame.as_ref());
        }

        let policy = HeaderValue::from_str(&look.style.policy)
            .unwrap_or(HeaderValue::from_static("default-src 'none'; frame-ancestors 'none'"));
        response.headers_mut().extend([
            (CONTENT_SECURITY_POLICY, policy),
            (REFERRER_POLICY, HeaderValue::from_static("no-referrer")),
        ]);
        response
    }
}

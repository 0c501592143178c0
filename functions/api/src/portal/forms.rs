//! Every form passes through here: it must come from this visit, and is acted on once, however often it is sent.

use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use postroom_core::ids::digest;
use postroom_gateway::{ErrorKind, HttpError};
use postroom_ops::requests::{KeyedRequest, Start, StoredAnswer};

use super::error::{PortalError, Result};
use super::fields::Fields;
use super::visitor::Visitor;

const MAX_FORM_BYTES: usize = 64 * 1024;

/// A second click waits for the first one's answer until the request has only this much time left.
const RESERVE: Duration = Duration::from_secs(5);

/// What the page after a form may show. It is kept with the form's answer, under [`Visitor::form_id`].
#[derive(Debug, Clone)]
pub struct Receipt(pub String);

pub fn form_too_large() -> HttpError {
    ErrorKind::TooLarge
        .because(format!("the form holds more than {MAX_FORM_BYTES} bytes; go back and shorten it"))
}

/// `None` if `id` cannot be a form's.
fn request_of(visitor: &Visitor, id: &str) -> Option<KeyedRequest> {
    Some(KeyedRequest::new(&format!("portal {}", visitor.key.form_check()), &id.parse().ok()?, &[]))
}

pub async fn receipt(visitor: &Visitor, form_id: &str) -> Result<Option<String>> {
    let Some(request) = request_of(visitor, form_id) else { return Ok(None) };
    Ok(visitor.ops.answer_to(&request).await?.map(|answer| answer.body))
}

pub async fn take_once(mut visitor: Visitor, request: Request, next: Next) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    if parts.method.is_safe() {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    }

    let body = to_bytes(body, MAX_FORM_BYTES).await.map_err(|_| form_too_large())?;
    visitor.fields = Fields::parse(&body);
    if !visitor.key.accepts_form(visitor.fields.get("check")) {
        let cause = "the form did not come from this visit, so nothing was changed; load its page again";
        return Err(PortalError::new(ErrorKind::Forbidden, cause));
    }
    visitor.require_full_access()?;

    // Each loading of a page gives its forms a new random field, so a double click alone has the same digest.
    let id = digest([parts.uri.path().as_bytes(), &body]);
    let keyed = request_of(&visitor, &id).ok_or_else(|| HttpError::own_fault("a digest is no key", false))?;
    let claim = loop {
        match visitor.ops.start_request(keyed.clone(), visitor.deadline).await? {
            Start::Claimed(claim) => break claim,
            Start::Answered(answer) => {
                answer.object.iter().for_each(|object| visitor.audit.of(object));
                return Ok(Redirect::to(&answer.location.unwrap_or(visitor.frame.root)).into_response());
            }
            Start::Running if visitor.ops.now() + RESERVE < visitor.deadline => {}
            Start::Running => {
                return Err(PortalError::new(ErrorKind::RateLimited, "the form is still being dealt with"));
            }
        }
    };

    let ops = visitor.ops.clone();
    let audit = visitor.audit.clone();
    parts.extensions.insert(Visitor {
        ops: ops.with_seed(claim.seed()),
        form_id: id,
        is_second_try: claim.is_second_try(),
        ..visitor
    });
    let response = next.run(Request::from_parts(parts, body.into())).await;

    let status = response.status();
    match response.headers().get(LOCATION).and_then(|location| location.to_str().ok()) {
        Some(location) => {
            let body =
                response.extensions().get::<Receipt>().map(|receipt| receipt.0.clone()).unwrap_or_default();
            let answer = StoredAnswer {
                status: status.as_u16(),
                location: Some(location.to_owned()),
                body,
                object: audit.object(),
            };
            ops.finish_request(claim, &answer).await;
        }
        None if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            ops.leave_request_unfinished(claim).await
        }
        None => ops.forget_request(claim).await,
    }
    Ok(response)
}

//! The errors of publishing and of the API. They have the same shape as Posta's refusals.

use std::fmt::Display;
use std::time::Duration;

use lambda_http::Response;
use lambda_http::http::header::{CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use lambda_http::http::{HeaderValue, StatusCode, header};
use postroom_runtime::logs::Causes;
use postroom_runtime::metrics::Metric;
use postroom_runtime::platform::Platform;
use postroom_store::StoreError;
use serde::Serialize;

/// What a caller is asked to wait when the store is in trouble.
pub const RETRY_AFTER: Duration = Duration::from_secs(5);

/// It serialises as the body's `error`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    InvalidRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    TooLarge,
    IdempotencyKeyReused,
    RateLimited,
    Internal,
    Unavailable,
}

#[derive(Debug, Clone, Serialize)]
pub struct HttpError {
    #[serde(rename = "error")]
    pub kind: ErrorKind,
    pub message: String,
    /// A fault of ours, for the log.
    #[serde(skip)]
    pub fault: Option<String>,
}

impl ErrorKind {
    pub fn status(self) -> StatusCode {
        match self {
            Self::InvalidRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::Conflict => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::IdempotencyKeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Self::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub fn because(self, cause: impl Display) -> HttpError {
        HttpError { kind: self, message: cause.to_string(), fault: None }
    }
}

impl HttpError {
    /// The caller does not see `fault`.
    pub fn own_fault(fault: impl Display, is_transient: bool) -> Self {
        let error = match is_transient {
            true => ErrorKind::Unavailable.because("the store is unavailable; send the request again"),
            false => {
                ErrorKind::Internal.because("the request failed through a fault of the stack; see its log")
            }
        };
        Self { fault: Some(fault.to_string()), ..error }
    }

    /// Logs a fault of ours, and raises its alarm.
    pub fn report(&self, platform: &Platform) {
        if let Some(error) = &self.fault {
            tracing::error!(%error, "request failed");
            platform.metrics.add(Metric::InternalErrors, 1);
        }
    }

    pub fn to_response<B: From<String>>(&self) -> Response<B> {
        let mut response = Response::new(serde_json::to_string(self).unwrap_or_default().into());
        *response.status_mut() = self.kind.status();
        let particular = match self.kind {
            ErrorKind::Unauthorized => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            ErrorKind::RateLimited => Some((header::RETRY_AFTER, 1.into())),
            ErrorKind::Unavailable => Some((header::RETRY_AFTER, RETRY_AFTER.as_secs().into())),
            _ => None,
        };
        let always = [
            (CONTENT_TYPE, "application/json"),
            (CACHE_CONTROL, "no-store"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        response.headers_mut().extend(
            always.map(|(name, value)| (name, HeaderValue::from_static(value))).into_iter().chain(particular),
        );
        response
    }
}

impl From<StoreError> for HttpError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Contended(_) => {
                ErrorKind::RateLimited.because("too many changes arrived at once; send the request again")
            }
            StoreError::IdTaken(_) => ErrorKind::Conflict.because(error),
            StoreError::Throttled(_) => ErrorKind::RateLimited
                .because("a room takes about 1 MB of posts a second; send the request again"),
            error => Self::own_fault(Causes(&error), error.is_transient()),
        }
    }
}

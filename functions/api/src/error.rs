//! From an operation's error to an answer.

use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use postroom_gateway::{ErrorKind, HttpError};
use postroom_ops::{Error, ErrorClass};
use postroom_runtime::logs::Causes;

pub type Result<T> = std::result::Result<T, ApiError>;

#[derive(Debug)]
pub struct ApiError(HttpError);

impl ApiError {
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
    pub fn invalid(cause: impl Display) -> Self {
        ErrorKind::InvalidRequest.because(cause).into()
    }
}

/// Makes an error the fault of one field of the request.
pub trait InField<T> {
    fn in_field(self, name: &str) -> Result<T>;
}

impl<T, E: Display> InField<T> for std::result::Result<T, E> {
    fn in_field(self, name: &str) -> Result<T> {
        self.map_err(|cause| ApiError::invalid(format!("`{name}`: {cause}")))
    }
}

impl From<HttpError> for ApiError {
    fn from(error: HttpError) -> Self {
        Self(error)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let kind = match (error.class(), &error) {
            (_, Error::KeyReused) => ErrorKind::IdempotencyKeyReused,
            (ErrorClass::NotFound, _) => ErrorKind::NotFound,
            (ErrorClass::Conflict, _) => ErrorKind::Conflict,
            (ErrorClass::Invalid, _) => ErrorKind::InvalidRequest,
            (ErrorClass::Forbidden, _) => ErrorKind::Forbidden,
            (ErrorClass::NotReady, _) => ErrorKind::Unavailable,
            (ErrorClass::Fault, _) => {
                return Self(match error {
                    Error::Store(error) => error.into(),
                    _ => HttpError::own_fault(
                        Causes(&error),
                        !matches!(error, Error::Crypto(_) | Error::Request(_) | Error::Rotation(_)),
                    ),
                });
            }
        };
        match error {
            Error::WouldDeletePosts(_) => {
                Self(kind.because(format!(
                    "`keep_seconds`: {error}; to do that, add \"delete_older_posts\": true"
                )))
            }
            _ => Self(kind.because(error)),
        }
    }
}

/// The error goes along with the answer, so that a fault of ours is reported in one place.
impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response: Response = self.0.to_response();
        response.extensions_mut().insert(self.0);
        response
    }
}

//! From an operation's error to an answer.

use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use postroom_gateway::{ErrorKind, HttpError};
use postroom_ops::Error;
use postroom_runtime::logs::Causes;

pub type Result<T> = std::result::Result<T, ApiError>;

#[derive(Debug)]
pub struct ApiError(HttpError);

impl ApiError {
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
        let kind = match error {
            Error::NoSuchRoom(_)
            | Error::NotAMember { .. }
            | Error::NoSuchMember(..)
            | Error::NoSuchBan { .. }
            | Error::NoSuchPost { .. }
            | Error::NoSuchKey { .. }
            | Error::NoSuchToken(_) => ErrorKind::NotFound,
            Error::RoomExists(_)
            | Error::RoomBeingDeleted(_)
            | Error::AlreadyMember(_)
            | Error::AmbiguousUrl(_)
            | Error::Banned
            | Error::RoomFull(_)
            | Error::MemberRemoved
            | Error::NotAText
            | Error::HistoryExpired
            | Error::KeyInUse(_)
            | Error::TooManyKeys => ErrorKind::Conflict,
            Error::ReservedName(_)
            | Error::NothingToChange
            | Error::HoldAboveKeep
            | Error::NoticesRoom(_)
            | Error::NotAWebhook
            | Error::NotPosta
            | Error::WebhookUrl(_)
            | Error::PostaUrl(_)
            | Error::OverlapTooLong => ErrorKind::InvalidRequest,
            Error::KeyReused => ErrorKind::IdempotencyKeyReused,
            Error::Store(error) => return Self(error.into()),
            Error::Secret(_) | Error::CatchUpCutShort { .. } | Error::FailedBatches(_) => {
                return Self(HttpError::own_fault(Causes(&error), true));
            }
            Error::Crypto(_) => return Self(HttpError::own_fault(Causes(&error), false)),
        };
        Self(kind.because(error))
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

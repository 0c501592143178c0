//! Errors in the portal's own words. A visitor knows of endpoints and events, and of no rooms, members or posts.

use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use postroom_gateway::{ErrorKind, HttpError};
use postroom_ops::Error;
use postroom_store::StoreError;

use crate::error::ApiError;

pub type Result<T> = std::result::Result<T, PortalError>;

#[derive(Debug)]
pub struct PortalError(ApiError);

impl PortalError {
    pub fn new(kind: ErrorKind, cause: impl Display) -> Self {
        kind.because(cause).into()
    }

    pub fn is_not_found(&self) -> bool {
        self.0.kind() == ErrorKind::NotFound
    }
}

/// `None` where the operation's own words will do.
pub fn in_own_words(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::NoSuchRoom(_) | Error::UnknownRoom(_) => "the sender has closed these pages",
        Error::NotAMember { .. } | Error::UnknownMember(_) => {
            "there is no such endpoint; it may have been deleted"
        }
        Error::NoSuchPost { .. } | Error::UnknownPost(_) => {
            "there is no such event; it may be too old to be kept"
        }
        Error::MemberRemoved => "the endpoint has been removed; restore it first",
        Error::MemberDisabled => "the sender has disabled the endpoint",
        Error::NotForMember => "the endpoint does not get such events; edit it first",
        Error::RoomFull(_) => "the sender allows no more endpoints; delete one first",
        Error::NoSuchType(_) | Error::NoExample(_) => "there is no longer an example of that type",
        Error::Store(StoreError::IdTaken(_)) | Error::AlreadyMember(_) => "there is such an endpoint already",
        Error::SecretsHidden => "this link is read-only, and shows no secret",
        _ => return None,
    })
}

impl From<Error> for PortalError {
    fn from(error: Error) -> Self {
        let words = in_own_words(&error);
        let error = ApiError::from(error);
        match words {
            Some(words) => Self::new(error.kind(), words),
            None => Self(error),
        }
    }
}

impl From<HttpError> for PortalError {
    fn from(error: HttpError) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for PortalError {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

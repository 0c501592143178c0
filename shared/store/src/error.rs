//! Why a store call failed, and whether trying again could help.

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use aws_smithy_types::retry::ErrorKind;
use postroom_core::format::UnknownVersion;
use postroom_runtime::BoxError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{operation} failed ({stop})")]
    Call {
        operation: &'static str,
        stop: StopReason,
        #[source]
        source: BoxError,
    },
    /// Nothing is broken: others were writing the same items.
    #[error("{0} kept losing races with other writers")]
    Contended(&'static str),
    /// A room's posts share a partition, and are coming faster than it takes them.
    #[error("{0} was throttled")]
    Throttled(&'static str),
    /// No fault: the write was refused.
    #[error("{0} already names something else here")]
    IdTaken(String),
    /// CloudFormation does not wait for DynamoDB to fill a new index.
    #[error("the table's index is still being built; try again in a few minutes")]
    IndexNotReady,
    #[error("an item does not have the expected format")]
    Format(#[source] BoxError),
    /// An update is rolling out, and a later try will come to a function that can read it.
    #[error(transparent)]
    TooNew(#[from] UnknownVersion),
}

/// Why a call was not tried again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum StopReason {
    #[error("not retried")]
    Permanent,
    #[error("no retry left")]
    Exhausted,
    #[error("no time left")]
    Deadline,
    #[error("shutting down")]
    Shutdown,
}

impl StoreError {
    /// Whether the same request may well succeed later.
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Format(_) | Self::IdTaken(_) | Self::Call { stop: StopReason::Permanent, .. })
    }

    pub(crate) fn format(error: impl Into<BoxError>) -> Self {
        Self::Format(error.into())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorClass {
    Permanent,
    Transient,
    Throttled,
    /// Another writer holds the item, for milliseconds.
    Conflict,
}

impl ErrorClass {
    /// For an error's code, and for the codes of a transaction's reasons and a batch's entries.
    pub fn of_code(code: &str) -> Self {
        match code {
            "TransactionConflict" | "TransactionConflictException" => Self::Conflict,
            "ThrottlingError"
            | "ThrottlingException"
            | "ProvisionedThroughputExceeded"
            | "ProvisionedThroughputExceededException"
            | "RequestLimitExceeded"
            | "RequestThrottled"
            | "KmsThrottled" => Self::Throttled,
            "TransactionInProgressException" => Self::Transient,
            _ => Self::Permanent,
        }
    }
}

/// One failed try.
#[derive(Debug)]
pub(crate) struct Failure {
    pub class: ErrorClass,
    pub source: BoxError,
}

impl Failure {
    pub fn new(class: ErrorClass, source: impl Into<BoxError>) -> Self {
        Self { class, source: source.into() }
    }
}

impl<E> From<SdkError<E, HttpResponse>> for Failure
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        let class = match &error {
            SdkError::ServiceError(service) => match service.raw().status().as_u16() {
                408 | 429 | 500.. => ErrorClass::Transient,
                _ => ErrorClass::of_code(service.err().code().unwrap_or_default()),
            },
            // The last is a connection that closed before its answer.
            SdkError::DispatchFailure(failure)
                if failure.is_io()
                    || failure.is_timeout()
                    || failure.as_other() == Some(ErrorKind::TransientError) =>
            {
                ErrorClass::Transient
            }
            SdkError::TimeoutError(_) | SdkError::ResponseError(_) => ErrorClass::Transient,
            _ => ErrorClass::Permanent,
        };
        Self::new(class, error)
    }
}

impl From<aws_smithy_types::error::operation::BuildError> for StoreError {
    fn from(error: aws_smithy_types::error::operation::BuildError) -> Self {
        Self::format(error)
    }
}

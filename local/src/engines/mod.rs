//! Embedded DynamoDB and SQS engines, served over HTTP on loopback.

mod dynamodb;
mod dynamodb_front;
mod journal;
mod log_sync;
mod request_tokens;
mod sqs;
mod sqs_front;
mod stream_trimmer;

pub use dynamodb::DynamoDb;
pub(crate) use dynamodb::{DynamoDbEngine, create_table};
pub use sqs::QueueMode;
pub(crate) use sqs::{REGION, SqsEngine, create_queues};
pub use sqs_front::DUE_ATTRIBUTE;

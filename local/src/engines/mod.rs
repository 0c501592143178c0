//! Embedded DynamoDB and SQS engines, served over HTTP on loopback.

mod dynamodb;
mod dynamodb_front;
mod journal;
mod log_sync;
mod request_tokens;
mod sqs;
mod sqs_front;
mod stream_trimmer;
mod table;

pub use dynamodb::DynamoDb;
pub(crate) use dynamodb::DynamoDbEngine;
pub use sqs::QueueMode;
pub(crate) use sqs::{REGION, SqsEngine, create_queues};
pub use sqs_front::DUE_ATTRIBUTE;
pub(crate) use table::create_table;

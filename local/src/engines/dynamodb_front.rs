//! Serves the DynamoDB engine, and keeps two of its costs from growing with all that it holds.
//!
//! The engine goes through every request token of the last ten minutes for each transaction. And for a
//! query it loads as many rows as the limit says, however few of them fit the megabyte of a page.

use std::time::Instant;

use bytes::Bytes;
use dynoxide::actions::query::{QueryRequest, QueryResponse};
use dynoxide::actions::transact_write_items::TransactWriteItemsRequest;
use dynoxide::types::item_size;
use dynoxide::{Database, DynoxideError, Result};
use http::{Request, Response};
use parking_lot::Mutex;
use postroom_core::ids::digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::log_sync::LogSync;
use super::request_tokens::{Applied, RequestTokens};
use crate::http_server::{Body, respond};

const PAGE_BYTES: usize = 1024 * 1024;

/// This many of the largest items fill a page twice over.
const FIRST_ROWS: usize = 8;

/// A query with a limit up to this is not worth a first look.
const SMALL_LIMIT: usize = 100;

const ITEM_READS: [&str; 4] = ["BatchGetItem", "GetItem", "Query", "Scan"];

pub struct DynamoDbFront {
    database: Database,
    /// For a database on disk.
    log: Option<LogSync>,
    tokens: Mutex<RequestTokens>,
}

impl DynamoDbFront {
    pub fn new(database: Database, log: Option<LogSync>) -> Self {
        Self { database, log, tokens: Mutex::default() }
    }

    pub async fn answer(&self, request: Request<Bytes>) -> Response<Body> {
        let target = request.headers().get("x-amz-target").and_then(|target| target.to_str().ok());
        let operation = target.and_then(|target| target.rsplit('.').next()).unwrap_or_default();
        let answer = self.run(operation, request.body());

        let json = [("content-type", "application/x-amz-json-1.0")];
        match self.make_durable(operation).await.and(answer) {
            Ok(answer) => respond(200, &json, answer),
            Err(error) => respond(error.status_code(), &json, error.to_json()),
        }
    }

    /// A failed condition waits too, since it may report an earlier write. So does a read of the stream, or
    /// its reader could note a position that a power cut takes back.
    async fn make_durable(&self, operation: &str) -> Result<()> {
        let Some(log) = self.log.as_ref().filter(|_| !ITEM_READS.contains(&operation)) else { return Ok(()) };
        if operation != "GetRecords" {
            log.note_commit();
        }
        log.wait().await.map_err(|error| DynoxideError::InternalServerError(error.to_string()))
    }

    fn run(&self, operation: &str, body: &[u8]) -> Result<String> {
        let database = &self.database;
        match operation {
            "BatchGetItem" => write(database.batch_get_item(read(body)?)?),
            "BatchWriteItem" => write(database.batch_write_item(read(body)?)?),
            "CreateTable" => write(database.create_table(read(body)?)?),
            "DeleteItem" => write(database.delete_item(read(body)?)?),
            "DeleteTable" => write(database.delete_table(read(body)?)?),
            "DescribeStream" => write(database.describe_stream(read(body)?)?),
            "DescribeTable" => write(database.describe_table(read(body)?)?),
            "GetItem" => write(database.get_item(read(body)?)?),
            "GetRecords" => write(database.get_records(read(body)?)?),
            "GetShardIterator" => write(database.get_shard_iterator(read(body)?)?),
            "ListTables" => write(database.list_tables(read(body)?)?),
            "PutItem" => write(database.put_item(read(body)?)?),
            "Query" => write(self.query(body)?),
            "Scan" => write(database.scan(read(body)?)?),
            "TransactWriteItems" => self.transact(body),
            "UpdateItem" => write(database.update_item(read(body)?)?),
            "UpdateTable" => write(database.update_table(read(body)?)?),
            "UpdateTimeToLive" => write(database.update_time_to_live(read(body)?)?),
            _ => {
                Err(DynoxideError::ValidationException(format!("the local stack does not serve {operation}")))
            }
        }
    }

    fn transact(&self, body: &[u8]) -> Result<String> {
        let mut request: TransactWriteItemsRequest = read(body)?;
        let Some(token) = request.client_request_token.take() else {
            return write(self.database.transact_write_items(request)?);
        };
        // A map's entries may come in another order each time.
        let items = serde_json::to_value(&request.transact_items).map_err(malformed)?;
        let request_digest = digest([sorted(items).to_string()]);

        let mut tokens = self.tokens.lock();
        match tokens.get(&token, Instant::now()) {
            Some(applied) if applied.request_digest == request_digest => Ok(applied.answer.clone()),
            Some(_) => Err(DynoxideError::IdempotentParameterMismatchException(
                "the token was used for another request".to_owned(),
            )),
            None => {
                let answer = write(self.database.transact_write_items(request)?)?;
                tokens.insert(token, Applied { request_digest, answer: answer.clone() }, Instant::now());
                Ok(answer)
            }
        }
    }

    /// Asks for a few rows, and then for as many as their size suggests, until it was not our own limit that ended the page.
    fn query(&self, body: &[u8]) -> Result<QueryResponse> {
        let mut rows = FIRST_ROWS;
        loop {
            let request: QueryRequest = read(body)?;
            if request.limit.is_some_and(|limit| limit <= rows.max(SMALL_LIMIT)) {
                return self.database.query(request);
            }
            let page = self.database.query(QueryRequest { limit: Some(rows), ..request })?;
            if page.scanned_count < rows {
                return Ok(page);
            }
            let bytes: usize = page.items.iter().flatten().map(item_size).sum();
            rows = (2 * rows).max(rows.saturating_mul(PAGE_BYTES) / bytes.max(rows) + FIRST_ROWS);
        }
    }
}

fn sorted(mut json: serde_json::Value) -> serde_json::Value {
    json.sort_all_objects();
    json
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(malformed)
}

fn write(answer: impl Serialize) -> Result<String> {
    serde_json::to_string(&answer).map_err(malformed)
}

fn malformed(error: serde_json::Error) -> DynoxideError {
    DynoxideError::ValidationException(error.to_string())
}

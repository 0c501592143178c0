//! One request to someone else's server, and its answer.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::AsHeaderName;
use http::{HeaderMap, Method};
use postroom_core::delivery::outcome::Fault;

#[async_trait]
pub trait HttpClient: Send + Sync {
    /// A request may arrive twice, so it must be safe to repeat.
    async fn send(&self, request: Request) -> Result<Response, Fault>;
}

#[derive(Debug)]
pub struct Request {
    pub method: Method,
    pub url: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// From the name lookup to the last byte that is read.
    pub timeout: Duration,
    /// How many bytes of an answer with this status to read. With 0, its body is not waited for.
    pub read_limit: fn(u16) -> usize,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    /// Decompressed, and cut off at the request's limit.
    pub body: Result<Vec<u8>, Undecodable>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("it claims to be gzip, but cannot be decompressed")]
pub struct Undecodable;

impl Response {
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

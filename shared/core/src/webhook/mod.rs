//! Webhook members: ordinary HTTPS endpoints, which get posts signed as Standard Webhooks 1.0 says.

pub mod body;
pub mod endpoint;
pub mod headers;
pub mod secrets;
pub mod signature;
pub mod subscription;
pub mod url;

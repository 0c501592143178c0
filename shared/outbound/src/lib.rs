//! Calls to other people's servers. The guarded client knows no protocol; [`posta`] and
//! [`webhook`] hold the requests of one each.
//!
//! This crate is internal to postroom and its Rust interface is not stable.

pub mod address;
mod call;
mod client;
mod limiter;
mod pool;
pub mod posta;
mod resolver;
pub mod webhook;

pub use crate::call::{HttpClient, Request, Response, Undecodable};
pub use crate::client::GuardedClient;
pub use crate::limiter::{CALLS_PER_PROVEN_HOST, CallLimiter, CallPermit, MAX_CALLS};
pub use crate::resolver::{Resolver, SystemResolver};

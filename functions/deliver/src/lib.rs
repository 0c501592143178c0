//! The queue function: sends posts to members, keeps their counters, writes the records and queues the retries.
//!
//! ```text
//! job ─────┐              ┌─▶ executor: prepare, send, classify, record
//!          ├─▶ pacer ─────┤
//! backlog ─┘              └─▶ not now: the member's backlog
//! ```
//!
//! [`intake`] keeps an instance supplied with [`batch`]es of messages. Each message holds [`job`]s, or a step
//! through one member's [`backlog`]. Both get a turn from the [`pacer`] for each call, and hand the call to the
//! [`executor`]. Only a [`destination`] knows a protocol.
//!
//! This crate is internal to postroom and its Rust interface is not stable.

mod backlog;
mod batch;
mod concurrently;
mod config;
mod destination;
mod error;
mod executor;
mod gauge;
mod instance;
mod intake;
mod invocation;
mod job;
mod ledger;
mod member_reads;
mod pacer;
mod recent;
mod shared_reads;

pub use crate::config::Config;
pub use crate::instance::Deliver;
pub use crate::intake::BATCH_SIZE;
pub use crate::invocation::{LONGEST_WAIT_FOR_TURN, RESERVE};

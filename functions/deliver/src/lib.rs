//! The queue function: sends each job's post to its members, keeps their counters, writes
//! the job's record and queues its retries.
//!
//! An [`instance`] handles one [`batch`] at a time, a batch holds [`job`]s, and a job makes one
//! [`attempt`] for each of its members. A member that is held gets no attempt from a job: the post
//! joins its backlog ([`hold`]), and a chain of [`probe`] jobs sends it from there.
//!
//! This crate is internal to postroom and its Rust interface is not stable.

mod attempt;
mod batch;
mod config;
mod hold;
mod instance;
mod invocation;
mod job;
mod own_key;
mod probe;

pub use crate::batch::RESERVE;
pub use crate::config::Config;
pub use crate::instance::Deliver;

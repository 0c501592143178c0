//! The rules of delivery: who is owed a post, what an answer means, and what follows from it.

pub mod attempt_id;
pub mod audience;
pub mod backlog;
pub mod chain;
pub mod counter;
pub mod job;
pub mod message;
pub mod outcome;
pub mod pacing;
pub mod packing;
pub mod patience;
pub mod record;
pub mod removal;
pub mod schedule;
mod stored_record;
pub mod tally;
pub mod tracking;
pub mod verdict;

//! The rules of delivery: who is owed a post, what an answer means, and what follows from it.

pub mod audience;
pub mod counter;
pub mod job;
pub mod outcome;
pub mod record;
pub mod removal;
pub mod schedule;
pub mod verdict;

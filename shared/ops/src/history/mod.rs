//! What became of posts: by post, by member, and as counts.

pub mod counts;
pub mod delivery;
mod gaps;
pub mod of_member;
mod of_post;

//! The Posta protocol and the rules of a room.
//!
//! Nothing here does I/O or reads a clock, and no rule draws a random number: callers pass those in.
//! This crate is internal to postroom and its Rust interface is not stable.

pub mod ban;
pub mod delivery;
pub mod format;
pub mod health;
pub mod ids;
pub mod limits;
pub mod member;
mod newtype;
pub mod post;
pub mod posta;
mod reason;
pub mod room;
pub mod secret;
pub mod task;
pub mod text;
pub mod time;
pub mod url;

//! The two protocols, Posta and webhooks, and the rules of a room.
//!
//! Nothing here does I/O or reads a clock, and no rule draws a random number: callers pass those in.
//! This crate is internal to postroom and its Rust interface is not stable.

pub mod ban;
pub mod catalogue;
pub mod channels;
pub mod delivery;
pub mod destination;
pub mod event_type;
pub mod format;
pub mod health;
pub mod ids;
pub mod labels;
pub mod limits;
pub mod member;
pub mod member_key;
pub mod member_state;
mod newtype;
pub mod notice;
pub mod nullable;
pub mod portal;
pub mod portal_settings;
pub mod post;
pub mod posta;
pub mod publication;
pub mod rate_limit;
mod reason;
pub mod room;
pub mod secret;
pub mod task;
pub mod text;
pub mod time;
pub mod token;
pub mod url;
pub mod webhook;
pub mod work;

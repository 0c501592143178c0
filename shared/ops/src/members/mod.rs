//! What an operator can do with a room's members.

pub mod change;
pub mod details;
pub mod endpoint;
pub mod in_state;
pub mod list;
pub mod report;
pub mod resend;
pub mod restore;

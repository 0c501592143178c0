//! Posta over the guarded client.

mod directory;
mod requests;

pub use self::directory::Directory;
pub use self::requests::{FETCH_TIMEOUT, FetchError, POST_TIMEOUT, envelope_request, fetch_document};

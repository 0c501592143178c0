//! Moving a room between stacks, as JSON Lines. `docs/backups.md` describes the format, which every
//! later release must go on reading.

mod export;
mod import;
mod line;
mod read;

pub use self::export::{ExportCursor, Secrets};
pub use self::import::Imported;
pub use self::line::Line;
pub use self::read::Entry;

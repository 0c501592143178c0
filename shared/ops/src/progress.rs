//! How a long operation tells its caller that it is getting on.

pub trait Progress: Sync {
    /// A stage begins, with this many things to do if that is known.
    fn start(&self, what: &'static str, total: Option<u64>);

    fn advance(&self, done: usize);
}

/// For a caller that shows no progress.
impl Progress for () {
    fn start(&self, _: &'static str, _: Option<u64>) {}

    fn advance(&self, _: usize) {}
}

//! The stack's functions.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Function {
    Ingest,
    Fanout,
    Deliver,
}

impl Function {
    pub const ALL: [Self; 3] = [Self::Ingest, Self::Fanout, Self::Deliver];

    /// Its name in the template.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Ingest => "Ingest",
            Self::Fanout => "Fanout",
            Self::Deliver => "Deliver",
        }
    }
}

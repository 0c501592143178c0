//! The stack's functions.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Function {
    Ingest,
    Fanout,
    Deliver,
    Api,
}

impl Function {
    pub const ALL: [Self; 4] = [Self::Ingest, Self::Fanout, Self::Deliver, Self::Api];

    /// Its name in the template.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Ingest => "Ingest",
            Self::Fanout => "Fanout",
            Self::Deliver => "Deliver",
            // There, `Api` is the gateway.
            Self::Api => "Management",
        }
    }
}

//! Keeps a newer CLI from writing what a stack's functions cannot read.

use std::sync::Arc;

use postroom_core::format::{Formats, Kind, Versioned};

use crate::error::StoreError;

#[derive(Debug, Clone)]
pub struct Writable(Arc<Formats>);

impl Writable {
    pub fn new(formats: Formats) -> Self {
        Self(Arc::new(formats))
    }

    pub fn check<T: Versioned>(&self, value: &T) -> Result<(), StoreError> {
        self.require(T::KIND, value.version())
    }

    pub fn require(&self, kind: Kind, version: u32) -> Result<(), StoreError> {
        self.0.reads(kind, version).then_some(()).ok_or(StoreError::StackTooOld { kind, version })
    }
}

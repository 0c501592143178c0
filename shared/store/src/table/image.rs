//! Items as they come through the stream, to fanout and to api.

use aws_lambda_events::dynamodb::EventRecord;
use postroom_core::post::Post;

use super::Table;
use super::item::{self, Item};
use super::keys::ItemKey;
use crate::error::StoreError;

/// The template's stream filter matches on this attribute.
pub(super) const TYPE: &str = "type";

/// An item as the stream shows it.
#[derive(Debug)]
pub struct Image(pub(super) Item);

impl Image {
    /// The mapping filters on inserts too. Hiding a text modifies it, and must not send it again.
    pub fn inserted_by(record: EventRecord) -> Option<Self> {
        (record.event_name == "INSERT").then(|| Self(record.change.new_image.into()))
    }

    pub fn key(&self) -> ItemKey {
        item::key_of(&self.0)
    }

    pub fn payload_bytes(&self) -> usize {
        item::payload_bytes(&self.0)
    }
}

impl Table {
    /// A post as the stream would show it, for a sample event.
    pub fn stream_image_of(&self, post: &Post) -> Result<serde_dynamo::Item, StoreError> {
        Ok(self.post_item(post, None)?.into())
    }
    pub async fn image(&self, key: ItemKey) -> Result<Option<Image>, StoreError> {
        Ok(self.get_item(key).await?.map(Image))
    }
}

//! The two kinds of item that start a fan-out when they come through the stream: a text,
//! and the continuation of a fan-out that has done its share.

use aws_lambda_events::dynamodb::EventRecord;
use postroom_core::delivery::audience::FanOut;
use postroom_core::ids::digest;
use postroom_core::limits::HISTORY;
use postroom_core::post::{Post, PostKind};

use super::item::{self, Item, string};
use super::keys::ItemKey;
use super::write::{ABSENT, Condition};
use super::{Table, keys};
use crate::error::StoreError;

/// The template's stream filter matches on this attribute.
const TYPE: &str = "type";
const CONTINUATION: &str = "fanout";

/// An item as the stream shows it.
#[derive(Debug)]
pub struct Image(Item);

impl Image {
    /// The mapping filters on inserts too. Hiding a text modifies it, and must not send it again.
    pub fn inserted_by(record: EventRecord) -> Option<Self> {
        (record.event_name == "INSERT").then(|| Self(record.change.new_image.into()))
    }

    pub fn key(&self) -> ItemKey {
        item::key_of(&self.0)
    }

    /// The fan-out that this item asks for, if it is of a kind that asks for one.
    pub fn fan_out(self) -> Result<Option<FanOut>, StoreError> {
        match item::text(&self.0, TYPE) {
            Some(CONTINUATION) => item::decode(self.0).map(Some),
            Some(kind) if kind == PostKind::Text.as_str() => {
                Ok(Some(FanOut::of(&item::decode::<Post>(self.0)?)))
            }
            _ => Ok(None),
        }
    }
}

impl Table {
    /// Written once for each cursor, so that a repeated record does not start a second chain.
    pub async fn continue_fan_out(&self, rest: &FanOut) -> Result<(), StoreError> {
        self.put_continuation(rest, &digest(&rest.after)).await
    }

    /// Sends a fan-out through the stream once more.
    pub async fn restart_fan_out(&self, fan_out: &FanOut) -> Result<(), StoreError> {
        self.put_continuation(fan_out, &self.retrier.platform.random.token()).await
    }

    async fn put_continuation(&self, fan_out: &FanOut, name: &str) -> Result<(), StoreError> {
        let key = keys::continuation(&fan_out.audience.post, name);
        let mut item = self.encode(key, fan_out, Some(self.now() + HISTORY))?;
        item.insert(TYPE.to_owned(), string(CONTINUATION));
        self.put(item, Condition::new(ABSENT)).await.map(drop)
    }

    pub async fn image(&self, key: ItemKey) -> Result<Option<Image>, StoreError> {
        Ok(self.get_item(key).await?.map(Image))
    }
}

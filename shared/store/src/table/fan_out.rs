//! The two kinds of item that start a fan-out when they come through the stream: a text,
//! and the continuation of a fan-out that has done its share.

use postroom_core::limits::HISTORY;
use postroom_core::post::{FanOut, Post, PostKind};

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

impl From<serde_dynamo::Item> for Image {
    fn from(image: serde_dynamo::Item) -> Self {
        Self(image.into())
    }
}

impl Image {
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

    /// A post as the stream would show it.
    pub fn of_post(post: &Post) -> Result<serde_dynamo::Item, StoreError> {
        Ok(item::encode(keys::post(&post.reference(), post.kind), post, None)?.into())
    }
}

impl Table {
    /// Written once, so that a repeated share does not start a second chain.
    pub async fn continue_fan_out(&self, rest: &FanOut) -> Result<(), StoreError> {
        let mut item = item::encode(keys::continuation(rest), rest, Some(self.now() + HISTORY))?;
        item.insert(TYPE.to_owned(), string(CONTINUATION));
        self.put(item, Condition::new(ABSENT)).await.map(drop)
    }

    pub async fn image(&self, key: ItemKey) -> Result<Option<Image>, StoreError> {
        Ok(self.get_item(key).await?.map(Image))
    }
}

//! What a stack has one of: its catalogue, and its portal's settings.

use postroom_core::catalogue::CatalogueEntry;
use postroom_core::event_type::EventType;
use postroom_core::portal_settings::PortalSettings;

use super::item::{self, number};
use super::keys::ItemKey;
use super::read::{Page, Query};
use super::write::{ABSENT, Condition};
use super::{Table, keys, merge};
use crate::error::StoreError;

fn key(name: &EventType) -> ItemKey {
    ItemKey { pk: keys::CATALOGUE.to_owned(), sk: name.to_string() }
}

impl Table {
    pub async fn catalogue_entry(&self, name: &EventType) -> Result<Option<CatalogueEntry>, StoreError> {
        self.get(key(name)).await
    }

    /// In the order of the alphabet.
    pub async fn catalogue_after(
        &self,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<CatalogueEntry>, StoreError> {
        self.page(&Query { limit: Some(limit), ..Query::of(keys::CATALOGUE) }, after).await
    }

    /// Says whether the type is new to the catalogue.
    pub async fn put_catalogue_entry(&self, entry: &CatalogueEntry) -> Result<bool, StoreError> {
        let before = self.replace(self.encode(key(&entry.name), entry, None)?, Condition::none()).await?;
        Ok(before.is_some_and(|before| before.is_empty()))
    }

    pub async fn delete_catalogue_entry(&self, name: &EventType) -> Result<(), StoreError> {
        self.delete(key(name), Condition::none()).await.map(drop)
    }

    pub async fn portal_settings(&self) -> Result<PortalSettings, StoreError> {
        Ok(self.get(keys::portal_settings()).await?.unwrap_or_default())
    }

    pub async fn change_portal_settings(
        &self,
        change: impl Fn(&mut PortalSettings),
    ) -> Result<PortalSettings, StoreError> {
        let attempt = || async {
            let stored = self.get_item(keys::portal_settings()).await?;
            let mut settings: PortalSettings =
                stored.clone().map(item::decode).transpose()?.unwrap_or_default();
            let stored = stored.unwrap_or_default();
            let known = item::attributes(&settings)?;
            change(&mut settings);

            let mut item =
                merge::keep_unknown(&stored, &known, self.encode(keys::portal_settings(), &settings, None)?);
            item.insert("stamp".to_owned(), number(self.retrier.platform.random.u32()));
            let unchanged = Condition::none().unchanged(stored.get("stamp"), "#stamp = :read", ABSENT);
            Ok(self.put(item, unchanged).await?.then_some(settings))
        };
        self.retrier.until_won("changing the portal's settings", attempt).await
    }
}

//! Work for the background. Its item comes to the `api` function through the stream, and is
//! deleted when it is done or has been replaced by what is left of it.

use postroom_core::ids::WorkId;
use postroom_core::limits::HISTORY;
use postroom_core::work::{LongWork, WorkReport};

use super::image::{Image, TYPE};
use super::item::{self, Item, string};
use super::keys::ItemKey;
use super::write::{Action, Condition, EXISTS};
use super::{Table, keys};
use crate::error::StoreError;

/// The template's second stream filter matches on it.
const WORK: &str = "work";

#[derive(Debug, Clone)]
pub struct StoredWork {
    pub work: LongWork,
    key: ItemKey,
}

impl Table {
    pub async fn put_work(&self, work: &LongWork) -> Result<(), StoreError> {
        self.commit(self.work_actions(work)?).await.map(drop)
    }

    /// They store the work, and its report.
    pub(super) fn work_actions(&self, work: &LongWork) -> Result<Vec<Action>, StoreError> {
        let key = keys::work(&self.retrier.platform.random.token());
        let mut item = self.encode(key, work, Some(self.now() + HISTORY))?;
        item.insert(TYPE.to_owned(), string(WORK));

        let items = [item].into_iter().chain(self.report_item(work, false)?);
        Ok(items.map(|item| Action::Put(item, Condition::none())).collect())
    }

    fn report_item(&self, work: &LongWork, is_finished: bool) -> Result<Option<Item>, StoreError> {
        let encode = |report: WorkReport| {
            self.encode(keys::work_report(&report.id), &report, Some(self.now() + HISTORY))
        };
        work.id.as_ref().map(|id| work.report_as(id, is_finished, self.now())).map(encode).transpose()
    }

    /// For work that its caller does itself.
    pub async fn report_work(&self, work: &LongWork, is_finished: bool) -> Result<(), StoreError> {
        let Some(item) = self.report_item(work, is_finished)? else { return Ok(()) };
        self.put(item, Condition::none()).await.map(drop)
    }

    pub async fn work_report(&self, id: &WorkId) -> Result<Option<WorkReport>, StoreError> {
        self.get(keys::work_report(id)).await
    }

    /// `None` if the image is of something else, or if its work has been done: the stream repeats records.
    pub async fn pending_work(&self, image: &Image) -> Result<Option<StoredWork>, StoreError> {
        if item::text(&image.0, TYPE) != Some(WORK) {
            return Ok(None);
        }
        Ok(self.get(image.key()).await?.map(|work| StoredWork { work, key: image.key() }))
    }

    /// Sends it through the stream once more.
    pub async fn restart_work(&self, stored: StoredWork) -> Result<(), StoreError> {
        let work = stored.work.clone();
        self.replace_work(stored, &work, false).await
    }

    /// `latest` is what has become of it. Of two workers that did the same work, only one hands it on.
    pub async fn replace_work(
        &self,
        done: StoredWork,
        latest: &LongWork,
        is_finished: bool,
    ) -> Result<(), StoreError> {
        let mut actions = vec![Action::Delete(done.key, Condition::new(EXISTS))];
        if is_finished {
            actions.extend(self.report_item(latest, true)?.map(|item| Action::Put(item, Condition::none())));
        } else {
            actions.extend(self.work_actions(latest)?);
        }
        self.commit(actions).await.map(drop)
    }
}

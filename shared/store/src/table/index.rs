//! The table's one index. An item is in it if it has `ipk` and `isk`, so it enters and leaves the index by
//! the very write that changes it. Unlike the table, the index may lag by a moment.

use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use postroom_core::delivery::tracking::DeliveryState;
use postroom_core::ids::RoomName;
use postroom_core::member_key::MemberKey;
use postroom_core::member_state::State;
use postroom_core::post::{PostKind, PostRef};

use super::item::{self, Item, string};
use super::read::Page;
use super::{Table, keys};
use crate::error::StoreError;

const NAME: &str = "Lists";
pub const PARTITION: &str = "ipk";
pub const SORT: &str = "isk";

/// Sorts after all that a sort key of the index holds.
pub const LAST: &str = "~";

/// The rooms that are paused, or have a task unfinished.
pub const UNSETTLED_ROOMS: &str = "rooms#unsettled";

pub fn by_type(room: &RoomName) -> String {
    format!("type#{room}")
}

pub fn by_channel(room: &RoomName) -> String {
    format!("channel#{room}")
}

pub fn deliveries_in(state: DeliveryState, room: &RoomName) -> String {
    format!("{state}#{room}")
}

pub fn members_in(state: State) -> String {
    format!("members#{state}")
}

pub fn member_sort_key(room: &RoomName, member: &MemberKey) -> String {
    format!("{room} {member}")
}

/// The posts under one `head`, which is a type, a channel or a member, lie together in order of time.
pub fn post_sort_key(head: &str, post: &PostRef) -> String {
    format!("{head} {}#{}", keys::position(post), post.kind.as_str())
}

/// The head and the post in such a sort key.
pub fn read_post_sort_key<'a>(room: &RoomName, sort_key: &'a str) -> Option<(&'a str, PostRef)> {
    let (head, rest) = sort_key.split_once(' ')?;
    let (position, kind) = rest.rsplit_once('#')?;
    let post = keys::post_at(room, &format!("{kind}#{position}"))?;
    (post.kind != PostKind::Other).then_some((head, post))
}

pub fn enter(item: &mut Item, partition: String, sort_key: String) {
    item.insert(PARTITION.to_owned(), string(partition));
    item.insert(SORT.to_owned(), string(sort_key));
}

#[derive(Debug)]
pub struct IndexQuery {
    pub partition: String,
    /// Both are included.
    pub first: String,
    pub last: String,
    pub descending: bool,
    pub limit: usize,
}

impl IndexQuery {
    /// All of a partition from after the sort key `after`.
    pub fn after(partition: String, after: Option<&str>, limit: usize) -> Self {
        let first = format!("{} ", after.unwrap_or_default());
        Self { partition, first, last: LAST.to_owned(), descending: false, limit }
    }
}

impl Table {
    /// Up to `limit` sort keys. Only the last page is empty.
    pub(super) async fn index_page(&self, query: &IndexQuery) -> Result<Page<String>, StoreError> {
        let mut page = Page { items: Vec::new(), next: None };
        if query.first > query.last {
            return Ok(page);
        }
        let request = self
            .client
            .query()
            .table_name(&self.name)
            .index_name(NAME)
            .scan_index_forward(!query.descending)
            .key_condition_expression("ipk = :pk AND isk BETWEEN :first AND :last")
            .expression_attribute_values(":pk", string(&query.partition))
            .expression_attribute_values(":first", string(&query.first))
            .expression_attribute_values(":last", string(&query.last));
        let sort_key = |item: &Item| item::text(item, SORT).map(str::to_owned);

        let mut start = None;
        loop {
            // Expired items stay for days, and there may be many of them.
            let limit = if start.is_some() { query.limit.max(500) } else { query.limit };
            let limit = i32::try_from(limit).unwrap_or(i32::MAX);
            let request = request.clone().limit(limit).set_exclusive_start_key(start);
            let send = || async {
                match request.clone().send().await {
                    Err(error) if error.message().is_some_and(|why| why.contains("backfilling")) => Ok(None),
                    answer => Ok(Some(answer?)),
                }
            };
            let answer = self.retrier.run("Query", send).await?.ok_or(StoreError::IndexNotReady)?;

            let live = answer.items().iter().filter(|item| item::is_live(item, self.now()));
            page.items.extend(live.filter_map(sort_key));
            start = answer.last_evaluated_key;
            if page.items.len() > query.limit {
                page.items.truncate(query.limit);
                return Ok(Page { next: page.items.last().cloned(), ..page });
            }
            if page.items.len() == query.limit || start.is_none() {
                return Ok(Page { next: start.as_ref().and_then(sort_key), ..page });
            }
        }
    }

    /// The heads that start with `prefix`, with one small read for each. `None` if there are more than `most`.
    pub(super) async fn heads(
        &self,
        partition: &str,
        prefix: &str,
        most: usize,
    ) -> Result<Option<Vec<String>>, StoreError> {
        let mut heads: Vec<String> = Vec::new();
        while heads.len() <= most {
            // A space sorts before all that a head can hold, and `!` comes next.
            let first = heads.last().map_or(format!("{prefix} "), |head| format!("{head}!"));
            let last = format!("{prefix}{LAST}");
            let query =
                IndexQuery { partition: partition.to_owned(), first, last, descending: false, limit: 1 };
            let found = self.index_page(&query).await?.items.pop();
            let Some((head, _)) = found.as_ref().and_then(|key| key.split_once(' ')) else {
                return Ok(Some(heads));
            };
            heads.push(head.to_owned());
        }
        Ok(None)
    }
}

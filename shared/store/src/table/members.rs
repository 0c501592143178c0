//! Members. Whatever adds or deletes a member changes the member count in the same transaction.

use std::collections::BTreeMap;

use postroom_core::delivery::job::Recipient;
use postroom_core::ids::{MembershipId, RoomName};
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use serde::{Deserialize, Serialize};

use super::item::{self, number};
use super::read::{Page, Pages, Query, SortKeys};
use super::write::{ABSENT, Action, Condition, EXISTS};
use super::{MAX_RACES, Table, keys};
use crate::error::StoreError;

/// Small enough that progress shows.
const MEMBER_PAGE: usize = 2_000;

#[derive(Serialize, Deserialize)]
pub(super) struct MemberCount {
    pub members: u64,
}

impl Table {
    pub async fn member(&self, room: &RoomName, url: &ParticipantUrl) -> Result<Option<Member>, StoreError> {
        self.get(keys::member(room, url)).await
    }

    pub async fn member_count(&self, room: &RoomName) -> Result<u64, StoreError> {
        Ok(self.get::<MemberCount>(keys::member_count(room)).await?.map_or(0, |census| census.members))
    }

    /// In order of URL.
    pub fn members(&self, room: &RoomName) -> Pages<'_, Member> {
        self.pages(Query { limit: Some(MEMBER_PAGE), ..Query::of(keys::members(room)) })
    }

    /// In order of URL. Only the last page can be empty, so each cursor is further on than the one before.
    pub async fn members_after(
        &self,
        room: &RoomName,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<Member>, StoreError> {
        let query = Query { limit: Some(limit), ..Query::of(keys::members(room)) };
        let mut page = self.page(&query, after).await?;
        while page.items.is_empty() && page.next.is_some() {
            page = self.page(&query, page.next).await?;
        }
        Ok(page)
    }

    /// Those of `recipients` whose membership still stands, as they are now.
    pub async fn current_members(
        &self,
        room: &RoomName,
        recipients: &[Recipient],
    ) -> Result<Vec<Member>, StoreError> {
        self.members_among(room, recipients, None).await
    }

    /// Those of the current members who have a count above zero.
    pub async fn failing_members(
        &self,
        room: &RoomName,
        recipients: &[Recipient],
    ) -> Result<Vec<Member>, StoreError> {
        let mut members = self.members_among(room, recipients, Some("consecutive_perm_failures")).await?;
        members.retain(|member| member.consecutive_perm_failures > 0);
        Ok(members)
    }

    /// One range query reads neighbours at a twenty-fifth of the price of reading them by
    /// key. It is cut short where others lie between them, and the rest are read by key.
    async fn members_among(
        &self,
        room: &RoomName,
        recipients: &[Recipient],
        nonzero: Option<&'static str>,
    ) -> Result<Vec<Member>, StoreError> {
        let wanted: BTreeMap<&str, &Recipient> =
            recipients.iter().map(|member| (member.url.as_str(), member)).collect();
        let (Some(&first), Some(&last)) = (wanted.keys().next(), wanted.keys().next_back()) else {
            return Ok(Vec::new());
        };
        let range = Query {
            sort_keys: SortKeys::Between(first.to_owned(), last.to_owned()),
            limit: Some(2 * wanted.len()),
            nonzero,
            ..Query::of(keys::members(room))
        };
        let Page { items: mut members, next } = self.page::<Member>(&range, None).await?;
        if let Some(reached) = next {
            let rest = wanted.iter().filter(|(url, _)| **url > reached.as_str());
            let keys: Vec<_> = rest.map(|(_, member)| keys::member(room, &member.url)).collect();
            members.extend(self.decode_each(self.get_items(&keys).await?));
        }
        members.retain(|member| {
            wanted.get(member.url.as_str()).is_some_and(|wanted| wanted.membership == member.membership)
        });
        members.sort_by(|a, b| a.url.cmp(&b.url));
        Ok(members)
    }

    /// Adds members who are not yet there, without a post from each: for the benchmark and the tests.
    pub async fn seed_members(&self, room: &RoomName, urls: &[ParticipantUrl]) -> Result<(), StoreError> {
        // A transaction holds 100 actions, and one is the member count.
        for urls in urls.chunks(99) {
            let mut actions = urls
                .iter()
                .map(|url| self.put_new_member(room, url, self.now()))
                .collect::<Result<Vec<_>, _>>()?;
            actions.push(change_member_count(room, urls.len() as i8, Condition::none()));
            self.commit(actions).await?.then_some(()).ok_or(StoreError::Contended("seeding members"))?;
        }
        Ok(())
    }

    /// Ends any membership of `url`, together with `also`. Says whether there was one.
    pub(super) async fn evict(
        &self,
        room: &RoomName,
        url: &ParticipantUrl,
        also: &[Action],
    ) -> Result<bool, StoreError> {
        for _ in 0..MAX_RACES {
            let is_member = self.member(room, url).await?.is_some();
            if self.commit([&leave_actions(room, url, is_member), also].concat()).await? {
                return Ok(is_member);
            }
        }
        Err(StoreError::Contended("ending a membership"))
    }

    /// The first action fails if `url` is a member, the second if the room is full.
    pub(super) fn join_actions(
        &self,
        room: &Room,
        url: &ParticipantUrl,
        at: Timestamp,
    ) -> Result<[Action; 2], StoreError> {
        let has_space = Condition::new("#members < :max").bind(":max", number(room.limits.max_members));
        Ok([self.put_new_member(&room.name, url, at)?, change_member_count(&room.name, 1, has_space)])
    }

    fn put_new_member(
        &self,
        room: &RoomName,
        url: &ParticipantUrl,
        at: Timestamp,
    ) -> Result<Action, StoreError> {
        let member = Member::new(url.clone(), at, MembershipId::new(self.retrier.platform.random.u64()));
        Ok(Action::Put(item::encode(keys::member(room, url), &member, None)?, Condition::new(ABSENT)))
    }
}

pub(super) fn change_member_count(room: &RoomName, by: i8, condition: Condition) -> Action {
    Action::Update(keys::member_count(room), "ADD #members :by", condition.bind(":by", number(by)))
}

/// A leave or a ban. It cancels any removal on record, so that nobody is restored against
/// their will, and it fails if `is_member` is no longer true to the table.
pub(super) fn leave_actions(room: &RoomName, url: &ParticipantUrl, is_member: bool) -> Vec<Action> {
    let (member, forget) =
        (keys::member(room, url), Action::Delete(keys::removal(room, url), Condition::none()));
    if is_member {
        vec![
            Action::Delete(member, Condition::new(EXISTS)),
            change_member_count(room, -1, Condition::none()),
            forget,
        ]
    } else {
        vec![Action::Check(member, Condition::new(ABSENT)), forget]
    }
}

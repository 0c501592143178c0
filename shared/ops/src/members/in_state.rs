//! The members of the whole stack that are not active.

use futures::{StreamExt, TryStreamExt, stream};
use postroom_core::ids::RoomName;
use postroom_core::member_key::MemberKey;
use postroom_core::member_state::State;
use postroom_store::Page;
use serde::Serialize;

use super::details::MemberDetails;
use super::list::WAITING_COUNTED_IN_A_PAGE;
use crate::error::{Error, Result};
use crate::ops::Ops;

const MEMBERS_AT_ONCE: usize = 16;

#[derive(Debug, Serialize)]
pub struct MemberOfRoom {
    pub room: RoomName,
    pub room_external_id: Option<String>,
    #[serde(flatten)]
    pub member: MemberDetails,
}

impl Ops {
    /// In order of state, and then of room. Without a state, it lists all but the active ones.
    pub async fn members_in_state(
        &self,
        state: Option<State>,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<MemberOfRoom>> {
        self.require_migrated().await?;
        let after = after.as_ref().and_then(|cursor| cursor.split_once(' '));
        let first_state = after.and_then(|(state, _)| state.parse().ok()).unwrap_or(State::Active);
        let is_wanted = |listed: &State| *listed >= first_state && state.is_none_or(|state| state == *listed);

        let mut listed = Vec::new();
        let mut next = None;
        for state in State::NOT_ACTIVE.into_iter().filter(is_wanted) {
            let after = after.filter(|_| state == first_state).map(|(_, after)| after);
            let Some(wanted) = Some(limit - listed.len()).filter(|wanted| *wanted > 0) else {
                next = Some(format!("{state} "));
                break;
            };
            let page = self.table.listed_as(state, after, wanted).await?;
            listed.extend(page.items.into_iter().map(|named| (state, named)));
            if let Some(after) = page.next {
                next = Some(format!("{state} {after}"));
                break;
            }
        }

        let mut items = self.read_listed(&listed, WAITING_COUNTED_IN_A_PAGE).await?;
        items.retain(|found| state.is_none_or(|state| found.member.state == state));
        Ok(Page { items, next })
    }

    /// Those of them that are still not active, as their own items have it.
    pub(crate) async fn read_listed(
        &self,
        listed: &[(State, (RoomName, MemberKey))],
        most_waiting: usize,
    ) -> Result<Vec<MemberOfRoom>> {
        let named = Vec::from_iter(listed.iter().map(|(_, named)| named));
        let removed = Vec::from_iter(
            listed.iter().filter(|(state, _)| *state == State::Removed).map(|(_, named)| named),
        );
        let rooms = self.table.rooms_named(Vec::from_iter(named.iter().map(|(room, _)| room))).await?;
        let members = self.table.members_of_rooms(named).await?;
        let removals = self.table.removals_of_rooms(removed).await?;

        let read = async |(state, named): &(State, (RoomName, MemberKey))| {
            let Some(room) = rooms.get(&named.0).filter(|room| room.deleted_at.is_none()) else {
                return Ok(None);
            };
            let member = match (*state == State::Removed, members.get(named)) {
                (false, Some(member)) => Some(self.details(room, member.clone(), most_waiting).await?),
                (true, None) => {
                    removals.get(named).filter(|it| it.is_automatic()).map(|it| self.details_of_removal(it))
                }
                _ => None,
            };
            Ok::<_, Error>(member.filter(|member| member.state != State::Active).map(|member| MemberOfRoom {
                room: room.name.clone(),
                room_external_id: room.labels.external_id.as_ref().map(ToString::to_string),
                member,
            }))
        };
        let found: Vec<_> = stream::iter(Vec::from_iter(listed.iter().map(&read)))
            .buffered(MEMBERS_AT_ONCE)
            .try_collect()
            .await?;
        Ok(found.into_iter().flatten().collect())
    }
}

//! The list of endpoints.

use askama::Template;
use axum::Router;
use axum::response::Response;
use axum::routing::get;
use futures::future::try_join_all;
use postroom_core::member_key::MemberKey;
use postroom_core::member_state::State;
use postroom_ops::history::counts::Outstanding;
use postroom_ops::members::details::{MemberDetails, MemberKind};
use postroom_ops::{Error, Page};

use super::advice::Advice;
use super::banner::Facts;
use super::error::Result;
use super::page::{Frame, show};
use super::visitor::Visitor;

const PER_PAGE: u32 = 50;

pub fn routes() -> Router {
    Router::new().route("/", get(list)).route("/removed", get(list_removed))
}

#[derive(Template)]
#[template(path = "endpoints.html")]
struct List {
    frame: Frame,
    cards: Vec<Card>,
    /// Links under the root, with their words.
    more: Vec<(String, &'static str)>,
    is_first: bool,
}

struct Card {
    member: MemberDetails,
    advice: Advice,
    needs_words: bool,
}

/// Webhook members sort first, so the list ends at the first Posta member.
pub fn only_webhooks(Page { mut items, next }: Page<MemberDetails>) -> Page<MemberDetails> {
    items.retain(|member| member.kind == MemberKind::Webhook);
    Page { items, next: next.filter(|last| MemberKey::from(last.clone()).is_webhook()) }
}

/// Nothing, while an earlier release's data is still being indexed.
pub async fn outstanding(visitor: &Visitor, member: &MemberDetails) -> Result<Outstanding> {
    let is_removed = member.state == State::Removed;
    match visitor.ops.outstanding(&visitor.room, &member.id.clone().into(), is_removed).await {
        Err(Error::NotIndexed) => Ok(Outstanding::default()),
        outstanding => Ok(outstanding?),
    }
}

async fn cards(visitor: &Visitor, members: Vec<MemberDetails>) -> Result<Vec<Card>> {
    let card = async |member: MemberDetails| {
        let outstanding = outstanding(visitor, &member).await?;
        let needs_words =
            member.state != State::Active || outstanding.missed.count + outstanding.waiting.count > 0;
        Ok(Card { advice: Advice::of(&member, &outstanding), needs_words, member })
    };
    try_join_all(members.into_iter().map(&card)).await
}

/// Its first page starts with the removed ones, since those need their owner most.
async fn list(visitor: Visitor) -> Result<Response> {
    let Visitor { ops, room, .. } = &visitor;
    let pager = visitor.pager("members", PER_PAGE)?;
    let is_first = pager.after.is_none();

    let mut members = Vec::new();
    let mut more = Vec::new();
    if is_first {
        let removed = only_webhooks(ops.restorable_after(room, None, pager.limit).await?);
        members = removed.items;
        more.extend(pager.cursor(removed.next).map(more_removed));
    }
    let current = only_webhooks(ops.members_after(room, pager.after.clone(), pager.limit).await?);
    members.extend(current.items);
    more.extend(pager.cursor(current.next).map(|cursor| (format!("?cursor={cursor}"), "More endpoints")));

    let cards = cards(&visitor, members).await?;
    Ok(show(&List { frame: visitor.frame(Facts::default()), cards, more, is_first }, None))
}

async fn list_removed(visitor: Visitor) -> Result<Response> {
    let pager = visitor.pager("members", PER_PAGE)?;
    let removed =
        only_webhooks(visitor.ops.restorable_after(&visitor.room, pager.after.clone(), pager.limit).await?);
    let more = Vec::from_iter(pager.cursor(removed.next).map(more_removed));
    let cards = cards(&visitor, removed.items).await?;
    Ok(show(&List { frame: visitor.frame.clone(), cards, more, is_first: false }, None))
}

fn more_removed(cursor: String) -> (String, &'static str) {
    (format!("/removed?cursor={cursor}"), "More removed endpoints")
}

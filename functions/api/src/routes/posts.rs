//! `/rooms/{room}/posts`

use std::num::NonZeroU32;

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use postroom_core::member_key::MemberKey;
use postroom_core::post::Post;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_core::work::Work;
use postroom_ops::history::delivery::Delivery;
use postroom_ops::posts::{PostDetails, PostFilter, PostName};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::caller::{InRoom, OfPost};
use crate::error::{ApiError, InField, Result};
use crate::input::{Body, NoFields, Query, parsed, time_range};
use crate::paging::{List, Paging};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_posts))
        .routes(routes!(get_post, update_post, delete_post))
        .routes(routes!(list_post_deliveries))
        .routes(routes!(replay_post))
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PostQuery {
    /// A time such as 2027-01-04T09:30:00Z, a date, or how long ago, such as 2h.
    since: Option<String>,
    /// The same. All of the day, minute or second that it names is included.
    until: Option<String>,
    /// Types and prefixes such as `invoice.*`, with commas between them.
    #[serde(rename = "type")]
    types: Option<String>,
    /// A Posta member's URL.
    sender: Option<String>,
    /// Only those that have failed for a webhook member.
    failed: Option<bool>,
    /// Only the one that was published with this.
    external_id: Option<String>,
    /// The same.
    idempotency_key: Option<String>,
    #[param(value_type = Option<u32>, minimum = 1)]
    limit: Option<NonZeroU32>,
    cursor: Option<String>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PostFields {
    /// Whether a text is left off the room's page.
    hidden: bool,
}

#[derive(Debug, Serialize, ToSchema)]
struct Replaying {
    /// The ids of the members for whom the post has been queued so far.
    queued: Vec<String>,
    /// If not, the rest of the room is gone through in the background.
    finished: bool,
    /// The id of that work.
    work: Option<String>,
}

/// List a room's posts, newest first
#[utoipa::path(get, path = "/api/v1/rooms/{room}/posts", tag = "posts", params(PostQuery), responses((status = OK, description = "A page", body = List<PostDetails>)))]
async fn list_posts(
    InRoom(caller, room): InRoom,
    Query(query): Query<PostQuery>,
) -> Result<Json<List<PostDetails>>> {
    let [since, until] = time_range(query.since.as_ref(), query.until.as_ref(), caller.ops.now())?;
    let external_id = parsed(query.external_id.as_ref(), "external_id")?.map(PostName::ExternalId);
    let key = parsed(query.idempotency_key.as_ref(), "idempotency_key")?.map(PostName::IdempotencyKey);
    if external_id.is_some() && key.is_some() {
        return Err(ApiError::invalid("give either `external_id` or `idempotency_key`"));
    }

    let sender = query.sender.map(|url| ParticipantUrl::parse_typed(&url, UrlPolicy::PublicAndLoopback));
    let filter = PostFilter {
        since,
        until,
        only_failed: query.failed == Some(true),
        named: external_id.or(key),
        types: query.types.unwrap_or_default().parse().in_field("type")?,
        sender: sender.transpose().in_field("sender")?,
        ..PostFilter::default()
    };
    let pager = Paging { limit: query.limit, cursor: query.cursor }.of(format!("posts of {}", room.name))?;
    let page = caller.ops.posts_after(&room, &filter, pager.after.clone(), pager.limit).await?;
    Ok(pager.answer(page.map(|post| PostDetails::from(&post))))
}

/// Show a post, with an event's body
#[utoipa::path(get, path = "/api/v1/rooms/{room}/posts/{post}", tag = "posts", responses((status = OK, description = "The post", body = PostDetails)))]
async fn get_post(OfPost(_, post): OfPost, _: Query<NoFields>) -> Json<PostDetails> {
    Json(PostDetails::with_body(&post))
}

/// Hide a text from the room's page, or show it again
#[utoipa::path(patch, path = "/api/v1/rooms/{room}/posts/{post}", tag = "posts", request_body = PostFields, responses((status = OK, description = "The post", body = PostDetails)))]
async fn update_post(
    OfPost(caller, post): OfPost,
    Body(PostFields { hidden }): Body<PostFields>,
) -> Result<Json<PostDetails>> {
    caller.ops.set_hidden(&post, hidden).await?;
    Ok(Json(PostDetails::with_body(&Post { hidden, ..post })))
}

/// Delete a post, which is then no longer sent on
#[utoipa::path(delete, path = "/api/v1/rooms/{room}/posts/{post}", tag = "posts", responses(
    (status = NO_CONTENT, description = "The post is deleted"),
    (status = ACCEPTED, description = "The post is gone, and its records are being deleted"),
))]
async fn delete_post(OfPost(caller, post): OfPost, _: Query<NoFields>) -> Result<Response> {
    let work = caller.ops.start_work(caller.ops.delete_post(&post).await?).await?;
    Ok(caller.status_of(&work, StatusCode::NO_CONTENT).with(()))
}

/// List each member's attempts and outcome for a post
#[utoipa::path(get, path = "/api/v1/rooms/{room}/posts/{post}/deliveries", tag = "posts", params(Paging), responses((status = OK, description = "A page", body = List<Delivery>)))]
async fn list_post_deliveries(
    OfPost(caller, post): OfPost,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Delivery>>> {
    let pager = paging.of(format!("deliveries of {}", post.id))?;
    Ok(pager.answer(caller.ops.deliveries_after(&post, pager.after.clone(), pager.limit).await?))
}

/// Send a post again to the members who did not get it
#[utoipa::path(post, path = "/api/v1/rooms/{room}/posts/{post}/replay", tag = "posts", responses((status = ACCEPTED, description = "It is on its way", body = Replaying)))]
async fn replay_post(OfPost(caller, post): OfPost, _: Body<NoFields>) -> Result<Response> {
    let ops = &caller.ops;
    let (done, rest) = ops.replay_step(&post, &ops.plan_replay(&post)?).await?;
    let work = match rest {
        Some(rest) => Some(ops.hand_over(ops.plan(Some(&post.room), Work::Replay(rest))).await?.id),
        None => None,
    };

    let queued = done.queued.iter().map(MemberKey::id).collect();
    let replaying =
        Replaying { queued, finished: work.is_none(), work: work.as_ref().map(ToString::to_string) };
    Ok(caller.following(StatusCode::ACCEPTED, work.as_ref()).with(Json(replaying)))
}

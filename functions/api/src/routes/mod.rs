//! The routes. A handler's doc comment is its summary in the OpenAPI document.

mod bans;
mod catalogue;
mod health;
mod history;
mod links;
mod member_json;
mod members;
mod posts;
mod resending;
mod rooms;
mod sending;

use utoipa_axum::router::OpenApiRouter;

pub fn all() -> OpenApiRouter {
    let groups = [
        rooms::routes(),
        links::routes(),
        members::routes(),
        sending::routes(),
        posts::routes(),
        bans::routes(),
        resending::routes(),
        history::routes(),
        health::routes(),
        catalogue::routes(),
    ];
    groups.into_iter().fold(OpenApiRouter::new(), OpenApiRouter::merge)
}

//! The portal, over HTTP. `scripts/check-pages` goes through it in a browser.

mod forms;
mod links;
mod pages;

use std::cell::Cell;

use http::header::{COOKIE, LOCATION, SET_COOKIE};
use serde_json::Value;

use crate::harness::{Answer, World};

/// A browser that has followed a link.
struct Visit<'a> {
    world: &'a World,
    root: String,
    cookie: String,
    check: String,
    forms_sent: Cell<u32>,
}

impl<'a> Visit<'a> {
    async fn new(world: &'a World) -> Self {
        Self::of(world, &world.api("POST /rooms/feedback/portal", Value::Null).await.json_of(201)).await
    }

    async fn of(world: &'a World, link: &Value) -> Self {
        let mut visit = Self::without_check(world, link).await;
        visit.check = between(&visit.page("/new").await, r#"name="check" value=""#, "\"").to_owned();
        visit
    }

    async fn without_check(world: &'a World, link: &Value) -> Self {
        let answer = world.answer(world.client.get(link["url"].as_str().unwrap())).await;
        let root = answer.headers[LOCATION].to_str().unwrap().to_owned();
        assert!(answer.status == 303 && root.starts_with("/api/v1/portal/feedback/"), "{answer:?}");

        let (cookie, attributes) = answer.headers[SET_COOKIE].to_str().unwrap().split_once("; ").unwrap();
        assert!(attributes.starts_with(&format!("Path={root};")));
        assert!(attributes.ends_with("HttpOnly; SameSite=Lax; Secure"));
        Self {
            world,
            root,
            cookie: format!("other=1; {cookie}"),
            check: String::new(),
            forms_sent: Cell::new(0),
        }
    }

    async fn get(&self, path: &str) -> Answer {
        let request = self.world.request(&format!("GET {}{path}", self.root));
        self.world.answer(request.header(COOKIE, &self.cookie)).await
    }

    async fn page(&self, path: &str) -> String {
        let answer = self.get(path).await;
        assert_eq!(answer.status, 200, "{}", answer.body);
        answer.body
    }

    /// As from a page that has just been loaded, unless `fields` name one. They are encoded already.
    async fn post(&self, path: &str, fields: &str) -> Answer {
        self.forms_sent.update(|sent| sent + 1);
        let mut body = format!("check={}&{fields}", self.check);
        if !fields.contains("page=") {
            body = format!("{body}&page={}&{}", self.forms_sent.get(), self.version_of(path).await);
        }

        let request = self.world.request(&format!("POST {}{path}", self.root));
        self.world.answer(request.header(COOKIE, &self.cookie).body(body)).await
    }

    /// The field by which an edit form knows what it was loaded with.
    async fn version_of(&self, path: &str) -> String {
        let form = if path.ends_with("/edit") { self.get(path).await.body } else { String::new() };
        let start = r#"name="version" value=""#;
        if form.contains(start) { format!("version={}", between(&form, start, "\"")) } else { String::new() }
    }

    /// The path of the page that the form leads to.
    async fn submit(&self, path: &str, fields: &str) -> String {
        let answer = self.post(path, fields).await;
        assert_eq!(answer.status, 303, "{}", answer.body);
        answer.headers[LOCATION].to_str().unwrap().strip_prefix(&self.root).unwrap().to_owned()
    }

    /// Returns that page.
    async fn change(&self, path: &str, fields: &str) -> String {
        self.page(&self.submit(path, fields).await).await
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

#[track_caller]
fn assert_shows(page: &str, parts: &[&str]) {
    let main = page.split_once("<main>").unwrap().1;
    parts.iter().for_each(|part| assert!(main.contains(part), "{part:?} is not in {main}"));
}

#[track_caller]
fn assert_lacks(page: &str, parts: &[&str]) {
    let main = page.split_once("<main>").unwrap().1;
    parts.iter().for_each(|part| assert!(!main.contains(part), "{part:?} is in {main}"));
}

//! `postroom posts`

use anyhow::Result;
use clap::{Subcommand, value_parser};
use postroom_ops::posts::PostDetails;
use serde_json::json;

use crate::args::{PostArg, RoomArg};
use crate::operator::{Access, Operator};
use crate::output::{Row, excerpt, note};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List a room's posts, newest first
    List {
        room: RoomArg,
        /// How many
        #[arg(long, value_name = "N", default_value_t = 50, value_parser = value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Take a text off the room's page; members keep their copies, and deliveries go on
    Hide(PostArg),
    /// Put a text back on the room's page
    Unhide(PostArg),
    /// Delete a post and its records; it is no longer sent on
    Delete(PostArg),
}

impl Row for PostDetails {
    const HEADINGS: &'static [&'static str] = &["POST", "RECEIVED", "SENDER", "PAGE", "TEXT"];

    fn cells(&self) -> Vec<String> {
        let (page, shown) = match (&self.text, &self.event_type) {
            (Some(text), _) => (if self.hidden { "hidden" } else { "shown" }, excerpt(text)),
            (None, Some(event_type)) => ("-", format!("({event_type}, {} bytes)", self.bytes)),
            (None, None) => ("-", "(not a text)".to_owned()),
        };
        let sender = self.sender.clone().unwrap_or_else(|| "-".to_owned());
        vec![self.id.clone(), self.received_at.clone(), sender, page.to_owned(), shown]
    }
}

impl Command {
    pub fn access(&self) -> Access {
        if matches!(self, Self::List { .. }) { Access::Read } else { Access::Write }
    }

    pub async fn run(self, operator: &Operator) -> Result<()> {
        match self {
            Self::List { room, limit } => list(operator, &room, limit as usize).await,
            Self::Delete(post) => delete(operator, &post).await,
            Self::Hide(post) => set_hidden(operator, &post, true).await,
            Self::Unhide(post) => set_hidden(operator, &post, false).await,
        }
    }
}

async fn list(operator: &Operator, room: &RoomArg, limit: usize) -> Result<()> {
    let latest = operator.ops.latest_posts(&operator.room(room).await?, limit).await?;
    operator.out.list(&latest.posts, "No posts.")?;
    if latest.has_older {
        note("There are older posts; a higher --limit shows them.");
    }
    Ok(())
}

async fn set_hidden(operator: &Operator, post: &PostArg, hidden: bool) -> Result<()> {
    let post = operator.ops.set_hidden(&operator.post(post).await?, hidden).await?;
    operator.out.done(
        &post,
        &format!("The post {} is {}.", post.id, if hidden { "hidden" } else { "no longer hidden" }),
    )
}

async fn delete(operator: &Operator, post: &PostArg) -> Result<()> {
    let post = operator.post(post).await?;
    operator.out.require_confirmation(&format!("Delete the post {} for good?", post.id))?;
    operator.ops.finish_work(&post.room, operator.ops.delete_post(&post).await?).await?;
    operator.out.done(&json!({"deleted": post.id}), &format!("Deleted the post {}.", post.id))
}

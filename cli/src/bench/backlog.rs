//! How long one member takes to catch up on the posts that came while its room was paused.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use postroom_core::task::Task;
use serde::Serialize;

use super::members::{Crowd, Members};
use super::meter::LogBytes;
use super::pipeline::{Design, Pipeline};
use crate::output::{progress, say};

#[derive(Serialize)]
pub struct Report {
    posts: u32,
    seconds: f64,
}

pub async fn measure(crowd: Crowd, posts: u32, logs: &LogBytes) -> Result<Report> {
    let members = Members::start(crowd, progress("Catching up", None))?;
    let pipeline = Pipeline::start(&members, Design::Postroom, logs).await?;
    let (ops, room) = (&pipeline.stack.ops, &pipeline.rooms[0]);
    ops.pause_room(&room.name).await?;
    let sent = pipeline.post_many(0..posts as usize).await?;
    while ops.list_members(room, &()).await?.iter().all(|member| member.waiting < sent.len()) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    let started = Instant::now();
    ops.resume_room(&room.name).await?;
    ops.finish_task(&room.name, &Task::Resume, &()).await?;
    for (post, _) in sent {
        ensure!(!members.log.arrivals(post.as_str()).await.is_empty(), "a post did not arrive");
    }
    Ok(Report { posts, seconds: started.elapsed().as_secs_f64() })
}

impl Report {
    pub fn print(&self) -> Result<()> {
        say(&format!("One member caught up on {} posts in {:.2} s.", self.posts, self.seconds))
    }
}

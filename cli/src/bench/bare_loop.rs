//! The ceiling: a loop that only signs and POSTs the same bodies to the same members, with
//! no store, no queue, no address guard and no limit per host.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use postroom_core::post::Post;
use postroom_core::posta::keys::{Encoded, SigningKey};
use postroom_core::posta::outgoing::Draft;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::url::ParticipantUrl;
use postroom_stack::participant;
use tokio::task::JoinSet;

use super::members::Members;
use super::timing::{Stopwatch, Timed};

/// Few calls at once are fastest when members answer at once; the pipeline's own number, when they do not.
const FEW_CALLS: usize = 32;
const MANY_CALLS: usize = 1000;

struct Sender {
    client: reqwest::Client,
    room: ParticipantUrl,
    key: SigningKey,
    payload: PayloadJson,
    healthy: Vec<ParticipantUrl>,
}

pub async fn run(members: &Members, (room, post): &(ParticipantUrl, Post), posts: u32) -> Result<Timed> {
    let mut client = members.tls.client();
    for url in members.urls.iter().filter(|url| !url.is_loopback()) {
        client =
            client.resolve(url.hostname(), SocketAddr::from((Ipv4Addr::LOCALHOST, members.resolver.port)));
    }
    let sender = Arc::new(Sender {
        client: client.build()?,
        room: room.clone(),
        key: SigningKey::from_seed("2000-01-01-00000000", Encoded::generate()?.bytes())?,
        payload: post
            .authored()
            .map(|text| PayloadJson::broadcast(&text.envelope, text.signature))
            .context("the post is not a text")?,
        healthy: members
            .urls
            .iter()
            .zip(&members.log.hangs)
            .filter(|(_, hangs)| !**hangs)
            .map(|(url, _)| url.clone())
            .collect(),
    });
    *members.log.room_key.write() = Some(sender.key.public_key());
    send(&sender, members, 1).await?;
    send(&sender, members, posts as usize).await
}

async fn send(sender: &Arc<Sender>, members: &Members, posts: usize) -> Result<Timed> {
    let (next, deliveries) = (Arc::new(AtomicUsize::new(0)), posts * sender.healthy.len());
    let (stopwatch, mut workers) = (Stopwatch::start()?, JoinSet::new());
    for _ in 0..if members.log.latency.is_zero() { FEW_CALLS } else { MANY_CALLS } {
        workers.spawn(sender.clone().work(next.clone(), posts));
    }
    workers.join_all().await.into_iter().collect::<Result<()>>()?;
    let timed = stopwatch.stop(deliveries)?;
    for post in 0..posts {
        ensure!(
            members.log.arrivals(&id_of(post)).await.len() == sender.healthy.len(),
            "the bare loop lost deliveries"
        );
    }
    Ok(timed)
}

impl Sender {
    async fn work(self: Arc<Self>, next: Arc<AtomicUsize>, posts: usize) -> Result<()> {
        let mut turn = next.fetch_add(1, Ordering::Relaxed);
        while turn < posts * self.healthy.len() {
            let post = turn / self.healthy.len();
            let draft = Draft::new(&self.room, &self.key, &id_of(post), &self.payload);
            while turn / self.healthy.len() == post {
                let member = &self.healthy[turn % self.healthy.len()];
                participant::post(&self.client, member, draft.sign(member, SystemTime::now().into())).await?;
                turn = next.fetch_add(1, Ordering::Relaxed);
            }
        }
        Ok(())
    }
}

fn id_of(post: usize) -> String {
    format!("{post:032x}")
}

//! The benchmark's members. They note what arrives and do as little else as they can, since
//! their work would be on other machines.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use indicatif::ProgressBar;
use parking_lot::{Mutex, RwLock};
use postroom_core::posta::SIGNATURE_HEADER;
use postroom_core::posta::keys::PublicKey;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_runtime::tls::Tls;
use postroom_stack::http_server::{Body, Listener, Server, empty};
use postroom_stack::internet::{Authority, DOMAIN, OneServer};
use tokio::sync::Notify;

use super::Bench;

/// One member in this many verifies the room's signature.
const VERIFIES: usize = 100;

/// Longer than a call's time-out and the first retry.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Members {
    pub urls: Vec<ParticipantUrl>,
    pub tls: Tls,
    pub resolver: Arc<OneServer>,
    pub log: Arc<ArrivalLog>,
    _servers: Vec<Server>,
}

pub struct ArrivalLog {
    pub latency: Duration,
    pub hangs: Vec<bool>,
    pub healthy: usize,
    pub room_key: RwLock<Option<PublicKey>>,
    /// The size of the last request, headers included.
    pub request_bytes: AtomicUsize,
    /// By the broadcast's id, then by member.
    posts: Mutex<HashMap<String, HashMap<usize, Instant>>>,
    post_complete: Notify,
    progress: ProgressBar,
}

impl Members {
    pub fn start(bench: &Bench, progress: ProgressBar) -> Result<Self> {
        let (count, hosts, authority) = (bench.members as usize, bench.hosts as usize, Authority::new()?);
        let hanging_among = |members: usize| (members as f64 * bench.hanging + 1e-9) as usize;
        let hangs: Vec<bool> =
            (0..count).map(|member| hanging_among(member + 1) > hanging_among(member)).collect();
        let log = Arc::new(ArrivalLog {
            latency: bench.latency,
            healthy: count - hanging_among(count),
            hangs,
            room_key: RwLock::default(),
            request_bytes: AtomicUsize::default(),
            posts: Mutex::default(),
            post_complete: Notify::new(),
            progress,
        });

        // Over HTTPS one server answers to every name. Over HTTP a host is a port.
        let acceptor = bench.tls.then(|| authority.server(&[&format!("*.{DOMAIN}")])).transpose()?;
        let listeners =
            (0..if bench.tls { 1 } else { hosts }).map(|_| Listener::bind(0)).collect::<Result<Vec<_>>>()?;
        let ports: Vec<u16> = listeners.iter().map(|listener| listener.port).collect();
        let url = |member: usize| {
            let host = member * hosts / count;
            let origin = if bench.tls {
                format!("https://host{host}.{DOMAIN}")
            } else {
                format!("http://127.0.0.1:{}", ports[host])
            };
            ParticipantUrl::parse(&format!("{origin}/members/{member:06}"), UrlPolicy::PublicAndLoopback)
        };
        let serve = |listener: Listener| {
            let log = log.clone();
            listener.serve(acceptor.clone(), move |request| log.clone().answer(request))
        };
        Ok(Self {
            urls: (0..count).map(url).collect::<Result<_, _>>()?,
            tls: authority.client()?,
            resolver: Arc::new(OneServer { port: ports[0] }),
            _servers: listeners.into_iter().map(serve).collect(),
            log,
        })
    }
}

impl ArrivalLog {
    async fn answer(self: Arc<Self>, request: Request<Bytes>) -> Response<Body> {
        let arrived = Instant::now();
        let Some((member, id)) = self.identify(&request) else { return empty(400) };
        if self.hangs[member] {
            return std::future::pending().await;
        }
        if self.note(member, id, arrived) == self.healthy {
            self.progress.inc(self.healthy as u64);
            self.post_complete.notify_one();
        }
        if !self.latency.is_zero() {
            tokio::time::sleep(self.latency).await;
        }
        empty(204)
    }

    fn identify<'a>(&self, request: &'a Request<Bytes>) -> Option<(usize, &'a str)> {
        let member = request
            .uri()
            .path()
            .strip_prefix("/members/")?
            .parse()
            .ok()
            .filter(|&member| member < self.hangs.len())?;
        if member % VERIFIES == 0 {
            let signature = request.headers().get(SIGNATURE_HEADER)?.to_str().ok()?.parse().ok()?;
            self.room_key.read().filter(|key| key.verifies(request.body(), &signature))?;
            let headers: usize =
                request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
            self.request_bytes
                .store(request.uri().path().len() + headers + request.body().len(), Ordering::Relaxed);
        }
        let id = std::str::from_utf8(request.body()).ok()?.split_once(r#""id":""#)?.1.split_once('"')?.0;
        Some((member, id))
    }

    /// Returns how many members have the post now.
    fn note(&self, member: usize, id: &str, arrived: Instant) -> usize {
        let mut posts = self.posts.lock();
        let members = posts.entry(id.to_owned()).or_default();
        members.entry(member).or_insert(arrived);
        members.len()
    }

    /// When each healthy member got the broadcast `id`. Gives up on the rest when nothing more is arriving.
    pub async fn arrivals(&self, id: &str) -> Vec<Instant> {
        let arrived = || self.posts.lock().get(id).map_or(0, HashMap::len);
        let mut before = arrived();
        while arrived() < self.healthy {
            if tokio::time::timeout(PATIENCE, self.post_complete.notified()).await.is_err() {
                if arrived() == before {
                    break;
                }
                before = arrived();
            }
        }
        self.posts.lock().remove(id).unwrap_or_default().into_values().collect()
    }
}

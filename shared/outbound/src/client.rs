//! The guarded client. It calls permitted addresses only, follows no redirect, and bounds
//! the time that a call takes and the bytes that it reads.

use std::error::Error;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::header::CONNECTION;
use http::{Method, StatusCode};
use postroom_core::delivery::outcome::Fault;
use postroom_core::url::UrlPolicy;
use postroom_runtime::BoxError;
use postroom_runtime::clock::Clock;
use postroom_runtime::tls::Tls;
use reqwest::Client;
use url::{Host, Position, Url};

use crate::call::{HttpClient, Request, Response, Undecodable};
use crate::limiter::CALLS_PER_PROVEN_HOST;
use crate::pool::{IDLE_TIMEOUT, KeptConnections, PoolBudget};
use crate::resolver::{Guard, Resolver, SystemResolver};

const USER_AGENT: &str = concat!("postroom/", env!("CARGO_PKG_VERSION"));

/// A connection attempt outlives a call that found another connection meanwhile.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct GuardedClient {
    pooled: Client,
    unpooled: Client,
    budget: PoolBudget,
    kept: KeptConnections,
    url_policy: UrlPolicy,
    clock: Arc<dyn Clock>,
}

impl GuardedClient {
    /// With the system's name lookup and certificate authorities.
    pub fn system(url_policy: UrlPolicy, clock: Arc<dyn Clock>) -> Result<Self, BoxError> {
        Ok(Self::new(&Tls::system()?, Arc::new(SystemResolver), url_policy, clock)?)
    }

    pub fn new(
        tls: &Tls,
        resolver: Arc<dyn Resolver>,
        url_policy: UrlPolicy,
        clock: Arc<dyn Clock>,
    ) -> reqwest::Result<Self> {
        let guard = Guard(resolver);
        let client = |idle_per_host| {
            tls.client()
                .dns_resolver(guard.clone())
                .user_agent(USER_AGENT)
                .http1_only()
                .connect_timeout(CONNECT_TIMEOUT)
                .pool_idle_timeout(IDLE_TIMEOUT)
                .pool_max_idle_per_host(idle_per_host)
                .build()
        };
        Ok(Self {
            pooled: client(CALLS_PER_PROVEN_HOST)?,
            unpooled: client(0)?,
            budget: PoolBudget::default(),
            kept: KeptConnections::default(),
            url_policy,
            clock,
        })
    }

    /// An IP address is never looked up, so the guard in the resolver would not see it.
    fn permitted(&self, url: &str) -> Option<Url> {
        let url = Url::parse(url).ok()?;
        let is_permitted = match (url.scheme(), url.host()?) {
            ("https", Host::Domain(name)) => name != "localhost",
            ("http", Host::Domain("localhost") | Host::Ipv4(Ipv4Addr::LOCALHOST)) => {
                self.url_policy == UrlPolicy::PublicAndLoopback
            }
            _ => false,
        };
        (is_permitted && url.username().is_empty() && url.password().is_none()).then_some(url)
    }

    async fn call(&self, request: Request) -> Result<Response, Fault> {
        let url = self.permitted(&request.url).ok_or(Fault::AddressRefused)?;
        let server = url[Position::BeforeHost..Position::AfterPort].to_owned();
        let mut outgoing = reqwest::Request::new(request.method, url);
        *outgoing.headers_mut() = request.headers;
        if outgoing.method() != Method::GET {
            *outgoing.body_mut() = Some(request.body.into());
        }
        let lease = self.budget.lease(&server, self.clock.now());
        let response = match lease {
            Some(_) => self.send_pooled(&server, outgoing).await,
            None => self.unpooled.execute(outgoing).await,
        };
        let mut response = response.map_err(|error| fault_of(&error))?;
        let (status, headers) = (response.status().as_u16(), std::mem::take(response.headers_mut()));
        Ok(Response { status, headers, body: read_up_to(response, (request.read_limit)(status)).await? })
    }

    /// A server may close a kept connection just as it is used again, or while the instance is
    /// frozen. That says nothing about the server, so the request goes again on a new connection.
    async fn send_pooled(
        &self,
        server: &str,
        request: reqwest::Request,
    ) -> reqwest::Result<reqwest::Response> {
        let spare = self.kept.may_exist(server).then(|| request.try_clone()).flatten();
        let first = self.pooled.execute(request).await;
        if !was_closed(&first) {
            if first.is_ok() {
                self.kept.set(server, true);
            }
            return first;
        }
        let Some(spare) = spare else { return first };
        let second = self.unpooled.execute(spare).await;
        if was_closed(&second) {
            // It closes new connections too, so calling it twice each time would not help.
            self.kept.set(server, false);
        }
        second
    }
}

#[async_trait]
impl HttpClient for GuardedClient {
    async fn send(&self, request: Request) -> Result<Response, Fault> {
        self.clock.within(request.timeout, self.call(request)).await.ok_or(Fault::Timeout)?
    }
}

/// Some servers say 408 before they close an idle connection.
fn was_closed(result: &reqwest::Result<reqwest::Response>) -> bool {
    match result {
        Ok(response) => {
            response.status() == StatusCode::REQUEST_TIMEOUT
                && response
                    .headers()
                    .get(CONNECTION)
                    .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"close"))
        }
        Err(error) => !error.is_connect() && !error.is_timeout(),
    }
}

async fn read_up_to(
    mut response: reqwest::Response,
    limit: usize,
) -> Result<Result<Vec<u8>, Undecodable>, Fault> {
    let mut body = Vec::new();
    while body.len() < limit {
        match response.chunk().await {
            Ok(Some(chunk)) => body.extend(chunk.iter().take(limit - body.len())),
            Ok(None) => break,
            Err(error) if causes(&error).any(|cause| cause.is::<hyper::Error>()) => {
                return Err(fault_of(&error));
            }
            Err(_) => return Ok(Err(Undecodable)),
        }
    }
    Ok(Ok(body))
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(error as &(dyn Error + 'static)), |&cause| {
        // An `io::Error` leaves the error that it wraps out of the chain of sources.
        match cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped),
            None => cause.source(),
        }
    })
}

fn fault_of(error: &reqwest::Error) -> Fault {
    if let Some(&fault) = causes(error).find_map(|cause| cause.downcast_ref::<Fault>()) {
        fault
    } else if causes(error).any(|cause| cause.is::<rustls::Error>()) {
        Fault::Tls
    } else if error.is_timeout() {
        Fault::Timeout
    } else if error.is_connect() {
        Fault::Connect
    } else {
        Fault::Network
    }
}

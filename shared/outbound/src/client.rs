//! The guarded client. It calls permitted addresses only, follows no redirect, and bounds
//! the time that a call takes and the bytes that it reads.

use std::error::Error;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use postroom_core::delivery::outcome::Fault;
use postroom_core::delivery::schedule::parse_retry_after;
use postroom_core::delivery::verdict::{Answer, Verdict};
use postroom_core::limits::MAX_ACTOR_DOCUMENT_BYTES;
use postroom_core::posta::actor::ActorDocument;
use postroom_core::posta::outgoing::Signed;
use postroom_core::posta::refusal::Code;
use postroom_core::posta::{MEDIA_TYPE, SIGNATURE_HEADER};
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_runtime::clock::Clock;
use postroom_runtime::tls::Tls;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Response};

use crate::pool::{IDLE_TIMEOUT, Lease, PoolBudget};
use crate::resolver::{Guard, Resolver};
use crate::{CALLS_PER_HOST, FETCH_TIMEOUT, FetchError, POST_TIMEOUT, Peers};

const USER_AGENT: &str = concat!("postroom/", env!("CARGO_PKG_VERSION"));
const MAX_ERROR_BODY_BYTES: usize = 8 * 1024;

#[derive(Debug)]
pub struct GuardedClient {
    pooled: Client,
    unpooled: Client,
    budget: PoolBudget,
    url_policy: UrlPolicy,
    clock: Arc<dyn Clock>,
}

impl GuardedClient {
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
                // A connection attempt outlives a call that found another connection meanwhile.
                .connect_timeout(POST_TIMEOUT)
                .pool_idle_timeout(IDLE_TIMEOUT)
                .pool_max_idle_per_host(idle_per_host)
                .build()
        };
        Ok(Self {
            pooled: client(CALLS_PER_HOST)?,
            unpooled: client(0)?,
            budget: PoolBudget::default(),
            url_policy,
            clock,
        })
    }

    /// The URL is checked again, because it may have been stored under another setting.
    fn client_for<'a>(&'a self, url: &'a ParticipantUrl) -> Result<(&'a Client, Option<Lease<'a>>), Fault> {
        let permitted =
            ParticipantUrl::parse(url.as_str(), self.url_policy).is_ok_and(|checked| checked == *url);
        if !permitted || (url.hostname() == "localhost" && !url.is_loopback()) {
            return Err(Fault::AddressRefused);
        }
        let lease = self.budget.lease(url.authority(), self.clock.now());
        Ok((if lease.is_some() { &self.pooled } else { &self.unpooled }, lease))
    }

    async fn send(&self, to: &ParticipantUrl, envelope: Signed) -> Result<Answer, Fault> {
        let (client, _lease) = self.client_for(to)?;
        let request = client
            .post(to.as_str())
            .header(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE))
            .header(SIGNATURE_HEADER, envelope.signature.to_string())
            .body(envelope.body);
        let response = request.send().await.map_err(|error| fault_of(&error))?;
        let status = response.status().as_u16();
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = retry_after.and_then(|value| parse_retry_after(value, self.clock.now()));
        let code = if Verdict::follows_from(status) {
            None
        } else {
            Code::in_body(&read_up_to(response, MAX_ERROR_BODY_BYTES).await?)
        };
        Ok(Answer { status, code, retry_after })
    }

    async fn fetch(&self, url: &ParticipantUrl) -> Result<ActorDocument, FetchError> {
        let (client, _lease) = self.client_for(url)?;
        let get = |client: &Client| {
            client.get(url.as_str()).header(ACCEPT, HeaderValue::from_static(MEDIA_TYPE)).send()
        };
        let response = match get(client).await {
            // A pooled connection may have died while the instance was frozen.
            Err(error) if fault_of(&error) == Fault::Network => get(&self.unpooled).await,
            first => first,
        };
        let response = response.map_err(|error| fault_of(&error))?;
        match response.status().as_u16() {
            200 => Ok(ActorDocument::parse(&read_up_to(response, MAX_ACTOR_DOCUMENT_BYTES).await?, url)?),
            status => Err(FetchError::Status(status)),
        }
    }
}

#[async_trait]
impl Peers for GuardedClient {
    async fn post(&self, to: &ParticipantUrl, envelope: Signed) -> Result<Answer, Fault> {
        self.clock.within(POST_TIMEOUT, self.send(to, envelope)).await.ok_or(Fault::Timeout)?
    }

    async fn document(&self, url: &ParticipantUrl) -> Result<ActorDocument, FetchError> {
        self.clock.within(FETCH_TIMEOUT, self.fetch(url)).await.ok_or(Fault::Timeout)?
    }
}

/// Stops at the first byte past `limit`, and keeps that byte to show that there were more.
async fn read_up_to(mut response: Response, limit: usize) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await.map_err(|error| fault_of(&error))?
    {
        body.extend(chunk.iter().take(limit + 1 - body.len()));
    }
    Ok(body)
}

fn fault_of(error: &reqwest::Error) -> Fault {
    let mut cause: Option<&(dyn Error + 'static)> = Some(error);
    while let Some(current) = cause {
        if let Some(&fault) = current.downcast_ref::<Fault>() {
            return fault;
        }
        if current.is::<rustls::Error>() {
            return Fault::Tls;
        }
        // An `io::Error` leaves the error that it wraps out of the chain of sources.
        cause = match current.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped),
            None => current.source(),
        };
    }
    if error.is_timeout() {
        Fault::Timeout
    } else if error.is_connect() {
        Fault::Connect
    } else {
        Fault::Network
    }
}

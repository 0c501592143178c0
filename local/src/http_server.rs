//! A small HTTP server on loopback, for the gateway and for participants.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use postroom_core::posta::refusal::Refusal;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

/// The most that Lambda takes.
const MAX_REQUEST_BYTES: usize = 6 * 1024 * 1024;

/// A whole wave of deliveries may connect at once.
const BACKLOG: u32 = 4096;

pub type Body = UnsyncBoxBody<Bytes, Infallible>;

#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    pub port: u16,
}

/// Serves until it is dropped.
#[derive(Debug)]
pub struct Server {
    _stop: DropGuard,
}

impl Listener {
    /// On 127.0.0.1. Port 0 takes any free one.
    pub fn bind(port: u16) -> Result<Self> {
        let bind = || -> std::io::Result<Self> {
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(true)?;
            socket.set_nodelay(true)?;
            socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
            let socket = socket.listen(BACKLOG)?;
            Ok(Self { port: socket.local_addr()?.port(), socket })
        };
        bind().with_context(|| format!("cannot listen on 127.0.0.1:{port}"))
    }

    /// The participant that this port is.
    pub fn url(&self) -> Result<ParticipantUrl> {
        Ok(ParticipantUrl::parse(&format!("http://localhost:{}", self.port), UrlPolicy::PublicAndLoopback)?)
    }

    pub fn into_tcp(self) -> TcpListener {
        self.socket
    }

    pub fn serve<H, F>(self, tls: Option<TlsAcceptor>, handler: H) -> Server
    where
        H: Fn(Request<Bytes>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        self.accept(move |stream| {
            let (tls, handler) = (tls.clone(), handler.clone());
            async move {
                let (http, service) =
                    (http1::Builder::new(), service_fn(|request| answer(request, handler.clone())));
                // A peer that hangs up or fails its handshake is no concern of the server's.
                match tls {
                    None => drop(http.serve_connection(TokioIo::new(stream), service).await),
                    Some(tls) => {
                        if let Ok(stream) = tls.accept(stream).await {
                            drop(http.serve_connection(TokioIo::new(stream), service).await);
                        }
                    }
                }
            }
        })
    }

    pub fn accept<F>(self, connection: impl Fn(TcpStream) -> F + Send + 'static) -> Server
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        tokio::spawn(async move {
            while let Some(accepted) = stopped.run_until_cancelled(self.socket.accept()).await {
                match accepted {
                    Ok((stream, _)) => {
                        drop(tokio::spawn(stopped.clone().run_until_cancelled_owned(connection(stream))))
                    }
                    // Out of file descriptors, most likely: let some connections end.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        Server { _stop: stop.drop_guard() }
    }
}

async fn answer<F>(
    request: Request<Incoming>,
    handler: impl Fn(Request<Bytes>) -> F,
) -> Result<Response<Body>, Infallible>
where
    F: Future<Output = Response<Body>>,
{
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await.ok();
    Ok(match body {
        Some(body) => handler(Request::from_parts(head, body.to_bytes())).await,
        None => refuse(&Refusal::too_large("the body is too large, or was cut short".to_owned())),
    })
}

pub fn respond(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let parsed =
        |(name, value): &(&str, &str)| Some((name.parse::<http::HeaderName>().ok()?, value.parse().ok()?));
    response.headers_mut().extend(headers.iter().filter_map(parsed));
    response
}

pub fn empty(status: u16) -> Response<Body> {
    respond(status, &[], Bytes::new())
}

pub fn refuse(refusal: &Refusal) -> Response<Body> {
    let headers = refusal.headers();
    let headers: Vec<(&str, &str)> = headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
    respond(refusal.status, &headers, refusal.body())
}

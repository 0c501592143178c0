//! The people around a world's room, and the ways in which they post to it.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use parking_lot::Mutex;
use postroom_core::delivery::outcome::Fault;
use postroom_core::ids::PostId;
use postroom_core::posta::outgoing::Signed;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::url::ParticipantUrl;
use postroom_outbound::{HttpClient, Request, Response};
use postroom_stack::http_server::{Listener, Server};
use postroom_stack::participant;
use serde_json::Value;

use super::{Answer, Peer, World, patiently, url};

impl World {
    /// Someone at `https://<name>.example.net`, who is not yet a member.
    pub fn peer(&self, name: &str) -> Peer {
        self.peer_at(&format!("https://{name}.example.net"), name)
    }

    pub fn peer_at(&self, address: &str, name: &str) -> Peer {
        let peer = Peer::new(
            url(address),
            name,
            self.people.client.clone(),
            self.people.clone(),
            self.clock.clone(),
        );
        let served = peer.clone();
        self.internet.host(&peer.url, Arc::new(move |request| served.clone().answer(request).boxed()));
        self.people.by_url.lock().insert(peer.url.clone(), peer.clone());
        peer
    }

    /// Someone on a loopback port, where another process can reach them for as long as the server is kept.
    pub fn peer_on_loopback(&self, name: &str) -> (Peer, Server) {
        let listener = Listener::bind(0).unwrap();
        let peer = self.peer_at(listener.url().unwrap().as_str(), name);
        (peer.clone(), listener.serve(None, move |request| peer.clone().answer(request)))
    }

    pub async fn members<const N: usize>(&self, names: [&str; N]) -> [Peer; N] {
        let peers = names.map(|name| self.peer(name));
        for peer in &peers {
            self.join(peer).await;
        }
        peers
    }

    pub async fn join(&self, peer: &Peer) {
        self.post(peer, &PayloadJson::join()).await.assert_accepted();
    }

    pub async fn leave(&self, peer: &Peer) {
        self.post(peer, &PayloadJson::leave()).await.assert_accepted();
    }

    /// Posts a text. Nothing is delivered until the test drains the queues.
    pub async fn say(&self, peer: &Peer, text: &str) -> PostId {
        let id = self.wiring.platform.random.token();
        self.send(peer.me().sign(&self.room_url, &id, &PayloadJson::text(text), self.now()))
            .await
            .assert_accepted();
        PostId::derive(&self.room, &peer.url, &id)
    }

    /// Posts a text, and lets every attempt at it run its course.
    pub async fn broadcast(&self, peer: &Peer, text: &str) -> PostId {
        let post = self.say(peer, text).await;
        self.settle().await;
        post
    }

    pub fn sign(&self, peer: &Peer, payload: &PayloadJson) -> Signed {
        peer.me().sign(&self.room_url, &self.wiring.platform.random.token(), payload, self.now())
    }

    pub async fn post(&self, peer: &Peer, payload: &PayloadJson) -> Answer {
        self.send(self.sign(peer, payload)).await
    }

    /// A fresh text envelope from `peer`, for a test to change.
    pub fn envelope(&self, peer: &Peer) -> Value {
        serde_json::from_slice(&self.sign(peer, &PayloadJson::text("hello")).body).unwrap()
    }

    /// Signs these very bytes with `peer`'s key.
    pub async fn post_bytes(&self, peer: &Peer, body: impl Into<Vec<u8>>) -> Answer {
        let body = body.into();
        self.send(Signed { signature: peer.me().key.sign(&body), body }).await
    }

    /// Posts a text envelope with one field set to `value`.
    pub async fn post_with(&self, peer: &Peer, field: &str, value: impl Into<Value>) -> Answer {
        let mut envelope = self.envelope(peer);
        envelope[field] = value.into();
        self.post_bytes(peer, envelope.to_string()).await
    }

    pub async fn send(&self, signed: Signed) -> Answer {
        Answer::of(
            patiently("ingest", participant::send(&self.client, &self.room_url, signed)).await.unwrap(),
        )
        .await
    }
}

/// Gives the peers each other's documents directly.
pub struct People {
    pub by_url: Mutex<HashMap<ParticipantUrl, Peer>>,
    pub client: Arc<dyn HttpClient>,
}

#[async_trait]
impl HttpClient for People {
    async fn send(&self, request: Request) -> Result<Response, Fault> {
        let document = self.by_url.lock().get(&url(&request.url)).map(|peer| peer.me().document().to_json());
        match document {
            Some(document) => Ok(response(200, &document)),
            // The room is the author of what is published with a token.
            None => self.client.send(request).await,
        }
    }
}

pub fn response(status: u16, body: &str) -> Response {
    Response { status, headers: Default::default(), body: Ok(body.into()) }
}

//! Reading a request's body.

use bytes::Bytes;
use http::Request;
use http::header::AUTHORIZATION;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};
use postroom_core::posta::refusal::Refusal;
use postroom_core::publication::InvalidPublication;

/// A body that announces more than `limit` bytes is refused before it has arrived.
pub async fn read_whole(request: Request<Incoming>, limit: usize) -> Result<Request<Bytes>, Refusal> {
    let (head, mut body) = request.into_parts();
    let announced = body.size_hint().lower();
    let refusal = if announced > limit as u64 && head.headers.contains_key(AUTHORIZATION) {
        Refusal::too_large(InvalidPublication::TooLarge(announced as usize).to_string())
    } else if announced > limit as u64 {
        Refusal::body_too_large(announced)
    } else {
        match Limited::new(&mut body, limit).collect().await {
            Ok(whole) => return Ok(Request::from_parts(head, whole.to_bytes())),
            Err(_) => Refusal::too_large("the body is too large, or was cut short".to_owned()),
        }
    };
    // Many clients read the answer only when they have sent everything, so the rest is taken and dropped.
    tokio::spawn(async move { while let Some(Ok(_)) = body.frame().await {} });
    Err(refusal)
}

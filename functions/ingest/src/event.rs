//! From API Gateway's event to an HTTP request, and back.

use std::convert::Infallible;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lambda_http::aws_lambda_events::apigw::ApiGatewayV2httpRequest;
use lambda_http::request::LambdaRequest;
use lambda_http::{Adapter, LambdaEvent, Service, service_fn};
use postroom_core::limits::MAX_URL_BYTES;
use serde::Serialize;

use crate::Ingest;

impl Ingest {
    /// One invocation. The result serialises as API Gateway's response.
    pub async fn invoke(
        &self,
        event: LambdaEvent<ApiGatewayV2httpRequest>,
    ) -> Result<impl Serialize + use<>, Infallible> {
        let request = LambdaRequest::ApiGatewayV2(sanitize(event.payload));
        let handler = service_fn(|request| async { Ok(self.handle(request).await) });
        Adapter::from(handler).call(LambdaEvent::new(request, event.context)).await
    }
}

/// `lambda_http` builds a URI from parts that the caller chooses, and panics if they do not
/// make one. A room needs none of them but a plain path.
fn sanitize(mut event: ApiGatewayV2httpRequest) -> ApiGatewayV2httpRequest {
    let plain = |path: &String| {
        path.starts_with('/')
            && path.len() <= MAX_URL_BYTES
            && path.bytes().all(|b| b.is_ascii_alphanumeric() || b"/-._~$%".contains(&b))
    };
    event.raw_path = event.raw_path.filter(plain);
    event.raw_query_string = None;
    event.headers.remove("host");
    event.request_context.domain_name = None;
    event.request_context.stage = None;
    event.is_base64_encoded =
        event.is_base64_encoded && event.body.as_ref().is_some_and(|body| STANDARD.decode(body).is_ok());
    event
}

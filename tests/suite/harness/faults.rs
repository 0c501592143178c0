//! What AWS does and the engines do not. Faults are HTTP answers, so the SDK's own error types come of them.

use aws_smithy_runtime_api::client::http::{HttpConnector, SharedHttpConnector};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use postroom_stack::call_buffered;
use serde_json::{Value, json};

use super::tap::Call;

pub type Outcome = Result<HttpResponse, ConnectorError>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AwsFault {
    /// A status and an error type. The request is not applied.
    Error(u16, &'static str),
    ConnectionReset,
    AppliedThen500,
    /// A transaction is cancelled, with this reason on its last action.
    Cancelled(&'static str),
    /// A batch does all but its first entry.
    PartialBatch,
    /// A query ends after one item, as it would at a megabyte.
    ShortPage,
    /// A query finds nothing and says that there is more.
    EmptyPage,
    /// A query of an index that has just been added.
    Backfilling,
}

pub const THROTTLED: AwsFault = AwsFault::Error(400, "ThrottlingException");
pub const SERVER_ERROR: AwsFault = AwsFault::Error(500, "InternalServerError");
pub const DENIED: AwsFault = AwsFault::Error(400, "AccessDeniedException");

impl AwsFault {
    pub fn server_error() -> HttpResponse {
        error(500, "InternalServerError", json!({}))
    }
    pub async fn apply(self, call: &Call, request: HttpRequest, http: &SharedHttpConnector) -> Outcome {
        let mut body = call.body.clone();
        match self {
            Self::Error(status, kind) => Ok(error(status, kind, json!({}))),
            Self::ConnectionReset => {
                Err(ConnectorError::io(std::io::Error::from(std::io::ErrorKind::ConnectionReset).into()))
            }
            Self::AppliedThen500 => call_buffered(http, request).await.map(|_| Self::server_error()),
            Self::Cancelled(reason) => {
                let mut reasons =
                    vec![json!({"Code": "None"}); body["TransactItems"].as_array().unwrap().len() - 1];
                reasons.push(json!({"Code": reason}));
                Ok(error(400, "TransactionCanceledException", json!({"CancellationReasons": reasons})))
            }
            Self::PartialBatch if call.operation == "SendMessageBatch" => {
                let entries = body["Entries"].as_array_mut().unwrap();
                let (left, any_other) = (entries.remove(0), !entries.is_empty());
                let mut answer =
                    if any_other { forward(request, &body, http).await? } else { json!({"Successful": []}) };
                answer["Failed"] = json!([{"Id": left["Id"], "SenderFault": false, "Code": "InternalError"}]);
                Ok(respond(200, &answer))
            }
            Self::PartialBatch => {
                let (table, wanted) =
                    body["RequestItems"].as_object_mut().unwrap().iter_mut().next().unwrap();
                let keys = wanted["Keys"].as_array_mut().unwrap();
                let (unprocessed, any_other) =
                    (json!({table.clone(): {"Keys": [keys.remove(0)]}}), !keys.is_empty());
                let mut answer =
                    if any_other { forward(request, &body, http).await? } else { json!({"Responses": {}}) };
                answer["UnprocessedKeys"] = unprocessed;
                Ok(respond(200, &answer))
            }
            Self::Backfilling if body.get("IndexName").is_none() => http.call(request).await,
            Self::Backfilling => {
                let kind = "com.amazon.coral.validate#ValidationException";
                let message = "Cannot read from backfilling global secondary index: Lists";
                Ok(respond(400, &json!({"__type": kind, "message": message})))
            }
            Self::ShortPage => {
                body["Limit"] = 1.into();
                Ok(respond(200, &forward(request, &body, http).await?))
            }
            Self::EmptyPage => {
                let first = if body["ScanIndexForward"] == false { "~" } else { "!" };
                let values = &body["ExpressionAttributeValues"];
                let mut before_all = json!({"pk": values[":pk"], "sk": {"S": first}});
                if body.get("IndexName").is_some() {
                    before_all["ipk"] = values[":pk"].clone();
                    before_all["isk"] = values[if first == "~" { ":last" } else { ":first" }].clone();
                }
                let cursor = body.get("ExclusiveStartKey").unwrap_or(&before_all);
                Ok(respond(200, &json!({"Items": [], "Count": 0, "LastEvaluatedKey": cursor})))
            }
        }
    }
}

async fn forward(
    mut request: HttpRequest,
    body: &Value,
    http: &SharedHttpConnector,
) -> Result<Value, ConnectorError> {
    let body = body.to_string();
    request.headers_mut().insert("content-length", body.len().to_string());
    *request.body_mut() = body.into();
    let answer = call_buffered(http, request).await?;
    assert!(answer.status().is_success(), "{answer:?}");
    Ok(serde_json::from_slice(answer.body().bytes().unwrap()).unwrap())
}

fn error(status: u16, kind: &str, mut body: Value) -> HttpResponse {
    body["__type"] = format!("com.amazonaws.dynamodb.v20120810#{kind}").into();
    body["message"] = "injected".into();
    respond(status, &body)
}

pub fn respond(status: u16, body: &Value) -> HttpResponse {
    HttpResponse::new(status.try_into().unwrap(), body.to_string().into())
}

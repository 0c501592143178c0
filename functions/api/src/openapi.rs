//! The OpenAPI document. The routes describe themselves; this adds what they all share, and publishing.

use postroom_core::url::ParticipantUrl;
use serde::Serialize;
use utoipa::openapi::path::{HttpMethod, OperationBuilder, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{
    Content, InfoBuilder, ObjectBuilder, OpenApi, Ref, Required, ResponseBuilder, Server, Type,
};
use utoipa::{PartialSchema, ToSchema};

/// Every route of this function starts with it.
pub const PREFIX: &str = "/api/v1/";
pub const DOCUMENT_PATH: &str = "/api/v1/openapi.json";

pub const CATALOGUE_PATH: &str = "/api/v1/event-types";

const JSON: &str = "application/json";

const ERRORS: [(&str, &str); 6] = [
    ("400", "The request is malformed"),
    ("401", "The token is missing, unknown, expired or revoked"),
    ("403", "The token is for another room or scope"),
    ("404", "What the path names does not exist"),
    ("409", "The request does not fit the present state"),
    ("413", "The body is too large"),
];

/// API Gateway gives these too, by itself.
const STACK_ERRORS: [(&str, &str); 3] = [
    ("429", "Too many requests arrived at once; send it again"),
    ("500", "A fault of the stack"),
    ("503", "The stack is unavailable; send it again"),
];

#[derive(Serialize, ToSchema)]
struct StackError {
    /// A code, such as `rate-limited`. It is absent if API Gateway answered by itself.
    #[schema(nullable = false)]
    error: Option<String>,
    /// The cause, for a person.
    message: String,
}

#[derive(Serialize, ToSchema)]
struct Error {
    /// A code, such as `not-found`.
    error: String,
    /// The cause, for a person.
    message: String,
}

#[derive(Serialize, ToSchema)]
struct Published {
    /// The post's id, which members get as `webhook-id`.
    id: String,
}

pub fn document(mut api: OpenApi, base_url: &ParticipantUrl) -> String {
    api.info = InfoBuilder::new()
        .title("postroom")
        .version("1")
        .description(Some("Publish to rooms, and manage them."))
        .build();
    api.servers = Some(vec![Server::new(base_url.as_str())]);
    api.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    let components = api.components.get_or_insert_default();
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.extend([
        (Error::name().into(), Error::schema()),
        (StackError::name().into(), StackError::schema()),
        (Published::name().into(), Published::schema()),
    ]);

    api.paths.add_path_operation("/{room}", vec![HttpMethod::Post], publishing());
    for (path, item) in &mut api.paths.paths {
        if let Some(post) = &mut item.post {
            let key = parameter(
                "Idempotency-Key",
                ParameterIn::Header,
                "A repeat with this key gets the first answer, and does nothing more",
            );
            post.parameters.get_or_insert_default().push(key.build());
            let reused = response::<Error>("The key was used before, for another request");
            post.responses.responses.insert("422".to_owned(), reused.into());
        }
        for operation in [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete]
            .into_iter()
            .flatten()
        {
            let named = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
            let in_path = named.map(|name| {
                parameter(name, ParameterIn::Path, describe(name)).required(Required::True).build()
            });
            operation.parameters =
                Some(in_path.chain(operation.parameters.take().into_iter().flatten()).collect());
            operation.responses.responses.extend(
                ERRORS.map(|(status, meaning)| (status.to_owned(), response::<Error>(meaning).into())),
            );
            operation.responses.responses.extend(
                STACK_ERRORS
                    .map(|(status, meaning)| (status.to_owned(), response::<StackError>(meaning).into())),
            );
        }
    }
    api.paths.add_path_operation(DOCUMENT_PATH, vec![HttpMethod::Get], this_document());
    api.to_json().unwrap_or_default()
}

fn describe(path_parameter: &str) -> &'static str {
    match path_parameter {
        "room" => "The last part of the room's URL, or its external id",
        "member" => "The member's id, or its external id",
        "attempt" => "The attempt's id",
        "work" => "The work's id",
        "type" => "The type, such as invoice.paid",
        "link" => "The link's `token_id`",
        _ => "The post's id, or its external id",
    }
}

fn parameter(name: &str, place: ParameterIn, meaning: &str) -> ParameterBuilder {
    let schema = ObjectBuilder::new().schema_type(Type::String);
    ParameterBuilder::new()
        .name(name)
        .parameter_in(place)
        .required(Required::False)
        .description(Some(meaning))
        .schema(Some(schema))
}

fn response<T: ToSchema>(meaning: &str) -> ResponseBuilder {
    ResponseBuilder::new()
        .description(meaning)
        .content(JSON, Content::new(Some(Ref::from_schema_name(T::name()))))
}

/// Ingest serves it, so it has no handler here.
fn publishing() -> OperationBuilder {
    let type_field = ObjectBuilder::new()
        .schema_type(Type::String)
        .description(Some("Words with '.', ':' or '/' between them, such as invoice.paid"));
    let event = ObjectBuilder::new().title(Some("Event")).property("type", type_field);
    let body = RequestBodyBuilder::new()
        .description(Some("Up to 256 KiB of JSON, which is delivered byte for byte"));
    OperationBuilder::new()
        .operation_id(Some("publish"))
        .tag("publishing")
        .summary(Some("Publish an event, or a text as the type posta.text"))
        .parameter(parameter("type", ParameterIn::Query, "The event's type, whatever its body says"))
        .parameter(parameter(
            "external_id",
            ParameterIn::Query,
            "Your own id for it, which is unique in the room",
        ))
        .parameter(parameter("channels", ParameterIn::Query, "Up to ten, with commas between them"))
        .request_body(Some(
            body.required(Some(Required::True)).content(JSON, Content::new(Some(event))).build(),
        ))
        .response("202", response::<Published>("The post is stored"))
}

fn this_document() -> OperationBuilder {
    OperationBuilder::new()
        .operation_id(Some("get_openapi"))
        .tag("document")
        .summary(Some("This document"))
        .securities(Some(Vec::new()))
        .response(
            "200",
            ResponseBuilder::new()
                .description("The document")
                .content(JSON, Content::new(Some(ObjectBuilder::new()))),
        )
}

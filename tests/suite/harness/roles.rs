//! Holds each AWS request that a function makes against its role in the template.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use postroom_stack::Function;
use postroom_stack::template::Template;
use serde_json::Value;

use super::tap::Call;

pub static TEMPLATE: LazyLock<Template> = LazyLock::new(|| Template::load().unwrap());

/// One IAM action on one of the template's resources.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub action: String,
    pub resource: String,
}

fn list(value: &Value) -> Vec<&Value> {
    value.as_array().map_or_else(|| vec![value], |items| items.iter().collect())
}

struct Statement {
    permissions: Vec<Permission>,
    /// Patterns for the partition keys that it is limited to.
    partitions: Option<Vec<String>>,
}

static ROLES: LazyLock<BTreeMap<Function, Vec<Statement>>> =
    LazyLock::new(|| Function::ALL.map(|function| (function, statements(function))).into());

fn statements(function: Function) -> Vec<Statement> {
    let role: String = TEMPLATE.property(function.resource(), "Role/GetAtt").unwrap();
    let statements: Vec<Value> =
        TEMPLATE.property(role.trim_end_matches(".Arn"), "Policies/0/PolicyDocument/Statement").unwrap();

    let patterns = |condition: &Value| {
        let patterns = list(&condition["ForAllValues:StringLike"]["dynamodb:LeadingKeys"]);
        patterns.into_iter().map(|pattern| pattern.as_str().unwrap().to_owned()).collect()
    };
    let read = |statement: &Value| Statement {
        permissions: granted_by(statement),
        partitions: statement.get("Condition").map(patterns),
    };
    statements.iter().map(read).collect()
}

impl Statement {
    fn allows(&self, permission: &Permission, partition: Option<&str>) -> bool {
        let covers = |pattern: &String| {
            partition.is_some_and(|key| {
                pattern.strip_suffix('*').map_or(key == pattern, |start| key.starts_with(start))
            })
        };
        self.permissions.contains(permission)
            && self.partitions.as_ref().is_none_or(|patterns| patterns.iter().any(covers))
    }
}

fn granted_by(statement: &Value) -> Vec<Permission> {
    assert_eq!(statement["Effect"], "Allow");
    let named = |resource: &Value| {
        resource
            .as_object()
            .and_then(|tag| tag.values().next())
            .unwrap_or(resource)
            .as_str()
            .unwrap()
            .to_owned()
    };
    let on_each = |action: &Value| -> Vec<Permission> {
        let action = action.as_str().unwrap();
        list(&statement["Resource"])
            .into_iter()
            .map(|resource| Permission { action: action.to_owned(), resource: named(resource) })
            .collect()
    };
    list(&statement["Action"]).into_iter().flat_map(on_each).collect()
}

pub fn granted(function: Function) -> BTreeSet<Permission> {
    ROLES[&function].iter().flat_map(|statement| statement.permissions.clone()).collect()
}

/// What a request needs, each with the partition key that it writes, if any.
pub fn needed(call: &Call) -> Vec<(Permission, Option<&str>)> {
    let on_table = |operation: &str, body: &'_ Value| Permission {
        action: format!("dynamodb:{operation}"),
        resource: table_of(body),
    };
    let other =
        |action: &str, resource: String| vec![(Permission { action: action.to_owned(), resource }, None)];
    let queue = || format!("{}.Arn", call.body["QueueUrl"].as_str().unwrap().rsplit('/').next().unwrap());
    match call.operation.as_str() {
        "SendMessageBatch" => other("sqs:SendMessage", queue()),
        "DeleteMessageBatch" => other("sqs:DeleteMessage", queue()),
        "GetSecretValue" => {
            other("secretsmanager:GetSecretValue", call.body["SecretId"].as_str().unwrap().to_owned())
        }
        operation if call.body.get("QueueUrl").is_some() => other(&format!("sqs:{operation}"), queue()),
        "TransactWriteItems" => {
            let actions = list(&call.body["TransactItems"])
                .into_iter()
                .map(|action| action.as_object().unwrap().iter().next().unwrap());
            actions.map(|(kind, body)| (on_table(&format!("{kind}Item"), body), partition_of(body))).collect()
        }
        operation => vec![(on_table(operation, &call.body), partition_of(&call.body))],
    }
}

fn table_of(body: &Value) -> String {
    let index = body["IndexName"].as_str();
    index.map_or("Table.Arn".to_owned(), |index| format!("${{Table.Arn}}/index/{index}"))
}

fn partition_of(body: &Value) -> Option<&str> {
    body.get("Key").or(body.get("Item"))?["pk"]["S"].as_str()
}

/// The first thing that the request needs and its function's role does not allow.
pub fn denial(call: &Call) -> Option<String> {
    let statements = &ROLES[&call.function];
    let denied = needed(call)
        .into_iter()
        .find(|(permission, key)| !statements.iter().any(|statement| statement.allows(permission, *key)));
    denied.map(|(permission, key)| {
        format!("{:?}'s role does not allow {permission:?} on the partition {key:?}", call.function)
    })
}

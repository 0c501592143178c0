//! The template's table, made in an engine as CloudFormation would make or update it.

use std::collections::HashMap;

use anyhow::{Context, Result};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, CreateGlobalSecondaryIndexAction, GlobalSecondaryIndex,
    GlobalSecondaryIndexUpdate, KeySchemaElement, Projection, StreamSpecification, TableDescription,
    TimeToLiveSpecification,
};
use postroom_store::Aws;

use crate::template::Template;

const INDEX: &str = "GlobalSecondaryIndexes/0";

/// Creates the table unless it exists, and its index unless it has that. Returns the ARN of its stream.
pub async fn create_table(aws: &Aws, template: &Template, name: &str, endpoint: &str) -> Result<String> {
    let client = aws.dynamodb();
    let table = match client.describe_table().table_name(name).send().await {
        Ok(found) => {
            if found.table().is_some_and(|table| table.global_secondary_indexes().is_empty()) {
                add_index(&client, template, name)
                    .await
                    .with_context(|| format!("cannot add the index to the table {name} at {endpoint}"))?;
            }
            found.table
        }
        Err(error)
            if error.as_service_error().is_some_and(|error| error.is_resource_not_found_exception()) =>
        {
            create(&client, template, name)
                .await
                .with_context(|| format!("cannot create the table {name} at {endpoint}"))?
        }
        Err(error) => return Err(error).with_context(|| format!("no DynamoDB answers at {endpoint}")),
    };
    table
        .and_then(|table| table.latest_stream_arn)
        .with_context(|| format!("the table {name} at {endpoint} has no stream"))
}

async fn create(client: &Client, template: &Template, name: &str) -> Result<Option<TableDescription>> {
    let view: String = template.property("Table", "StreamSpecification/StreamViewType")?;
    let stream =
        StreamSpecification::builder().stream_enabled(true).stream_view_type(view.as_str().into()).build()?;
    let created = client
        .create_table()
        .table_name(name)
        .billing_mode(BillingMode::PayPerRequest)
        .set_attribute_definitions(Some(attributes(template)?))
        .set_key_schema(Some(key_schema(template, "KeySchema")?))
        .global_secondary_indexes(index(template)?)
        .stream_specification(stream)
        .send()
        .await?;

    let attribute: String = template.property("Table", "TimeToLiveSpecification/AttributeName")?;
    let expiry = TimeToLiveSpecification::builder().attribute_name(attribute).enabled(true).build()?;
    client.update_time_to_live().table_name(name).time_to_live_specification(expiry).send().await?;
    Ok(created.table_description)
}

async fn add_index(client: &Client, template: &Template, name: &str) -> Result<()> {
    let GlobalSecondaryIndex { index_name, key_schema, projection, .. } = index(template)?;
    let create = CreateGlobalSecondaryIndexAction::builder()
        .index_name(index_name)
        .set_key_schema(Some(key_schema))
        .set_projection(projection)
        .build()?;
    client
        .update_table()
        .table_name(name)
        .set_attribute_definitions(Some(attributes(template)?))
        .global_secondary_index_updates(GlobalSecondaryIndexUpdate::builder().create(create).build())
        .send()
        .await?;
    Ok(())
}

fn index(template: &Template) -> Result<GlobalSecondaryIndex> {
    let kind: String = template.property("Table", &format!("{INDEX}/Projection/ProjectionType"))?;
    let projection = Projection::builder()
        .projection_type(kind.as_str().into())
        .set_non_key_attributes(template.property("Table", &format!("{INDEX}/Projection/NonKeyAttributes"))?);
    Ok(GlobalSecondaryIndex::builder()
        .set_index_name(template.property("Table", &format!("{INDEX}/IndexName"))?)
        .set_key_schema(Some(key_schema(template, &format!("{INDEX}/KeySchema"))?))
        .projection(projection.build())
        .build()?)
}

fn attributes(template: &Template) -> Result<Vec<AttributeDefinition>> {
    let define = |attribute: HashMap<String, String>| {
        let definition =
            AttributeDefinition::builder().set_attribute_name(attribute.get("AttributeName").cloned());
        Ok(definition
            .set_attribute_type(attribute.get("AttributeType").map(|kind| kind.as_str().into()))
            .build()?)
    };
    template.property::<Vec<_>>("Table", "AttributeDefinitions")?.into_iter().map(define).collect()
}

fn key_schema(template: &Template, path: &str) -> Result<Vec<KeySchemaElement>> {
    let define = |key: HashMap<String, String>| {
        let element = KeySchemaElement::builder().set_attribute_name(key.get("AttributeName").cloned());
        Ok(element.set_key_type(key.get("KeyType").map(|kind| kind.as_str().into())).build()?)
    };
    template.property::<Vec<_>>("Table", path)?.into_iter().map(define).collect()
}

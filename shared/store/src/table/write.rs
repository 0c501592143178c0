//! Conditional writes, alone or in a transaction. A condition that fails is a value, not an error.

use std::collections::HashMap;

use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{
    AttributeValue, ConditionCheck, Delete, Put, ReturnValue, TransactWriteItem, Update,
};
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use postroom_core::ids::digest;
use postroom_core::time::Timestamp;

use super::Table;
use super::item::{self, Item};
use super::keys::ItemKey;
use crate::error::{ErrorClass, Failure, StoreError};

pub const EXISTS: &str = "attribute_exists(pk)";
pub const ABSENT: &str = "attribute_not_exists(pk)";

/// A write's condition, and the values that it and the write's update refer to.
/// `#name` in either expression stands for the attribute `name`.
#[derive(Debug, Clone, Default)]
pub struct Condition {
    /// All of them must hold. If there are several, none may have an `OR`.
    clauses: Vec<&'static str>,
    values: Item,
}

impl Condition {
    pub fn none() -> Self {
        Self::default()
    }

    pub fn new(expression: &'static str) -> Self {
        Self::none().and(expression)
    }

    /// An expired item stays in the table for days.
    pub fn absent_or_expired(now: Timestamp) -> Self {
        Self::new("attribute_not_exists(pk) OR #expires_at <= :now").bind(":now", item::number(now.seconds()))
    }

    pub fn and(mut self, clause: &'static str) -> Self {
        self.clauses.push(clause);
        self
    }

    /// That the attribute which `expression` names as `:read` is as it was read, or else still `absent`.
    pub fn unchanged(
        self,
        read: Option<&AttributeValue>,
        expression: &'static str,
        absent: &'static str,
    ) -> Self {
        match read {
            Some(value) => self.and(expression).bind(":read", value.clone()),
            None => self.and(absent),
        }
    }

    pub fn bind(mut self, placeholder: &str, value: AttributeValue) -> Self {
        self.values.insert(placeholder.to_owned(), value);
        self
    }

    fn names(&self, update: &str) -> Option<HashMap<String, String>> {
        let names: HashMap<String, String> = self
            .clauses
            .iter()
            .chain([&update])
            .flat_map(|expression| expression.split('#').skip(1))
            .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next())
            .map(|name| (format!("#{name}"), name.to_owned()))
            .collect();
        Some(names).filter(|names| !names.is_empty())
    }
}

/// The SDK's seven builders have the same setters and no trait in common.
macro_rules! with_condition {
    ($builder:expr, $table:expr, $condition:expr, $update:expr) => {
        $builder
            .table_name(&$table.name)
            .set_expression_attribute_names($condition.names($update))
            .set_condition_expression(Some($condition.clauses.join(" AND ")).filter(|all| !all.is_empty()))
            .set_expression_attribute_values(Some($condition.values).filter(|values| !values.is_empty()))
    };
}

/// One action of a transaction.
#[derive(Debug, Clone)]
pub enum Action {
    Put(Item, Condition),
    Update(ItemKey, String, Condition),
    Delete(ItemKey, Condition),
    Check(ItemKey, Condition),
}

impl Table {
    /// Whether the condition held.
    pub(super) async fn put(&self, item: Item, condition: Condition) -> Result<bool, StoreError> {
        let request = with_condition!(self.client.put_item(), self, condition, "").set_item(Some(item));
        self.retrier.run("PutItem", || async { condition_held(request.clone().send().await) }).await
    }

    /// `None` if the condition failed. Otherwise the item that it replaced, which is empty if there was none.
    pub(super) async fn replace(&self, item: Item, condition: Condition) -> Result<Option<Item>, StoreError> {
        let request = with_condition!(self.client.put_item(), self, condition, "")
            .set_item(Some(item))
            .return_values(ReturnValue::AllOld);
        let send = || async {
            match request.clone().send().await {
                Ok(answer) => Ok(Some(answer.attributes.unwrap_or_default())),
                refused => condition_held(refused).map(|_| None),
            }
        };
        self.retrier.run("PutItem", send).await
    }

    /// Whether the condition held. An update without one creates a missing item.
    pub(super) async fn update(
        &self,
        key: ItemKey,
        update: &str,
        condition: Condition,
    ) -> Result<bool, StoreError> {
        let request = with_condition!(self.client.update_item(), self, condition, update)
            .set_key(Some(item::of_key(key)))
            .update_expression(update);
        self.retrier.run("UpdateItem", || async { condition_held(request.clone().send().await) }).await
    }

    /// Whether the condition held.
    pub(super) async fn delete(&self, key: ItemKey, condition: Condition) -> Result<bool, StoreError> {
        let request =
            with_condition!(self.client.delete_item(), self, condition, "").set_key(Some(item::of_key(key)));
        self.retrier.run("DeleteItem", || async { condition_held(request.clone().send().await) }).await
    }

    /// Applies every action or none. Each comes with what its failed condition would mean,
    /// and the least of those meanings is returned; `None` says that the transaction committed.
    pub(super) async fn transact<M: Ord + Copy>(
        &self,
        actions: Vec<(M, Action)>,
    ) -> Result<Option<M>, StoreError> {
        let (meanings, actions): (Vec<M>, Vec<Action>) = actions.into_iter().unzip();
        let failed = self.failed_conditions(actions).await?;
        Ok(failed.into_iter().filter_map(|index| meanings.get(index).copied()).min())
    }

    /// Whether the transaction committed, where it does not matter which condition failed.
    pub(super) async fn commit(&self, actions: Vec<Action>) -> Result<bool, StoreError> {
        Ok(self.failed_conditions(actions).await?.is_empty())
    }

    /// The positions of the actions whose conditions failed. None says that the transaction committed.
    pub(super) async fn failed_conditions(&self, actions: Vec<Action>) -> Result<Vec<usize>, StoreError> {
        let items = actions.into_iter().map(|action| self.transact_item(action)).collect::<Result<_, _>>()?;
        // One token for all tries, so that a try that applied and then failed is not applied again.
        // Tokens are shared by all of an account's tables.
        let token = digest([&self.name, &self.retrier.platform.random.token()]);
        let request =
            self.client.transact_write_items().set_transact_items(Some(items)).client_request_token(token);
        let send = || async { request.clone().send().await.map_or_else(cancellation, |_| Ok(Vec::new())) };
        self.retrier.run("TransactWriteItems", send).await
    }

    fn transact_item(&self, action: Action) -> Result<TransactWriteItem, StoreError> {
        let (builder, key_of) = (TransactWriteItem::builder(), |key| Some(item::of_key(key)));
        let builder = match action {
            Action::Put(item, condition) => builder
                .put(with_condition!(Put::builder(), self, condition, "").set_item(Some(item)).build()?),
            Action::Update(key, update, condition) => builder.update(
                with_condition!(Update::builder(), self, condition, &update)
                    .set_key(key_of(key))
                    .update_expression(update)
                    .build()?,
            ),
            Action::Delete(key, condition) => builder.delete(
                with_condition!(Delete::builder(), self, condition, "").set_key(key_of(key)).build()?,
            ),
            Action::Check(key, condition) => builder.condition_check(
                with_condition!(ConditionCheck::builder(), self, condition, "")
                    .set_key(key_of(key))
                    .build()?,
            ),
        };
        Ok(builder.build())
    }
}

fn condition_held<T, E>(result: Result<T, SdkError<E, HttpResponse>>) -> Result<bool, Failure>
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    match result {
        Ok(_) => Ok(true),
        Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// The actions whose conditions failed, provided that nothing else went wrong: beside a
/// conflict or throttling, some conditions were not evaluated.
fn cancellation(error: SdkError<TransactWriteItemsError, HttpResponse>) -> Result<Vec<usize>, Failure> {
    let Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) = error.as_service_error()
    else {
        return Err(error.into());
    };
    let (mut failed, mut other) = (Vec::new(), Vec::new());
    for (index, reason) in cancelled.cancellation_reasons().iter().enumerate() {
        match reason.code() {
            None | Some("None") => {}
            Some("ConditionalCheckFailed") => failed.push(index),
            Some(code) => other.push(ErrorClass::of_code(code)),
        }
    }
    match [ErrorClass::Permanent, ErrorClass::Transient, ErrorClass::Throttled, ErrorClass::Conflict]
        .into_iter()
        .find(|class| other.contains(class))
    {
        Some(class) => Err(Failure::new(class, error)),
        None if failed.is_empty() => Err(error.into()),
        None => Ok(failed),
    }
}

//! Reads every shard of the table's stream, parents before their children.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result};
use aws_sdk_dynamodbstreams::Client;
use aws_sdk_dynamodbstreams::config::retry::RetryConfig;
use aws_sdk_dynamodbstreams::types::{AttributeValue, Record, Shard, ShardIteratorType};
use serde_json::{Value, json};

use crate::Stack;
use crate::engines::REGION;

pub struct StreamReader {
    client: Client,
    arn: String,
    /// Empty when they need listing again.
    shards: Vec<Shard>,
    iterators: HashMap<String, String>,
    finished: BTreeSet<String>,
    /// The last sequence number read from each shard.
    pub(super) positions: BTreeMap<String, String>,
}

impl StreamReader {
    /// Starts at the oldest record.
    pub fn new(stack: &Stack) -> Self {
        let config = aws_sdk_dynamodbstreams::config::Builder::from(stack.aws.sdk_config())
            .endpoint_url(&stack.dynamodb.endpoint)
            .retry_config(RetryConfig::disabled());
        Self {
            client: Client::from_conf(config.build()),
            arn: stack.stream_arn.clone(),
            shards: Vec::new(),
            iterators: HashMap::new(),
            finished: BTreeSet::new(),
            positions: BTreeMap::new(),
        }
    }

    /// The next records, in the shape that Lambda gives them. None means that the reader has caught up.
    pub async fn read(&mut self) -> Result<Vec<Value>> {
        loop {
            if self.shards.is_empty() {
                self.shards = self.list_shards().await?;
            }
            let finished_before = self.finished.len();
            for shard in self.readable_shards() {
                let records = self.read_shard(&shard).await?;
                if !records.is_empty() {
                    return Ok(records.into_iter().map(|record| self.event_record(record)).collect());
                }
            }
            // A shard that has ended has children to be found.
            if self.finished.len() == finished_before {
                if self.readable_shards().is_empty() {
                    self.shards.clear();
                }
                return Ok(Vec::new());
            }
            self.shards.clear();
        }
    }

    fn readable_shards(&self) -> Vec<String> {
        let is_open = |id: &str| {
            !self.finished.contains(id) && self.shards.iter().any(|shard| shard.shard_id() == Some(id))
        };
        let ready = self.shards.iter().filter(|shard| !shard.parent_shard_id().is_some_and(is_open));
        ready.filter_map(Shard::shard_id).filter(|id| is_open(id)).map(str::to_owned).collect()
    }

    async fn list_shards(&self) -> Result<Vec<Shard>> {
        let (mut shards, mut after) = (Vec::new(), None);
        loop {
            let answer = self
                .client
                .describe_stream()
                .stream_arn(&self.arn)
                .set_exclusive_start_shard_id(after)
                .send()
                .await?;
            let page = answer.stream_description.context("the stream has no description")?;
            shards.extend(page.shards.unwrap_or_default());
            after = page.last_evaluated_shard_id;
            if after.is_none() {
                return Ok(shards);
            }
        }
    }

    /// After an error the iterator is gone, and the next read makes a new one from the position.
    async fn read_shard(&mut self, shard: &str) -> Result<Vec<Record>> {
        let iterator = match self.iterators.remove(shard) {
            Some(iterator) => iterator,
            None => self.new_iterator(shard).await?,
        };
        let answer = self.client.get_records().shard_iterator(iterator).send().await?;
        match answer.next_shard_iterator {
            Some(next) => drop(self.iterators.insert(shard.to_owned(), next)),
            None => drop(self.finished.insert(shard.to_owned())),
        }
        let records = answer.records.unwrap_or_default();
        if let Some(last) = records.last().and_then(|record| record.dynamodb()?.sequence_number()) {
            self.positions.insert(shard.to_owned(), last.to_owned());
        }
        Ok(records)
    }

    async fn new_iterator(&self, shard: &str) -> Result<String> {
        let request = self.client.get_shard_iterator().stream_arn(&self.arn).shard_id(shard);
        if let Some(position) = self.positions.get(shard) {
            match request
                .clone()
                .shard_iterator_type(ShardIteratorType::AfterSequenceNumber)
                .sequence_number(position)
                .send()
                .await
            {
                Err(error)
                    if error
                        .as_service_error()
                        .is_some_and(|error| error.is_trimmed_data_access_exception()) => {}
                answer => return answer?.shard_iterator.context("the shard has no iterator"),
            }
        }
        request
            .shard_iterator_type(ShardIteratorType::TrimHorizon)
            .send()
            .await?
            .shard_iterator
            .context("the shard has no iterator")
    }

    fn event_record(&self, record: Record) -> Value {
        let change = record
            .dynamodb
            .unwrap_or_else(|| aws_sdk_dynamodbstreams::types::StreamRecord::builder().build());
        let image = |item: Option<HashMap<String, AttributeValue>>| item.map(serde_dynamo::Item::from);
        json!({
            "eventID": record.event_id.unwrap_or_default(),
            "eventName": record.event_name.as_ref().map(|name| name.as_str()),
            "eventVersion": "1.1",
            "eventSource": "aws:dynamodb",
            "eventSourceARN": self.arn,
            "awsRegion": REGION,
            "dynamodb": {
                "ApproximateCreationDateTime": change.approximate_creation_date_time.map_or(0, |time| time.secs()),
                "Keys": image(change.keys),
                "NewImage": image(change.new_image),
                "SequenceNumber": change.sequence_number,
                "SizeBytes": change.size_bytes.unwrap_or_default(),
                "StreamViewType": change.stream_view_type.as_ref().map(|view| view.as_str()),
            },
        })
    }
}

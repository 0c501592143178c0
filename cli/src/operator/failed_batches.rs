//! Stream batches that Lambda gave up on: in a bucket, or in the local data folder.

use std::path::PathBuf;

use anyhow::Context;
use async_trait::async_trait;
use postroom_ops::redrive::FailedBatches;
use postroom_runtime::BoxError;
use postroom_stack::data_dir::json_files;
use postroom_store::Aws;

pub struct Bucket {
    client: aws_sdk_s3::Client,
    name: String,
}

pub struct Folder(pub PathBuf);

impl Bucket {
    pub fn new(aws: &Aws, name: &str) -> Self {
        Self { client: aws_sdk_s3::Client::new(aws.sdk_config()), name: name.to_owned() }
    }
}

#[async_trait]
impl FailedBatches for Bucket {
    async fn list(&self) -> Result<Vec<String>, BoxError> {
        let pages =
            self.client.list_objects_v2().bucket(&self.name).into_paginator().send().try_collect().await;
        let pages = pages.with_context(|| format!("cannot list the bucket {}", self.name))?;
        Ok(pages.iter().flat_map(|page| page.contents()).filter_map(|object| object.key.clone()).collect())
    }

    async fn read(&self, name: &str) -> Result<Vec<u8>, BoxError> {
        let object = self.client.get_object().bucket(&self.name).key(name).send().await;
        Ok(object.with_context(|| format!("cannot read {name}"))?.body.collect().await?.to_vec())
    }

    async fn delete(&self, name: &str) -> Result<(), BoxError> {
        self.client.delete_object().bucket(&self.name).key(name).send().await?;
        Ok(())
    }
}

#[async_trait]
impl FailedBatches for Folder {
    async fn list(&self) -> Result<Vec<String>, BoxError> {
        Ok(json_files(&self.0)?.iter().map(|path| path.display().to_string()).collect())
    }

    async fn read(&self, name: &str) -> Result<Vec<u8>, BoxError> {
        Ok(std::fs::read(name).with_context(|| format!("cannot read {name}"))?)
    }

    async fn delete(&self, name: &str) -> Result<(), BoxError> {
        Ok(std::fs::remove_file(name)?)
    }
}

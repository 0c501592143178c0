//! An operator's access to one stack, deployed or local. Commands do not know which.

mod deployed;
mod failed_batches;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::TryStreamExt;
use postroom_core::ids::RoomName;
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::secret::StackSecret;
use postroom_core::time::Timestamp;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_runtime::settings::Settings;
use postroom_runtime::tls::Tls;
use postroom_stack::data_dir::DataDir;
use postroom_store::{Aws, AwsHttp, JobQueues, Queue, QueueName, SecretSource, Table};

pub use self::deployed::Deployment;
pub use self::failed_batches::FailedBatches;
use crate::args::{Common, DEFAULT_DATA_DIR, RoomArg};
use crate::output::{self, Output};
use crate::terminal_log;

pub struct Operator {
    pub out: Output,
    pub aws: Aws,
    /// The stack, described as its functions know it.
    pub settings: Settings,
    pub base_url: ParticipantUrl,
    pub table: Table,
    pub queues: JobQueues,
    pub dead_jobs: Queue,
    pub dead_records: Queue,
    pub failed_batches: FailedBatches,
    /// `None` for a local stack.
    pub deployment: Option<Deployment>,
}

impl Operator {
    pub async fn open(common: Common) -> Result<Self> {
        terminal_log::start_quietly(tracing::Level::WARN)?;
        let out = Output { json: common.json, yes: common.yes };
        let dir = DataDir::new(common.data_dir.as_deref().unwrap_or(Path::new(DEFAULT_DATA_DIR)))?;
        let names_aws = common.stack.is_some() || common.profile.is_some() || common.region.is_some();
        if common.data_dir.is_some() {
            ensure!(
                !names_aws,
                "--data-dir names a local stack, and cannot go with --stack, --profile or --region"
            );
            return Self::local(&dir, out);
        }
        let local = if names_aws {
            Err(anyhow!("name the deployed stack with --stack"))
        } else {
            Self::local(&dir, out)
        };
        if local.is_ok() {
            if Path::new(deployed::SAM_CONFIG).exists() {
                output::note("Using the local stack, since it is running. --stack names a deployed one.");
            }
            return local;
        }
        let Some(choice) = deployed::StackSelection::of(common)? else { return local };
        let (aws, deployment) = choice.connect(&Platform::system(NoMetrics)).await?;
        let (settings, failed_batches) =
            (deployment.settings()?, FailedBatches::bucket(&aws, deployment.output("FailedBatchBucket")?));
        Self::new(out, aws, settings, failed_batches, Some(deployment))
    }

    pub fn local(dir: &DataDir, out: Output) -> Result<Self> {
        let settings = dir.running_environment()?;
        let aws = Aws::from_settings(
            &settings,
            &Platform::system(NoMetrics),
            AwsHttp::share(AwsHttp::new(&system_tls()?)?),
        )?;
        Self::new(out, aws, settings, FailedBatches::Folder(dir.failed_batches()), None)
    }

    fn new(
        out: Output,
        aws: Aws,
        settings: Settings,
        failed_batches: FailedBatches,
        deployment: Option<Deployment>,
    ) -> Result<Self> {
        Ok(Self {
            base_url: settings.base_url()?,
            table: Table::from_settings(&aws, &settings)?,
            queues: JobQueues::from_settings(&aws, &settings)?,
            dead_jobs: Queue::from_settings(&aws, &settings, QueueName::DeadJob)?,
            dead_records: Queue::from_settings(&aws, &settings, QueueName::DeadRecord)?,
            out,
            aws,
            settings,
            failed_batches,
            deployment,
        })
    }

    pub fn now(&self) -> Timestamp {
        self.aws.platform().now()
    }

    pub async fn secret(&self) -> Result<StackSecret> {
        SecretSource::from_settings(&self.settings)?.load(&self.aws).await.map_err(|error| anyhow!(error))
    }

    pub async fn room(&self, room: &RoomArg) -> Result<Room> {
        let name = self.name_of(room)?;
        self.table.room(name).await?.with_context(|| no_such_room(name))
    }

    pub async fn change_room(
        &self,
        room: &RoomArg,
        change: impl Fn(&mut Room) -> Result<()>,
    ) -> Result<Room> {
        let name = self.name_of(room)?;
        self.table.change_room(name, change).await?.with_context(|| no_such_room(name))
    }

    /// A room of the same name on another stack is another room.
    fn name_of<'a>(&self, room: &'a RoomArg) -> Result<&'a RoomName> {
        if let Some(other) = room.base_url.as_ref().filter(|typed| **typed != self.base_url) {
            bail!(
                "this stack's rooms are under {}, not {other}; choose the stack with --stack or --data-dir",
                self.base_url
            );
        }
        Ok(&room.name)
    }

    /// All of a room's members that pass `keep`.
    pub async fn members(&self, room: &RoomName, keep: impl Fn(&Member) -> bool) -> Result<Vec<Member>> {
        let progress = output::progress("Reading members", Some(self.table.member_count(room).await?));
        let pages = self.table.members(room).inspect_ok(|members| progress.inc(members.len() as u64));
        Ok(pages.map_ok(|members| Vec::from_iter(members.into_iter().filter(&keep))).try_concat().await?)
    }
}

fn no_such_room(name: &RoomName) -> String {
    format!("there is no room named {name}; `postroom rooms list` shows the rooms")
}

/// Loopback URLs are taken whatever the stack permits now, since it may hold members from when it did.
pub fn typed_url(typed: &str) -> Result<ParticipantUrl> {
    Ok(ParticipantUrl::parse_typed(typed, UrlPolicy::PublicAndLoopback)?)
}

pub fn system_tls() -> Result<Tls> {
    Tls::system().map_err(|error| anyhow!(error))
}

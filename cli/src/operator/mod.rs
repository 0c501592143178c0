//! An operator's access to one stack, deployed or local. Commands do not know which.

mod deployed;
mod failed_batches;
mod functions;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use postroom_core::format::FORMAT_VERSION;
use postroom_core::ids::RoomName;
use postroom_core::member_key::MemberKey;
use postroom_core::post::Post;
use postroom_core::room::{Room, RoomRef};
use postroom_core::task::Task;
use postroom_ops::background::{Planned, WorkDetails};
use postroom_ops::redrive::FailedBatches;
use postroom_ops::tasks::TaskProgress;
use postroom_ops::{Config, Ops};
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_stack::FORMAT_SETTING;
use postroom_stack::data_dir::DataDir;
use postroom_store::{Aws, AwsConfig, http_connector};

pub use self::deployed::Deployment;
use self::failed_batches::{Bucket, Folder};
pub use self::functions::{FunctionReport, FunctionState};
use crate::args::{Common, DEFAULT_DATA_DIR, MemberArg, PostArg, RoomArg};
use crate::output::{self, Output, ProgressBars};
use crate::{hints, terminal_log};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Read,
    /// Refused if the stack is too old.
    Write,
}

pub struct Operator {
    pub out: Output,
    pub ops: Ops,
    pub config: Config,
    pub aws: Aws,
    pub failed_batches: Box<dyn FailedBatches>,
    /// `None` for a local stack.
    pub deployment: Option<Deployment>,
    /// The newest that the stack reads, unless it is too old to say.
    format_version: Option<u32>,
}

impl Operator {
    pub async fn open(common: Common, intent: Intent) -> Result<Self> {
        let operator = Self::find(common).await?;
        ensure!(intent == Intent::Read || operator.stack_is_up_to_date(), hints::DEPLOY_FIRST);
        Ok(operator)
    }

    pub fn stack_is_up_to_date(&self) -> bool {
        self.format_version >= Some(FORMAT_VERSION)
    }

    async fn find(common: Common) -> Result<Self> {
        terminal_log::start_quietly(tracing::Level::WARN)?;
        let out = Output { json: common.json, yes: common.yes };
        let dir = DataDir::new(common.data_dir.as_deref().unwrap_or(Path::new(DEFAULT_DATA_DIR)))?;
        let names_aws = common.stack.is_some() || common.profile.is_some() || common.region.is_some();
        if common.data_dir.is_some() {
            ensure!(
                !names_aws,
                "--data-dir names a local stack, and cannot go with --stack, --profile or --region"
            );
            return Self::local(&dir, out).await;
        }
        let local = if names_aws {
            Err(anyhow!("name the deployed stack with --stack"))
        } else {
            Self::local(&dir, out).await
        };
        if local.is_ok() {
            if Path::new(deployed::SAM_CONFIG).exists() {
                output::note("Using the local stack, since it is running. --stack names a deployed one.");
            }
            return local;
        }
        let Some(selection) = deployed::StackSelection::of(common)? else { return local };
        let (aws, deployment) = selection.connect(&Platform::system(NoMetrics)).await?;
        let config = Config::from_settings(&deployment.settings()?)?;
        Ok(Self {
            ops: Ops::new(&config, &aws),
            failed_batches: Box::new(Bucket::new(&aws, deployment.output("FailedBatchBucket")?)),
            format_version: deployment.output("FormatVersion").ok().map(str::parse).transpose()?,
            deployment: Some(deployment),
            out,
            config,
            aws,
        })
    }

    pub async fn local(dir: &DataDir, out: Output) -> Result<Self> {
        let settings = dir.running_environment()?;
        let aws = Aws::connect(
            &AwsConfig::from_settings(&settings)?,
            &Platform::system(NoMetrics),
            http_connector(),
        )
        .await;
        let config = Config::from_settings(&settings)?;
        Ok(Self {
            ops: Ops::new(&config, &aws),
            failed_batches: Box::new(Folder(dir.failed_batches())),
            format_version: settings.optional(FORMAT_SETTING)?,
            deployment: None,
            out,
            config,
            aws,
        })
    }

    /// Lambda takes a binary that it cannot run, and a first deployment would otherwise seem to have worked.
    pub async fn warn_of_broken_functions(&self) {
        let Some(deployment) = &self.deployment else { return };
        for FunctionReport { function, state } in FunctionReport::of_all(deployment).await {
            if let FunctionState::Broken(why) = state {
                output::note(&format!("warning: the stack's function {function} does not work: {why}"));
            }
        }
    }

    pub async fn room(&self, room: &RoomArg) -> Result<Room> {
        Ok(self.ops.find_room(self.room_name(room)?).await?)
    }

    pub async fn member(&self, member: &MemberArg) -> Result<(Room, MemberKey)> {
        let room = self.room(&member.room).await?;
        let key = self.ops.find_member(&room, &member.member).await?;
        Ok((room, key))
    }

    /// A room of the same name on another stack is another room.
    pub fn room_name<'a>(&self, room: &'a RoomArg) -> Result<&'a RoomRef> {
        let base_url = &self.config.base_url;
        if let Some(other) =
            room.base_url.as_ref().filter(|typed| !typed.as_str().eq_ignore_ascii_case(base_url.as_str()))
        {
            bail!(
                "this stack's rooms are under {base_url}, not {other}; choose the stack with --stack or --data-dir"
            );
        }
        Ok(&room.name)
    }

    pub async fn post(&self, post: &PostArg) -> Result<Post> {
        Ok(self.ops.find_post(&self.room(&post.room).await?, &post.post, &ProgressBars::default()).await?)
    }

    /// Does long work to its end. If Ctrl-C or an error stops it, says how to take it up again.
    pub async fn finish_work(&self, planned: Planned) -> Result<WorkDetails> {
        let id = planned.id.clone();
        interruptible(self.ops.finish_work(planned, &ProgressBars::default()))
            .await
            .with_context(|| format!("it is not finished; `postroom work {id} --finish` does the rest"))
    }

    /// Runs a long operation to its end. If Ctrl-C or an error stops it, says how to take it up again.
    pub async fn finish(&self, room: &RoomName, task: &Task) -> Result<TaskProgress> {
        let progress = ProgressBars::default();
        interruptible(self.ops.finish_task(room, task, &progress))
            .await
            .with_context(|| hints::for_unfinished(room, task))
    }
}

/// Makes Ctrl-C an error, so that the caller can say how to go on.
pub async fn interruptible<T, E: Into<anyhow::Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T> {
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        done = work => done.map_err(Into::into),
    }
}

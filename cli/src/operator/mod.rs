//! An operator's access to one stack, deployed or local. Commands do not know which.

mod deployed;
mod failed_batches;
mod functions;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use postroom_core::format::Formats;
use postroom_core::ids::RoomName;
use postroom_core::member_key::MemberKey;
use postroom_core::post::Post;
use postroom_core::room::Room;
use postroom_core::task::Task;
use postroom_ops::redrive::FailedBatches;
use postroom_ops::tasks::TaskProgress;
use postroom_ops::{Config, Ops};
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_stack::FORMATS_SETTING;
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
    /// A deployed stack's functions are first asked which formats they read.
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
}

impl Operator {
    pub async fn open(common: Common, intent: Intent) -> Result<Self> {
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
        let formats = match intent {
            Intent::Read => deployment.formats()?,
            Intent::Write => functions::common_formats(&deployment).await?,
        };
        let (config, bucket) = (
            Config::from_settings(&deployment.settings()?)?,
            Bucket::new(&aws, deployment.output("FailedBatchBucket")?),
        );
        Ok(Self::new(out, config, aws, formats, Box::new(bucket), Some(deployment)))
    }

    pub async fn local(dir: &DataDir, out: Output) -> Result<Self> {
        let settings = dir.running_environment()?;
        let aws = Aws::connect(
            &AwsConfig::from_settings(&settings)?,
            &Platform::system(NoMetrics),
            http_connector(),
        )
        .await;
        let formats = settings.optional(FORMATS_SETTING)?.unwrap_or_else(Formats::oldest);
        Ok(Self::new(
            out,
            Config::from_settings(&settings)?,
            aws,
            formats,
            Box::new(Folder(dir.failed_batches())),
            None,
        ))
    }

    /// `formats` are those that the stack's functions read.
    fn new(
        out: Output,
        config: Config,
        aws: Aws,
        formats: Formats,
        failed_batches: Box<dyn FailedBatches>,
        deployment: Option<Deployment>,
    ) -> Self {
        if !formats.reads_all_of(&Formats::current()) {
            output::note(&format!(
                "The stack has not been updated to this release of postroom, so nothing is written that its functions cannot read; {}.",
                hints::UPDATE_THE_STACK
            ));
        } else if !Formats::current().reads_all_of(&formats) {
            output::note(
                "The stack is newer than this postroom, which may not be able to read all that it stores.",
            );
        }
        let aws = aws.writing_only(formats);
        Self { ops: Ops::new(&config, &aws), out, config, aws, failed_batches, deployment }
    }

    pub async fn room(&self, room: &RoomArg) -> Result<Room> {
        Ok(self.ops.room(self.room_name(room)?).await?)
    }

    pub async fn member(&self, member: &MemberArg) -> Result<(Room, MemberKey)> {
        let room = self.room(&member.room).await?;
        let key = self.ops.find_member(&room, &member.member).await?;
        Ok((room, key))
    }

    /// A room of the same name on another stack is another room.
    pub fn room_name<'a>(&self, room: &'a RoomArg) -> Result<&'a RoomName> {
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

//! Arguments that several commands take.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use clap::Args;
use postroom_core::room::RoomRef;
use postroom_core::time::{Timestamp, parse_duration};
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_stack::data_dir::DataDir;

/// The room that a local stack starts with.
pub const DEFAULT_ROOM: &str = "feedback";

#[derive(Debug, Args)]
#[command(next_help_heading = "Stack and output")]
pub struct Common {
    /// A deployed stack [default: the local stack if it runs, else the one in ./samconfig.toml]
    #[arg(long, global = true, value_name = "NAME")]
    pub stack: Option<String>,
    /// The folder of a running `postroom dev` [default: .postroom]
    #[arg(long, global = true, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The AWS profile of a deployed stack
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// The AWS region of a deployed stack
    #[arg(long, global = true, value_name = "NAME")]
    pub region: Option<String>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
    /// Do not ask before destructive changes
    #[arg(long, short, global = true)]
    pub yes: bool,
}

pub const DEFAULT_DATA_DIR: &str = ".postroom";

#[derive(Debug, Args)]
pub struct DataDirArg {
    /// The local data folder
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    data_dir: PathBuf,
}

impl DataDirArg {
    pub fn open(&self) -> Result<DataDir> {
        DataDir::new(&self.data_dir)
    }
}

/// A room's name, its external id, or its URL.
#[derive(Debug, Clone)]
pub struct RoomArg {
    pub name: RoomRef,
    /// What stood before the name, if a URL was given.
    pub base_url: Option<ParticipantUrl>,
}

impl FromStr for RoomArg {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let typed = typed.trim().trim_end_matches('/');
        let (base_url, name) =
            typed.rsplit_once('/').map_or((None, typed), |(base_url, name)| (Some(base_url), name));
        Ok(Self { name: name.parse()?, base_url: base_url.map(typed_url).transpose()? })
    }
}

#[derive(Debug, Args)]
pub struct PostArg {
    pub room: RoomArg,
    /// The post's id or the start of it, from `posts list` or the logs; or its external id
    pub post: String,
}

/// Loopback URLs are taken whatever the stack permits now, since it may hold members from when it did.
pub fn typed_url(typed: &str) -> Result<ParticipantUrl> {
    Ok(ParticipantUrl::parse_typed(typed, UrlPolicy::PublicAndLoopback)?)
}

pub fn public_url(typed: &str) -> Result<ParticipantUrl> {
    Ok(ParticipantUrl::parse_typed(typed, UrlPolicy::Public)?)
}

pub fn duration(typed: &str) -> Result<Duration> {
    Ok(parse_duration(typed)?)
}

pub fn past_time(typed: &str) -> Result<Timestamp> {
    Ok(Timestamp::parse_typed(typed, SystemTime::now().into())?)
}

/// It includes all of the day, the minute or the second that is named.
pub fn end_time(typed: &str) -> Result<Timestamp> {
    Ok(Timestamp::parse_typed_end(typed, SystemTime::now().into())?)
}

#[derive(Debug, Args)]
pub struct MemberArg {
    pub room: RoomArg,
    /// The member's id, external id or URL
    pub member: String,
}

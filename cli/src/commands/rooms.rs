//! `postroom rooms`

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, value_parser};
use postroom_core::ids::RoomName;
use postroom_core::limits::{MAX_ABOUT_CHARS, MAX_NAME_CHARS};
use postroom_core::room::{MIN_KEEP, Room, RoomKey, RoomLimits};
use postroom_core::time::DAY;
use postroom_core::url::ParticipantUrl;
use serde::Serialize;

use crate::args::RoomArg;
use crate::operator::Operator;
use crate::output::{self, Row};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Create a room, at <base URL>/<ROOM>
    Create {
        room: RoomName,
        #[command(flatten)]
        changes: Changes,
    },
    /// List the rooms
    List,
    /// Show a room's settings
    Show { room: RoomArg },
    /// Change a room's settings
    Update {
        room: RoomArg,
        #[command(flatten)]
        changes: Changes,
    },
}

#[derive(Debug, Default, PartialEq, Args)]
pub struct Changes {
    /// The name that people see; the URL never changes
    #[arg(long, value_parser = at_most::<MAX_NAME_CHARS>)]
    name: Option<String>,
    /// What the room is for
    #[arg(long, value_name = "TEXT", value_parser = at_most::<MAX_ABOUT_CHARS>)]
    about: Option<String>,
    /// How long posts are kept: a duration such as 90d, or forever [at first: forever]
    #[arg(long, value_name = "DURATION")]
    keep: Option<Keep>,
    /// The most members [at first: 100000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_members: Option<u32>,
    /// Posts a minute from one sender [at first: 60]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    sender_rate: Option<u32>,
    /// Posts a minute from one host [at first: 600]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    host_rate: Option<u32>,
}

/// `None` is for ever.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Keep(Option<Duration>);

impl FromStr for Keep {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        if typed.replace(' ', "").eq_ignore_ascii_case("forever") {
            return Ok(Self(None));
        }
        let keep = humantime::parse_duration(typed.trim())
            .ok()
            .context("give a duration such as 90d or 1y, or forever")?;
        ensure!(keep >= MIN_KEEP, "posts are kept for at least a day, so that their retries can finish");
        Ok(Self(Some(keep)))
    }
}

fn at_most<const CHARS: usize>(text: &str) -> Result<String> {
    ensure!(text.chars().count() <= CHARS, "it may have at most {CHARS} characters");
    Ok(text.trim().to_owned())
}

#[derive(Serialize)]
struct RoomRow {
    room: RoomName,
    url: ParticipantUrl,
    name: String,
    about: String,
    created_at: String,
    members: u64,
    keep_seconds: Option<u64>,
    #[serde(flatten)]
    limits: RoomLimits,
}

impl Row for RoomRow {
    const HEADINGS: &'static [&'static str] = &["ROOM", "NAME", "MEMBERS", "URL"];

    fn cells(&self) -> Vec<String> {
        vec![self.room.to_string(), self.name.clone(), self.members.to_string(), self.url.to_string()]
    }
}

impl Command {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        match self {
            Self::Create { room, changes } => show(operator, create(operator, room, &changes).await?).await,
            Self::Show { room } => show(operator, operator.room(&room).await?).await,
            Self::Update { room, changes } => show(operator, update(operator, &room, &changes).await?).await,
            Self::List => {
                let mut rows = Vec::new();
                for room in operator.table.rooms().await? {
                    rows.push(row(operator, room).await?);
                }
                operator.out.list(&rows, "No rooms yet. Make one with `postroom rooms create NAME`.")
            }
        }
    }
}

impl Changes {
    fn apply(&self, room: &mut Room) {
        if let Some(name) = &self.name {
            room.title = if name.is_empty() { room.name.to_string() } else { name.clone() };
        }
        if let Some(about) = &self.about {
            room.about.clone_from(about);
        }
        if let Some(Keep(keep)) = self.keep {
            room.keep_seconds = keep.map(|keep| keep.as_secs());
        }
        let limits = &mut room.limits;
        limits.max_members = self.max_members.unwrap_or(limits.max_members);
        limits.sender_rate = self.sender_rate.unwrap_or(limits.sender_rate);
        limits.host_rate = self.host_rate.unwrap_or(limits.host_rate);
    }
}

async fn create(operator: &Operator, name: RoomName, changes: &Changes) -> Result<Room> {
    let key =
        RoomKey::new(&operator.secret().await?, &name, operator.now(), operator.aws.platform().random.u32())?;
    let mut room = Room::new(name, key, operator.now());
    changes.apply(&mut room);
    ensure!(
        operator.table.create_room(&room).await?,
        "a room named {} exists already; change it with `rooms update`",
        room.name
    );
    Ok(room)
}

async fn update(operator: &Operator, name: &RoomArg, changes: &Changes) -> Result<Room> {
    ensure!(
        *changes != Changes::default(),
        "there is nothing to change; `postroom rooms update --help` lists the settings"
    );
    let before = operator.room(name).await?;
    if let Some(Keep(Some(keep))) = changes.keep
        && before.created_at + keep < operator.now()
    {
        operator
            .out
            .require_confirmation(&format!("Delete the posts from before {}?", operator.now() - keep))?;
    }
    let apply = |room: &mut Room| {
        changes.apply(room);
        Ok(())
    };
    let room = operator.change_room(name, apply).await?;
    if changes.keep.is_some() {
        let progress = output::progress("Updating stored posts", None);
        operator.table.retime_posts(&room, |posts| progress.inc(posts as u64)).await?;
    }
    Ok(room)
}

async fn row(operator: &Operator, room: Room) -> Result<RoomRow> {
    Ok(RoomRow {
        url: room.name.url_under(&operator.base_url),
        members: operator.table.member_count(&room.name).await?,
        created_at: room.created_at.to_string(),
        room: room.name,
        name: room.title,
        about: room.about,
        keep_seconds: room.keep_seconds,
        limits: room.limits,
    })
}

async fn show(operator: &Operator, room: Room) -> Result<()> {
    let keep = match room.keep_seconds {
        None => "for ever".to_owned(),
        Some(seconds) if seconds % DAY.as_secs() == 0 => {
            output::count((seconds / DAY.as_secs()) as usize, "day")
        }
        Some(seconds) => format!("{:.2} days", seconds as f64 / DAY.as_secs_f64()),
    };
    let row = row(operator, room).await?;
    if operator.out.json {
        return output::json(&row);
    }
    let RoomLimits { max_members, sender_rate, host_rate } = row.limits;
    let facts = [
        ("URL", row.url.to_string()),
        ("Name", row.name),
        ("About", row.about),
        ("Created", row.created_at),
        ("Members", format!("{} of at most {max_members}", row.members)),
        ("Posts kept", keep),
        ("Posts a minute", format!("{sender_rate} from a sender, {host_rate} from a host")),
    ];
    output::columns(facts.map(|(label, value)| vec![label.to_owned(), value]))
}

//! `postroom ban`, `unban` and `bans`

use anyhow::{Context, Result, ensure};
use clap::Args;
use postroom_core::ban::BanTarget;
use postroom_core::url::ParticipantUrl;
use postroom_ops::bans::BanDetails;

use crate::args::{RoomArg, typed_url};
use crate::operator::Operator;
use crate::output::{Row, count};

#[derive(Debug, Args)]
pub struct Target {
    room: RoomArg,
    /// A URL or, with --host, a domain
    url: String,
    /// The whole domain, with its subdomains
    #[arg(long)]
    host: bool,
}

#[derive(Debug, Args)]
pub struct Ban {
    #[command(flatten)]
    target: Target,
    /// A note for operators; the banned sender does not see it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Debug, Args)]
pub struct Bans {
    room: RoomArg,
}

impl Row for BanDetails {
    const HEADINGS: &'static [&'static str] = &["KIND", "TARGET", "BANNED", "REASON"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.kind.to_owned(),
            self.target.clone(),
            self.banned_at.clone(),
            self.reason.clone().unwrap_or_default(),
        ]
    }
}

impl Target {
    fn parse(&self) -> Result<BanTarget> {
        let target = if self.host {
            self.url.parse().map(BanTarget::Host).map_err(Into::into)
        } else {
            typed_url(&self.url).and_then(with_domain).map(BanTarget::Url)
        };
        target.with_context(|| format!("{:?} cannot be the subject of a ban", self.url))
    }

    pub async fn unban(self, operator: &Operator) -> Result<()> {
        let target = self.parse()?;
        let lifted = operator.ops.unban(&operator.room(&self.room).await?, target).await?;
        operator.out.done(
            &lifted,
            &format!("Lifted the ban of {}. Former members join again by posting.", lifted.unbanned),
        )
    }
}

/// A bare word is more likely someone's name than a host.
fn with_domain(url: ParticipantUrl) -> Result<ParticipantUrl> {
    ensure!(
        url.is_loopback() || url.hostname().contains('.'),
        "give the sender's URL, as `members list` shows it"
    );
    Ok(url)
}

impl Ban {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let (target, room) = (self.target.parse()?, operator.room(&self.target.room).await?);
        operator
            .out
            .confirm(&format!("Ban {target} from {}? An unban does not bring members back.", room.name))?;
        let mut ban = operator.ops.ban(&room, target, self.reason).await?;
        if let Some(sweep) = &ban.sweep {
            ban.members_removed += operator.finish(&room.name, sweep).await?.members_removed;
        }
        operator.out.done(
            &ban,
            &format!("Banned {}, and removed {}.", ban.banned, count(ban.members_removed, "member")),
        )
    }
}

impl Bans {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        operator.out.list(&operator.ops.list_bans(&operator.room(&self.room).await?).await?, "No bans.")
    }
}

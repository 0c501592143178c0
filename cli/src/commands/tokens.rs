//! `postroom tokens`

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use postroom_core::ids::TokenId;
use postroom_core::room::settings::Title;
use postroom_core::token::{Scope, TokenSecret};
use postroom_ops::tokens::{CreatedToken, NewToken, TokenDetails};

use crate::args::{RoomArg, duration};
use crate::operator::{Intent, Operator};
use crate::output::{self, Row, note};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Make a token, and print it once
    Create {
        /// publish; read, which reads through the API and sees no secret; or admin, which may do all
        #[arg(long)]
        scope: Scope,
        /// The one room that it is for [default: all]
        #[arg(long)]
        room: Option<RoomArg>,
        /// What it is for, as `tokens list` shows it
        #[arg(long, value_name = "TEXT")]
        name: Option<Title>,
        /// How long it works, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        expires: Option<Duration>,
    },
    /// List the tokens and the portal links that work
    List,
    /// Stop a token or a portal link from working, within ten seconds
    Revoke {
        /// Its id, or the token itself
        id: String,
    },
}

impl Row for TokenDetails {
    const HEADINGS: &'static [&'static str] =
        &["ID", "SCOPE", "ROOM", "CREATED", "EXPIRES", "LAST USED", "NAME"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.scope.to_string(),
            self.room.as_ref().map_or("(all)".to_owned(), ToString::to_string),
            self.created_at.clone(),
            self.expires_at.clone().unwrap_or_else(|| "never".to_owned()),
            self.last_used_at.clone().unwrap_or_else(|| "-".to_owned()),
            self.name.clone().unwrap_or_default(),
        ]
    }
}

impl Command {
    pub fn intent(&self) -> Intent {
        if matches!(self, Self::List) { Intent::Read } else { Intent::Write }
    }

    pub async fn run(self, operator: &Operator) -> Result<()> {
        let Operator { ops, out, .. } = operator;
        match self {
            Self::Create { scope, room, name, expires } => {
                ensure!(expires != Some(Duration::ZERO), "a token that expires at once would never work");
                let room = if let Some(room) = &room { Some(operator.room(room).await?) } else { None };
                let created = ops
                    .create_token(NewToken { scope, room: room.as_ref(), name, valid_for: expires })
                    .await?;
                if out.json { output::json(&created) } else { print(created) }
            }
            Self::List => {
                out.list(&ops.list_tokens().await?, "No tokens. Make one with `postroom tokens create`.")
            }
            Self::Revoke { id } => {
                let of_token = id.parse::<TokenSecret>().map(|token| token.id().clone());
                let id = of_token
                    .or_else(|_| id.parse::<TokenId>())
                    .context("`postroom tokens list` shows the ids")?;
                let done = ops.revoke_token(id).await?;
                out.done(&done, &format!("Revoked {}. It stops working within ten seconds.", done.revoked))
            }
        }
    }
}

fn print(CreatedToken { details, token }: CreatedToken) -> Result<()> {
    let expires = details.expires_at.unwrap_or_else(|| "never".to_owned());
    output::facts(
        [("id", details.id.to_string()), ("token", token), ("expires", expires)]
            .map(|(label, value)| (label, Some(value))),
    )?;
    note("Keep the token now: it cannot be shown again.");
    Ok(())
}

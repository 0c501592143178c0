//! `postroom portal`

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use postroom_core::ids::TokenId;
use postroom_ops::portal::NewLink;
use postroom_stack::Function;
use serde_json::json;

use crate::args::{RoomArg, duration};
use crate::operator::Operator;
use crate::output::note;

#[derive(Debug, Args)]
pub struct Portal {
    room: RoomArg,
    /// How long the link works, up to 30d [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    expires: Option<Duration>,
    /// A visitor can add an endpoint while the room has fewer than this [default: 20]
    #[arg(long, value_name = "N")]
    max_endpoints: Option<u32>,
    /// A visitor can change nothing, and sees no secret
    #[arg(long, conflicts_with_all = ["revoke", "revoke_all"])]
    read_only: bool,
    /// End the link that has this id, instead of making one
    #[arg(long, value_name = "ID", conflicts_with_all = ["expires", "max_endpoints"])]
    revoke: Option<TokenId>,
    /// End all of the room's links, instead of making one
    #[arg(long, conflicts_with_all = ["expires", "max_endpoints", "revoke"])]
    revoke_all: bool,
}

impl Portal {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let Operator { ops, out, .. } = operator;
        let room = operator.room(&self.room).await?;
        if let Some(id) = self.revoke {
            ops.end_link(&room, &id).await?;
            return out.done(&json!({"revoked": id}), &format!("The link {id} no longer works."));
        }
        if self.revoke_all {
            ops.end_all_links(&room.name).await?;
            let sentence = format!("No link to the portal of {} works any more.", room.name);
            return out.done(&json!({"revoked_all": room.name}), &sentence);
        }

        let has_api =
            operator.deployment.as_ref().is_none_or(|stack| stack.output(Function::Api.resource()).is_ok());
        ensure!(
            has_api,
            "the stack has no api function to serve the portal; deploy it with ManagementApi=true"
        );
        let new = NewLink {
            made_by: None,
            valid_for: self.expires,
            max_endpoints: self.max_endpoints,
            read_only: self.read_only,
        };
        let link = ops.portal_link(&room, new).await?;
        if !operator.out.json {
            note(&format!(
                "This link works until {}. `postroom tokens revoke {}` ends it sooner.",
                link.expires_at, link.token_id
            ));
        }
        operator.out.done(&link, &link.url)
    }
}

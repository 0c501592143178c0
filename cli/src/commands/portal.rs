//! `postroom portal`

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use postroom_stack::Function;

use crate::args::{RoomArg, duration};
use crate::operator::Operator;
use crate::output::note;

#[derive(Debug, Args)]
pub struct Portal {
    room: RoomArg,
    /// How long the link works, up to 30d [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    expires: Option<Duration>,
}

impl Portal {
    pub async fn run(self, operator: &Operator) -> Result<()> {
        let has_api =
            operator.deployment.as_ref().is_none_or(|stack| stack.output(Function::Api.resource()).is_ok());
        ensure!(
            has_api,
            "the stack has no api function to serve the portal; deploy it with ManagementApi=true"
        );
        let link = operator.ops.portal_link(&operator.room(&self.room).await?, None, self.expires).await?;
        if !operator.out.json {
            note(&format!(
                "This link works until {}. `postroom tokens revoke {}` ends it sooner.",
                link.expires_at, link.token_id
            ));
        }
        operator.out.done(&link, &link.url)
    }
}

//! The operator's part in a schedule. A command may fail or be killed half-way.

use std::time::Duration;

use futures::FutureExt;
use postroom_core::ban::BanTarget;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::task::Task;
use postroom_core::url::ParticipantUrl;
use postroom_ops::restore::CatchUp;
use postroom_ops::{Ops, Result};

use super::scheduler::Simulation;
use super::workload::{Ended, Work};
use crate::harness::url;

#[derive(Debug, Clone)]
pub enum Command {
    Ban(BanTarget),
    UnbanAll,
    Restore(ParticipantUrl, CatchUp),
    /// A member, or else the room.
    Pause(Option<ParticipantUrl>),
    Resume(Option<ParticipantUrl>),
}

impl Command {
    async fn run(self, ops: Ops) -> Result<()> {
        let room = ops.room(&"feedback".parse().unwrap()).await?;
        match self {
            Self::Ban(target) => {
                if let Some(sweep) = ops.ban(&room, target, None).await?.sweep {
                    ops.finish_task(&room.name, &sweep, &()).await?;
                }
            }
            Self::UnbanAll => {
                for ban in ops.list_bans(&room).await? {
                    let target = match ban.kind {
                        "url" => BanTarget::Url(url(&ban.target)),
                        _ => BanTarget::Host(ban.target.parse().unwrap()),
                    };
                    ops.unban(&room, target).await?;
                }
            }
            Self::Restore(url, catch_up) => drop(ops.restore(&room, url, catch_up).await?),
            Self::Pause(Some(url)) => drop(ops.pause_member(&room, &url).await?),
            Self::Resume(Some(url)) => drop(ops.resume_member(&room, &url).await?),
            Self::Pause(None) => drop(ops.pause_room(&room.name).await?),
            Self::Resume(None) => {
                ops.resume_room(&room.name).await?;
                ops.finish_task(&room.name, &Task::Resume, &()).await?;
            }
        }
        Ok(())
    }
}

impl Simulation {
    pub(super) fn command(&mut self, person: usize) {
        let url = self.members.people[person].url.clone();
        let paused =
            self.rng.choice(self.model.paused()).map(|subject| subject.as_deref().map(crate::harness::url));
        let command = match (self.rng.u8(..16), paused) {
            (0..2, _) => Command::Ban(BanTarget::Url(url)),
            (2..4, _) => Command::Ban(BanTarget::Host(url.hostname().parse().unwrap())),
            (4..6, _) => Command::UnbanAll,
            (6..8, _) => Command::Restore(url, if self.rng.bool() { CatchUp::Yes } else { CatchUp::No }),
            (8..14, Some(subject)) => Command::Resume(subject),
            _ => Command::Pause(Some(url).filter(|_| self.rng.u8(..3) > 0)),
        };
        self.start_command(command);
    }

    fn start_command(&mut self, command: Command) {
        let run = command.clone().run(self.workload.ops.clone());
        self.spawn(
            Work::Command(command),
            run.map(|result| if result.is_ok() { Ended::Done } else { Ended::Killed }).boxed_local(),
        );
    }

    /// Gives the waiting posts what the promises say that they need, and nothing more: a pause needs
    /// a resume that is run to its end, and a lost probe needs a later post.
    pub(super) fn end_pauses_and_losses(&mut self) {
        self.loses_probes = false;
        let paused =
            self.model.paused().into_iter().map(|subject| Command::Resume(subject.as_deref().map(url)));
        for command in paused.chain(std::mem::take(&mut self.workload.unfinished_resumes)) {
            self.start_command(command);
            self.run_until_quiet();
        }
        if self.workload.has_lost_a_probe {
            self.clock.advance(Duration::from_hours(2));
            self.post((self.members.people.len() - 1, "last".to_owned(), PayloadJson::text("hello")));
            self.run_until_quiet();
        }
    }
}

//! The operator's part in a schedule. A command may fail or be killed half-way.

use std::time::Duration;

use futures::FutureExt;
use postroom_core::ban::BanTarget;
use postroom_core::member_key::MemberKey;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::task::Task;
use postroom_ops::members::endpoint::Rotation;
use postroom_ops::members::restore::CatchUp;
use postroom_ops::{Ops, Result};

use super::members::WEBHOOK_SECRET;
use super::scheduler::Simulation;
use super::workload::{Ended, Work};
use crate::harness::url;

#[derive(Debug, Clone)]
pub enum Command {
    Ban(BanTarget),
    UnbanAll,
    /// It changes the member's item while failures are being counted.
    Rotate(MemberKey),
    Restore(MemberKey, CatchUp),
    /// A member, or else the room.
    Pause(Option<MemberKey>),
    Resume(Option<MemberKey>),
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
            Self::Restore(member, catch_up) => drop(ops.restore(&room, &member, catch_up, &()).await?),
            Self::Rotate(member) => {
                let rotation = Rotation { overlap: None, secret: WEBHOOK_SECRET.parse().ok() };
                ops.rotate_secret(&room, &member, rotation).await?;
            }
            Self::Pause(Some(member)) => drop(ops.pause_member(&room, &member).await?),
            Self::Resume(Some(member)) => drop(ops.resume_member(&room, &member).await?),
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
    pub(super) fn command(&mut self) {
        let member = self.members.choose(&mut self.rng);
        let paused = self.rng.choice(self.model.paused()).map(|subject| subject.map(MemberKey::from));
        let command = match (self.rng.u8(..16), member.posta_url().cloned(), paused) {
            (0..2, Some(url), _) => Command::Ban(BanTarget::Url(url)),
            (2..4, Some(url), _) => Command::Ban(BanTarget::Host(url.hostname().parse().unwrap())),
            (4..6, Some(_), _) => Command::UnbanAll,
            (0..2, None, _) => Command::Rotate(member),
            (2..8, ..) => Command::Restore(member, if self.rng.bool() { CatchUp::Yes } else { CatchUp::No }),
            (8..14, _, Some(subject)) => Command::Resume(subject),
            _ => Command::Pause(Some(member).filter(|_| self.rng.u8(..3) > 0)),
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
        (self.loses_probes, self.racing_posts) = (false, 0);
        let paused =
            self.model.paused().into_iter().map(|subject| Command::Resume(subject.map(MemberKey::from)));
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

//! Posts what is typed or piped into a chat.

use std::time::Duration;

use anyhow::{Result, ensure};
use postroom_core::posta::payload::PayloadJson;
use postroom_core::time::MINUTE;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::platform::Platform;
use postroom_stack::participant::{self, Participant, RateLimited};

use super::terminal::{Input, Lines, Screen};

/// After piped input ends, the members still have to fetch our key to verify what we sent.
const LINGER: Duration = Duration::from_secs(2);

/// How often one piped line waits for a room that keeps asking it to.
const MAX_WAITS: usize = 10;

const HELP: &str = "Type to post. `leave` leaves the room. /quit or Ctrl-D quits, and you stay a member.";

pub struct Talk<'a> {
    pub me: &'a Participant,
    pub room: &'a ParticipantUrl,
    pub client: reqwest::Client,
    pub platform: &'a Platform,
    pub screen: &'a Screen,
}

impl Talk<'_> {
    pub async fn run(&self) -> Result<()> {
        let shutdown = &self.platform.shutdown;
        let Some(joined) = shutdown.run_until_cancelled(self.post(&PayloadJson::join(), MAX_WAITS)).await
        else {
            return Ok(());
        };
        joined?;
        self.screen.note(&format!("You are in {} as {} ({}). {HELP}", self.room, self.me.name, self.me.url));

        let (mut lines, mut unsent) = (self.screen.read_lines()?, 0);
        let ended = shutdown.run_until_cancelled(self.converse(&mut lines, &mut unsent)).await;
        self.screen.stop_editing();
        if lines.is_piped() {
            let count_the_rest = async {
                while let Some(line) = lines.incoming.recv().await {
                    unsent += usize::from(matches!(line, Input::Text(_)));
                }
                std::future::pending::<()>().await
            };
            let linger = if ended.is_some() { LINGER } else { Duration::ZERO };
            self.platform.clock.within(linger, count_the_rest).await;
        }
        let was_piped = lines.is_piped();
        drop(lines);
        if ended.transpose()? == Some(true) {
            self.screen.note("You have left the room.");
        }
        ensure!(unsent == 0 || !was_piped, "{unsent} of the lines were not sent");
        Ok(())
    }

    /// Says whether it ended by leaving.
    async fn converse(&self, lines: &mut Lines, unsent: &mut usize) -> Result<bool> {
        let waits = if lines.is_piped() { MAX_WAITS } else { 0 };
        while let Some(input) = lines.incoming.recv().await {
            match input {
                Input::Blank => {}
                Input::Help => self.screen.note(HELP),
                Input::Quit => break,
                Input::Leave => {
                    return self.post(&PayloadJson::leave(), waits).await.map(|()| true);
                }
                Input::Text(text) => {
                    // Counted first, since a signal may end the wait for its answer.
                    *unsent += 1;
                    match self.post(&PayloadJson::text(&text), waits).await {
                        Ok(()) => *unsent -= 1,
                        Err(error) => self.screen.note(&format!("Not sent: {error:#}")),
                    }
                }
            }
        }
        Ok(false)
    }

    async fn post(&self, payload: &PayloadJson, mut waits: usize) -> Result<()> {
        let id = self.platform.random.token();
        let removal = loop {
            let signed = self.me.sign(self.room, &id, payload, self.platform.now());
            let posted = participant::post(&self.client, self.room, signed).await;
            let Some(limited) = posted
                .as_ref()
                .err()
                .and_then(|error| error.downcast_ref::<RateLimited>())
                .filter(|_| waits > 0)
            else {
                break posted?;
            };
            let wait = limited.retry_after.unwrap_or(Duration::from_secs(1)).min(MINUTE);
            self.screen.note(&format!("{limited}; waiting {} s.", wait.as_secs()));
            self.platform.clock.sleep(wait).await;
            waits -= 1;
        };
        if let Some(removal) = removal {
            self.screen.note(&format!(
                "The room had removed you, so you may have missed texts ({removal}). You are a member again."
            ));
        }
        Ok(())
    }
}

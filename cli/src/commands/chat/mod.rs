//! `postroom chat`: a participant in the terminal.

mod identity;
mod listen;

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use postroom_core::limits::MAX_NAME_CHARS;
use postroom_core::posta::payload::{PayloadJson, says_leave};
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_outbound::posta::Directory;
use postroom_outbound::{GuardedClient, SystemResolver};
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_runtime::shutdown;
use postroom_stack::participant::{self, Inbox, Participant};
use tokio::io::{AsyncBufReadExt, BufReader};

use self::identity::Identity;
use self::listen::BroadcastReceiver;
use crate::args::{DataDirArg, public_url, typed_url};
use crate::http::{posting_client, system_tls};
use crate::output::note;

/// After piped input ends, the members still have to fetch our key to verify what we sent.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Debug, Args)]
pub struct Chat {
    /// The room's URL
    #[arg(value_parser = typed_url)]
    room: ParticipantUrl,
    /// Your name. Each name keeps its own key and URL in the data folder
    #[arg(long, value_parser = name)]
    name: String,
    /// The port on 127.0.0.1 that serves your key [default: the last one used, or any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The HTTPS URL of a tunnel to that port. Only public participants are then permitted
    #[arg(long, value_name = "URL", value_parser = public_url)]
    public_url: Option<ParticipantUrl>,
    #[command(flatten)]
    dir: DataDirArg,
}

fn name(typed: &str) -> Result<String> {
    ensure!(
        (1..=MAX_NAME_CHARS).contains(&typed.trim().chars().count()),
        "a name has 1 to {MAX_NAME_CHARS} characters"
    );
    Ok(typed.trim().to_owned())
}

impl Chat {
    pub async fn run(self) -> Result<()> {
        let Self { room, name, .. } = &self;
        let url_policy =
            if self.public_url.is_some() { UrlPolicy::Public } else { UrlPolicy::PublicAndLoopback };
        match (room.is_loopback(), url_policy) {
            (true, UrlPolicy::Public) => {
                anyhow::bail!("with --public-url, the room's URL must be a public one too")
            }
            (false, UrlPolicy::PublicAndLoopback) => {
                anyhow::bail!(
                    "{room} cannot fetch your key from this machine; open a tunnel, and pass --port and --public-url"
                )
            }
            _ => {}
        }
        let (platform, tls) = (Platform::system(NoMetrics), system_tls()?);
        shutdown::cancel_on_signal(&platform.shutdown)?;
        let (identity, listener) = Identity::open(&self.dir.open()?, name, self.port)?;
        let url = self.public_url.clone().map_or_else(|| listener.url(), Ok)?;
        let me = Arc::new(Participant::new(url, name, identity.seed.bytes())?);

        let guarded =
            Arc::new(GuardedClient::new(&tls, Arc::new(SystemResolver), url_policy, platform.clock.clone())?);
        let inbox = Inbox { directory: Directory::new(guarded, platform.clock.clone()), url_policy };
        let receiver = Arc::new(BroadcastReceiver::new(me.clone(), room.clone(), inbox, platform.clone()));
        let _server =
            listener.serve_publicly(platform.clock.clone(), move |request| receiver.clone().answer(request));

        let client = posting_client(&tls)?;
        let post = async |payload: PayloadJson| {
            let signed = me.sign(room, &platform.random.token(), &payload, platform.now());
            if let Some(removal) = participant::post(&client, room, signed).await? {
                note(&format!(
                    "The room had removed you, so you may have missed texts ({removal}). You are a member again."
                ));
            }
            Ok(())
        };
        let talk = async {
            post(PayloadJson::join()).await?;
            note(&format!(
                "You are in {room} as {name} ({}). Type to post; `leave` leaves; Ctrl-D quits.",
                me.url
            ));
            converse(post).await
        };
        platform.shutdown.run_until_cancelled(talk).await.unwrap_or(Ok(()))
    }
}

async fn converse(post: impl AsyncFn(PayloadJson) -> Result<()>) -> Result<()> {
    let (mut lines, mut unsent) = (BufReader::new(tokio::io::stdin()).split(b'\n'), 0);
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        let text = line.trim_start_matches('\u{feff}').trim_end_matches('\r');
        if says_leave(text) {
            post(PayloadJson::leave()).await?;
            note("You have left the room.");
            break;
        }
        if !text.trim().is_empty()
            && let Err(error) = post(PayloadJson::text(text)).await
        {
            note(&format!("Not sent: {error:#}"));
            unsent += 1;
        }
    }
    if !std::io::stdin().is_terminal() {
        tokio::time::sleep(LINGER).await;
        ensure!(unsent == 0, "{unsent} of the lines were not sent");
    }
    Ok(())
}

//! `postroom dev`

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use postroom_core::delivery::schedule::RetrySchedule;
use postroom_core::token::{Scope, TokenSecret};
use postroom_core::url::ParticipantUrl;
use postroom_ops::tokens::NewToken;
use postroom_outbound::SystemResolver;
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_runtime::settings::Settings;
use postroom_runtime::{logs, shutdown};
use postroom_stack::data_dir::{read_if_present, write_atomically};
use postroom_stack::engines::{DynamoDb, QueueMode};
use postroom_stack::http_server::{Listener, empty};
use postroom_stack::lambda::{Gateway, Pollers};
use postroom_stack::{Options, Stack, Wiring};

use super::samples::sample_members;
use crate::args::{DEFAULT_ROOM, DataDirArg, public_url};
use crate::http::system_tls;
use crate::output::say;
use crate::terminal_log;

/// How long open requests have to end, after a signal. Those that wait to retry the store end at once.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// For their answers to leave.
const FLUSH: Duration = Duration::from_millis(100);

/// Each open request holds this for reading.
type OpenRequests = Arc<tokio::sync::RwLock<()>>;

#[derive(Debug, Args)]
pub struct Dev {
    /// The port on 127.0.0.1; 0 takes any free one
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    #[command(flatten)]
    dir: DataDirArg,
    /// The waits before each retry [default: 5s,30s,5m,30m]
    #[arg(long, value_name = "WAITS")]
    retry_schedule: Option<RetrySchedule>,
    /// Keep the table in this DynamoDB engine instead of the embedded one
    #[arg(long, value_name = "URL", value_parser = endpoint)]
    dynamodb_endpoint: Option<String>,
    /// The HTTPS URL of a tunnel to this port. Only public participants are then permitted
    #[arg(long, value_name = "URL", value_parser = public_url)]
    public_url: Option<ParticipantUrl>,
}

fn endpoint(typed: &str) -> Result<String> {
    let is_http = reqwest::Url::parse(typed).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    ensure!(is_http, "give a URL such as http://127.0.0.1:8000");
    Ok(typed.trim().trim_end_matches('/').to_owned())
}

impl Dev {
    pub async fn run(self) -> Result<()> {
        let environment = Settings::from_env();
        terminal_log::start(logs::filter(&environment)?, std::io::stdout)?;
        let platform = Platform::system(NoMetrics);
        shutdown::cancel_on_signal(&platform.shutdown)?;

        // Before the port, which a stack that runs on this folder probably has too.
        drop(self.dir.open()?.lock()?);
        let listener = Listener::bind(self.port)
            .map_err(|error| anyhow!("{error:#}\nChoose another port with --port."))?;
        let own = environment
            .iter()
            .filter(|(name, _)| name.starts_with("POSTROOM_"))
            .map(|(name, value)| (name.into(), value.into()));
        let schedule =
            self.retry_schedule.map(|schedule| ("POSTROOM_RETRY_SCHEDULE".to_owned(), schedule.to_string()));
        let options = Options {
            dir: self.dir.open()?,
            base_url: self.public_url.map_or_else(|| listener.url(), Ok)?,
            dynamodb: self.dynamodb_endpoint.map_or(DynamoDb::OnDisk, DynamoDb::At),
            queues: QueueMode::Journalled,
            settings: own.chain(schedule).collect(),
        };
        let open = OpenRequests::default();
        let Some(running) =
            platform.shutdown.run_until_cancelled(start(options, listener, open.clone(), &platform)).await
        else {
            return Ok(());
        };
        let _running = running?;
        platform.shutdown.cancelled().await;
        platform.clock.within(SHUTDOWN_GRACE, open.write()).await;
        platform.clock.sleep(FLUSH).await;
        say("Stopped. Anything still to be delivered goes out at the next start.")
    }
}

/// The stack runs until the result is dropped.
async fn start(
    options: Options,
    listener: Listener,
    open: OpenRequests,
    platform: &Platform,
) -> Result<impl Sized> {
    let stack = Arc::new(start_stack(options, platform).await?);
    let wiring = Wiring::new(platform, system_tls()?, Arc::new(SystemResolver));
    let room = stack.ensure_room(&DEFAULT_ROOM.parse()?).await?;
    let token = publishing_token(&stack).await?;
    let gateway = Gateway::new(&stack, &wiring).await?;
    stack.ops.start_migration().await?;
    let pollers = Pollers::start(&stack, &wiring, &gateway).await?;
    stack.dir.write_environment(&stack.settings)?;

    // The people in the sample events have to be somewhere, but not behind a tunnel.
    let samples = Arc::new(if room.is_loopback() {
        sample_members(&stack.base_url, &stack.secret)?.into()
    } else {
        Vec::new()
    });
    let port = listener.port;
    let server = listener.serve_publicly(platform.clock.clone(), move |request| {
        let (gateway, samples, open) = (gateway.clone(), samples.clone(), open.clone());
        async move {
            let _open = open.read().await;
            match samples.iter().find(|member| member.url.path() == request.uri().path()) {
                Some(member) if request.method().is_safe() => member.serve_document(),
                Some(_) => empty(204),
                None => gateway.handle(request).await,
            }
        }
    });
    say(&format!("The room is at {room}"))?;
    say(&format!(
        "Listening on 127.0.0.1:{port}, with data in {}. Ctrl-C stops it.",
        stack.dir.path().display()
    ))?;
    if room.is_loopback() {
        say(&format!("Talk in it with: postroom chat {room} --name Alice"))?;
    }
    say(&format!("Watch its webhooks with: postroom listen {DEFAULT_ROOM}"))?;
    say(&format!("Open its portal with: postroom portal {DEFAULT_ROOM}"))?;
    say(&format!(
        r#"Publish to it with: curl {room} -H 'Authorization: Bearer {token}' -d '{{"type":"demo.hello","data":{{"from":"curl"}}}}'"#
    ))?;
    Ok((server, pollers, stack))
}

/// The same one at each start, for as long as it works.
async fn publishing_token(stack: &Stack) -> Result<String> {
    let room = stack.ops.room(&DEFAULT_ROOM.parse()?).await?;
    if let Some(kept) = read_if_present(&stack.dir.token())?.and_then(|text| text.parse::<TokenSecret>().ok())
        && stack
            .table
            .token(kept.id())
            .await?
            .is_some_and(|token| token.covers(&room) && token.accepts(&kept, stack.ops.now()))
    {
        return Ok(kept.expose().to_owned());
    }
    let new = NewToken {
        scope: Scope::Publish,
        room: Some(&room),
        name: Some("postroom dev".parse()?),
        valid_for: None,
    };
    let token = stack.ops.create_token(new).await?.token;
    write_atomically(&stack.dir.token(), token.as_bytes())?;
    Ok(token)
}

/// Says where the stack is not what its user may expect.
async fn start_stack(options: Options, platform: &Platform) -> Result<Stack> {
    // If the folder cannot be read, starting the stack says why.
    let earlier_url = options.dir.last_environment().ok().flatten().and_then(|last| last.base_url().ok());
    let asked = options.settings.clone();
    let stack = Stack::start(options, platform).await?;
    for (name, value) in stack.settings.iter() {
        if asked.get(name).is_some_and(|asked| asked != value) {
            say(&format!("{name} is ignored: `postroom dev` sets it, to {value}"))?;
        }
    }
    if let Some(earlier) = earlier_url.filter(|earlier| *earlier != stack.base_url) {
        say(&format!("This folder's rooms have moved from {earlier}, where their members know them."))?;
        say("To move them back, start again with the earlier --port or --public-url.")?;
    }
    Ok(stack)
}

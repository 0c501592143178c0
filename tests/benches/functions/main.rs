//! Measures the real function binaries: their cold starts, and their memory in big rooms.
//! `docs/performance.md` has the commands that build them first.

mod instance;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use http::Request;
use parking_lot::Mutex;
use postroom_core::delivery::job::Lane;
use postroom_core::posta::SIGNATURE_HEADER;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::room::Room;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_runtime::metrics::NoMetrics;
use postroom_runtime::platform::Platform;
use postroom_stack::http_server::{Listener, empty};
use postroom_stack::lambda::{QueueTrigger, StreamReader, http_event};
use postroom_stack::participant::Participant;
use postroom_stack::{Function, Options, Stack};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::instance::Instance;

const COLD_STARTS: usize = 101;
const HOSTS: usize = 2_000;

fn binary(name: &str) -> PathBuf {
    let folder = if name == "minimal-function" { "../scripts/minimal-function/target" } else { "../target" };
    Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join("lambda").join(name).join("bootstrap")
}

async fn start_stack() -> Result<(Stack, ParticipantUrl, TempDir)> {
    let (dir, base_url) = (tempfile::tempdir()?, Listener::bind(0)?.url()?);
    let stack = Stack::start(Options::in_memory(dir.path(), base_url)?, &Platform::system(NoMetrics)).await?;
    let room = stack.ensure_room(&"feedback".parse()?).await?;
    Ok((stack, room, dir))
}

#[tokio::main]
async fn main() -> Result<()> {
    cold_starts().await?;
    for members in [10_000, 100_000] {
        memory(members).await?;
    }
    Ok(())
}

/// The functions take turns, so that whatever else the machine does affects them alike.
async fn cold_starts() -> Result<()> {
    let ((stack, _, _dir), get) =
        (start_stack().await?, http_event(&Request::get("/feedback").body(Default::default())?));
    let names = ["ingest", "minimal-function", "fanout", "deliver"];
    let mut times = names.map(|_| Vec::<Duration>::new());
    for _ in 0..COLD_STARTS {
        for (index, name) in names.into_iter().enumerate() {
            let mut instance = Instance::start(&binary(name), &stack.settings).await?;
            let serves = index < 2;
            ensure!(
                !serves || instance.invoke(get.clone()).await?["statusCode"] == 200,
                "{name} did not answer 200"
            );
            times[index].push(if serves { instance.started.elapsed() } else { instance.init });
        }
    }
    for ((name, mut times), until) in
        names.into_iter().zip(times).zip(["first answer", "first answer", "end of init", "end of init"])
    {
        times.sort();
        println!("{name}: {:.1?} from start to {until} (median of {COLD_STARTS})", times[COLD_STARTS / 2]);
    }
    Ok(())
}

/// One instance of each function handles a whole post.
async fn memory(members: usize) -> Result<()> {
    let ((stack, room_url, _dir), room) = (start_stack().await?, "feedback".parse()?);
    let (arrived, mut servers, mut urls) = (Arc::new(Mutex::new(HashSet::new())), Vec::new(), Vec::new());
    for host in 0..HOSTS {
        let (listener, arrived) = (Listener::bind(0)?, arrived.clone());
        for member in (host..members).step_by(HOSTS) {
            urls.push(ParticipantUrl::parse(
                &format!("http://127.0.0.1:{}/{member}", listener.port),
                UrlPolicy::PublicAndLoopback,
            )?);
        }
        servers.push(listener.serve(None, move |request| {
            arrived.lock().insert(request.uri().path().to_owned());
            async { empty(204) }
        }));
    }
    stack.table.seed_members(&room, &urls).await?;
    let make_space = |room: &mut Room| {
        room.limits.max_members += 1;
        anyhow::Ok(())
    };
    stack.table.change_room(&room, make_space).await?;

    let start = async |name| Instance::start(&binary(name), &stack.settings).await;
    let (mut ingest, mut fanout, mut deliver) =
        (start("ingest").await?, start("fanout").await?, start("deliver").await?);
    let listener = Listener::bind(0)?;
    let author = Arc::new(Participant::new(listener.url()?, "Author", &[1; 32])?);
    let signed =
        author.sign(&room_url, "1", &PayloadJson::text(&"m".repeat(200)), stack.aws.platform().now());
    servers.push(author.serve(listener));
    let post = Request::post("/feedback")
        .header(SIGNATURE_HEADER, signed.signature.to_string())
        .body(signed.body.into())?;
    ensure!(ingest.invoke(http_event(&post)).await?["statusCode"] == 204, "the post was refused");

    let (mut stream, filter, none_failed) = (
        StreamReader::new(&stack),
        stack.template.stream(Function::Fanout)?,
        json!({"batchItemFailures": []}),
    );
    while let Some(records) = Some(stream.read().await?).filter(|records| !records.is_empty()) {
        for record in records.into_iter().filter(|record| filter.passes(record)) {
            ensure!(fanout.invoke(json!({"Records": [record]})).await? == none_failed, "fanout failed");
        }
    }
    let queue = QueueTrigger::new(&stack, Lane::Prompt)?;
    while let Some(batch) = Some(queue.receive(0).await?).filter(|batch| !batch.is_empty()) {
        let records: Vec<Value> = batch
            .iter()
            .map(|message| json!({"messageId": message.message_id, "body": message.body}))
            .collect();
        ensure!(deliver.invoke(json!({"Records": records})).await? == none_failed, "deliver failed");
        queue.delete(&batch).await?;
    }
    let missing = members - arrived.lock().len();
    let [ingest, fanout, deliver] =
        [ingest.peak_megabytes()?, fanout.peak_megabytes()?, deliver.peak_megabytes()?];
    println!(
        "{members} members on {HOSTS} hosts, {missing} missing: ingest {ingest:.0} MB, fanout {fanout:.0} MB, deliver {deliver:.0} MB"
    );
    ensure!(missing == 0, "deliveries are missing");
    Ok(())
}

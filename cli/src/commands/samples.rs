//! `postroom samples`: makes the sample events fit a running local stack. No check is
//! relaxed for them: they get real senders, today's time, real signatures and a real token.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Args;
use postroom_core::delivery::job::{Job, Recipient};
use postroom_core::delivery::message::Message;
use postroom_core::ids::{PostId, RoomName};
use postroom_core::post::Post;
use postroom_core::posta::keys::Signature;
use postroom_core::posta::payload::PayloadJson;
use postroom_core::posta::{MAX_CLOCK_SKEW, SIGNATURE_HEADER};
use postroom_core::secret::StackSecret;
use postroom_core::token::Scope;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_ops::tokens::NewToken;
use postroom_stack::data_dir::{json_files, write_atomically};
use postroom_stack::participant::{self, Participant};
use postroom_store::Table;
use serde_json::{Value, json};

use crate::args::DEFAULT_ROOM;
use crate::args::DataDirArg;
use crate::http::{posting_client, system_tls};
use crate::operator::Operator;
use crate::output::{Output, count, say};

#[derive(Debug, Args)]
pub struct Samples {
    /// The folder of sample events. The results go to <DIR>/events
    #[arg(default_value = "events")]
    folder: PathBuf,
    #[command(flatten)]
    dir: DataDirArg,
}

/// Alice writes and Bob reads. `postroom dev` serves both, at paths that no room can have.
pub fn sample_members(base_url: &ParticipantUrl, secret: &StackSecret) -> Result<[Participant; 2]> {
    let member = |name: &str| -> Result<Participant> {
        let url = ParticipantUrl::parse(
            &format!("{base_url}/~{}", name.to_lowercase()),
            UrlPolicy::PublicAndLoopback,
        )?;
        Ok(Participant {
            url,
            name: name.to_owned(),
            key: secret.room_key(&DEFAULT_ROOM.parse()?, &format!("sample-{name}").into())?,
        })
    };
    Ok([member("Alice")?, member("Bob")?])
}

/// What the samples refer to, as it exists in the stack.
struct SampleData<'a> {
    operator: &'a Operator,
    table: Table,
    alice: Participant,
    room_url: ParticipantUrl,
    post: Post,
    bob: Recipient,
    token: String,
}

impl Samples {
    pub async fn run(self) -> Result<()> {
        let (dir, files) = (self.dir.open()?, json_files(&self.folder)?);
        ensure!(
            !files.is_empty(),
            "there are no .json files in {}; the samples are in the repository's events/",
            self.folder.display()
        );
        let operator = Operator::local(&dir, Output { json: false, yes: false }).await?;
        ensure!(
            operator.config.base_url.is_loopback(),
            "the samples need a `postroom dev` without --public-url"
        );
        let (data, folder) = (SampleData::create(&operator).await?, dir.path().join("events"));
        for file in &files {
            let refresh = || {
                data.refresh(serde_json::from_str(
                    std::fs::read_to_string(file)?.trim_start_matches('\u{feff}'),
                )?)
            };
            let event = refresh().with_context(|| format!("{} is not a sample event", file.display()))?;
            write_atomically(
                &folder.join(file.file_name().unwrap_or_default()),
                format!("{event:#}\n").as_bytes(),
            )?;
        }
        say(&format!(
            "Wrote {} to {}. Their signatures and their token are good for five minutes.",
            count(files.len(), "event"),
            folder.display()
        ))
    }
}

impl<'a> SampleData<'a> {
    /// Bob joins and Alice posts, so that there is a member for a job and a text for a stream record.
    async fn create(operator: &'a Operator) -> Result<Self> {
        let secret = operator.config.secret.load(&operator.aws).await.map_err(|error| anyhow!(error))?;
        let table = Table::new(&operator.aws, &operator.config.table);
        let (room, client) = (DEFAULT_ROOM.parse::<RoomName>()?, posting_client(&system_tls()?)?);
        let ([alice, bob], room_url) =
            (sample_members(&operator.config.base_url, &secret)?, room.url_under(&operator.config.base_url));
        let id = operator.aws.platform().random.token();
        for (member, payload) in [
            (&bob, PayloadJson::join()),
            (&alice, PayloadJson::text("This text is in the stream and job samples.")),
        ] {
            participant::post(
                &client,
                &room_url,
                member.sign(&room_url, &id, &payload, operator.aws.platform().now()),
            )
            .await?;
        }
        let post = table
            .post(&room, &PostId::derive(&room, &alice.url, &id))
            .await?
            .context("Alice's post is gone")?;
        let bob = table.member(&room, &bob.url.into()).await?.context("Bob is no member")?;
        let new = NewToken {
            scope: Scope::Admin,
            room: None,
            name: Some("postroom samples".parse()?),
            valid_for: Some(MAX_CLOCK_SKEW),
        };
        let token = operator.ops.create_token(new).await?.token;
        Ok(Self { operator, table, token, alice, room_url, post, bob: Recipient::from(&bob) })
    }

    fn refresh(&self, mut event: Value) -> Result<Value> {
        ensure!(
            event.get("requestContext").is_some() || event.get("Records").is_some(),
            "it is no HTTP, stream or queue event"
        );
        if event["headers"].get(SIGNATURE_HEADER).is_some() {
            self.sign_afresh(&mut event)?;
        }
        if event["headers"].get("authorization").is_some() {
            event["headers"]["authorization"] = format!("Bearer {}", self.token).into();
        }
        for record in event.get_mut("Records").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(change) = record.get_mut("dynamodb").and_then(Value::as_object_mut) {
                let image = serde_json::to_value(self.table.stream_image_of(&self.post)?)?;
                change.insert("Keys".to_owned(), json!({"pk": image["pk"], "sk": image["sk"]}));
                change.insert("NewImage".to_owned(), image);
            } else if let Some(body) = record.get_mut("body") {
                let origin = self.operator.aws.platform().random.token();
                *body = Message::from(Job::new(&origin, &self.post.reference(), 1, vec![self.bob.clone()]))
                    .encode()
                    .into();
            }
        }
        Ok(event)
    }

    /// Keeps the payload. A signature of all zeros is meant to be bad, and stays so.
    fn sign_afresh(&self, event: &mut Value) -> Result<()> {
        let (body, is_base64) =
            (event["body"].as_str().context("it has no body")?, event["isBase64Encoded"] == true);
        let envelope: Value =
            serde_json::from_slice(&if is_base64 { STANDARD.decode(body)? } else { body.into() })?;
        let id = self.operator.aws.platform().random.token();
        let signed = self.alice.sign(
            &self.room_url,
            &id,
            &envelope["payload"].clone().into(),
            self.operator.aws.platform().now(),
        );

        event["body"] =
            if is_base64 { STANDARD.encode(&signed.body) } else { String::from_utf8(signed.body.clone())? }
                .into();
        let headers = &mut event["headers"];
        headers["content-length"] = signed.body.len().to_string().into();
        let old =
            headers[SIGNATURE_HEADER].as_str().and_then(|signature| signature.parse::<Signature>().ok());
        if old.is_none_or(|old| *old.bytes() != [0; 64]) {
            headers[SIGNATURE_HEADER] = signed.signature.to_string().into();
        }
        Ok(())
    }
}

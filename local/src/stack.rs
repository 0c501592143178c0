//! Starts the engines, and builds functions that are configured for them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use postroom_core::delivery::job::Lane;
use postroom_core::ids::{RoomName, digest};
use postroom_core::room::{Room, RoomKey};
use postroom_core::secret::StackSecret;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_deliver::Deliver;
use postroom_fanout::Fanout;
use postroom_ingest::Ingest;
use postroom_outbound::{GuardedClient, Peers, Resolver};
use postroom_runtime::platform::Platform;
use postroom_runtime::settings::Settings;
use postroom_runtime::tls::Tls;
use postroom_store::{Aws, AwsHttp, JobQueues, QueueName, Table};

use crate::data_dir::{DataDir, Lock};
use crate::engines::{DynamoDb, DynamoDbEngine, QueueMode, SqsEngine, create_queues, create_table};
use crate::template::Template;

pub const REGION: &str = "us-east-1";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Function {
    Ingest,
    Fanout,
    Deliver,
}

impl Function {
    pub const ALL: [Self; 3] = [Self::Ingest, Self::Fanout, Self::Deliver];

    /// Its name in the template.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Ingest => "Ingest",
            Self::Fanout => "Fanout",
            Self::Deliver => "Deliver",
        }
    }
}

pub struct Options {
    pub dir: DataDir,
    pub base_url: ParticipantUrl,
    pub dynamodb: DynamoDb,
    pub queues: QueueMode,
    /// Further `POSTROOM_*` settings. Those that say where things are cannot be overridden.
    pub settings: BTreeMap<String, String>,
}

impl Options {
    /// A stack that keeps nothing but its secret in `dir`.
    pub fn in_memory(dir: &Path, base_url: ParticipantUrl) -> Result<Self> {
        Ok(Self {
            dir: DataDir::new(dir)?,
            base_url,
            dynamodb: DynamoDb::InMemory,
            queues: QueueMode::InMemory,
            settings: BTreeMap::new(),
        })
    }
}

/// What functions are connected with. The tests and the benchmark put their own in between.
#[derive(Clone)]
pub struct Wiring {
    pub platform: Platform,
    pub aws_http: Arc<dyn Fn(Function) -> SharedHttpClient + Send + Sync>,
    /// Called once for each instance, so that each has its own connections.
    pub peers: Arc<dyn Fn(UrlPolicy) -> Result<Arc<dyn Peers>> + Send + Sync>,
}

impl Wiring {
    pub fn new(platform: &Platform, tls: Tls, resolver: Arc<dyn Resolver>) -> Result<Self> {
        let (aws_http, clock) = (AwsHttp::share(AwsHttp::new(&tls)?), platform.clock.clone());
        Ok(Self {
            platform: platform.clone(),
            aws_http: Arc::new(move |_| aws_http.clone()),
            peers: Arc::new(move |url_policy| {
                Ok(Arc::new(GuardedClient::new(&tls, resolver.clone(), url_policy, clock.clone())?))
            }),
        })
    }
}

/// The engines stop when this is dropped.
pub struct Stack {
    pub template: Template,
    pub dir: DataDir,
    pub base_url: ParticipantUrl,
    /// The functions' environment.
    pub settings: Settings,
    /// Direct access, for Lambda's part and the operator's.
    pub aws: Aws,
    pub table: Table,
    pub queues: JobQueues,
    pub secret: StackSecret,
    pub(crate) stream_arn: String,
    pub(crate) dynamodb: DynamoDbEngine,
    _sqs: SqsEngine,
    _lock: Lock,
}

impl Stack {
    pub async fn start(options: Options, platform: &Platform) -> Result<Self> {
        let Options { dir, base_url, mut settings, .. } = options;
        let dir = if let DynamoDb::At(endpoint) = &options.dynamodb { dir.for_engine(endpoint) } else { dir };
        let (template, lock) = (Template::load()?, dir.lock()?);
        // Until it is written again, it names the ports of an earlier run.
        let _ = std::fs::remove_file(dir.environment());
        let secret = dir.ensure_secret()?;
        let (dynamodb, sqs) =
            (DynamoDbEngine::start(options.dynamodb, &dir)?, SqsEngine::start(options.queues, &dir)?);

        // A table belongs with the secret that its keys come from, also on an engine that others share.
        settings
            .entry("POSTROOM_TABLE".to_owned())
            .or_insert_with(|| format!("postroom-{:.8}", digest([secret.trim()])));
        let places = [
            ("AWS_ACCESS_KEY_ID", "local".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "local".to_owned()),
            ("AWS_REGION", REGION.to_owned()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
            ("AWS_ENDPOINT_URL_DYNAMODB", dynamodb.endpoint.clone()),
            ("AWS_ENDPOINT_URL_SQS", sqs.endpoint.clone()),
            ("POSTROOM_BASE_URL", base_url.to_string()),
            ("POSTROOM_ALLOW_LOOPBACK", base_url.is_loopback().to_string()),
            ("POSTROOM_SECRET_FILE", dir.secret().display().to_string()),
        ];
        let queues = QueueName::ALL.map(|queue| (queue.setting(), sqs.queue_url(queue.resource())));
        settings.extend(places.into_iter().chain(queues).map(|(name, value)| (name.to_owned(), value)));
        let settings = Settings::from_iter(settings);

        let tls =
            if dynamodb.endpoint.starts_with("https:") { Tls::system() } else { Tls::trusting(Vec::new()) };
        let aws = Aws::from_settings(
            &settings,
            platform,
            AwsHttp::share(AwsHttp::new(&tls.map_err(|error| anyhow!(error))?)?),
        )?;
        let stream_arn = create_table(
            &aws,
            &template,
            &settings.required::<String>("POSTROOM_TABLE")?,
            &dynamodb.endpoint,
        )
        .await?;
        create_queues(&aws, &template, &sqs).await?;
        Ok(Self {
            table: Table::from_settings(&aws, &settings)?,
            queues: JobQueues::from_settings(&aws, &settings)?,
            secret: StackSecret::new(&secret)?,
            template,
            dir,
            base_url,
            settings,
            aws,
            stream_arn,
            dynamodb,
            _sqs: sqs,
            _lock: lock,
        })
    }

    /// Creates the room unless it exists, and returns its URL.
    pub async fn ensure_room(&self, name: &RoomName) -> Result<ParticipantUrl> {
        let platform = self.aws.platform();
        let key = RoomKey::new(&self.secret, name, platform.now(), platform.random.u32())?;
        self.table.create_room(&Room::new(name.clone(), key, platform.now())).await?;
        Ok(name.url_under(&self.base_url))
    }

    /// Waits until the queue of first attempts is empty.
    pub async fn await_first_attempts(&self) -> Result<()> {
        while self.queues.lane(Lane::First).depth().await?.total() > 0 {
            self.aws.platform().clock.sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }

    pub fn ingest(&self, wiring: &Wiring) -> Result<Ingest> {
        Ok(Ingest::new(
            &self.settings,
            &self.aws_of(Function::Ingest, wiring)?,
            (wiring.peers)(self.settings.url_policy()?)?,
        )?)
    }

    pub fn fanout(&self, wiring: &Wiring) -> Result<Fanout> {
        Ok(Fanout::new(&self.settings, &self.aws_of(Function::Fanout, wiring)?)?)
    }

    pub async fn deliver(&self, wiring: &Wiring) -> Result<Deliver> {
        let (aws, peers) =
            (self.aws_of(Function::Deliver, wiring)?, (wiring.peers)(self.settings.url_policy()?)?);
        Deliver::new(&self.settings, &aws, peers).await.map_err(|error| anyhow!(error))
    }

    fn aws_of(&self, function: Function, wiring: &Wiring) -> Result<Aws> {
        Ok(Aws::from_settings(&self.settings, &wiring.platform, (wiring.aws_http)(function))?)
    }
}

//! Starts the engines, and builds functions that are configured for them.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use postroom_api::Api;
use postroom_core::format::FORMAT_VERSION;
use postroom_core::ids::RoomName;
use postroom_core::room::Access;
use postroom_core::room::settings::RoomSettings;
use postroom_core::secret::StackSecret;
use postroom_core::url::ParticipantUrl;
use postroom_deliver::Deliver;
use postroom_fanout::Fanout;
use postroom_ingest::Ingest;
use postroom_ops::Ops;
use postroom_runtime::platform::Platform;
use postroom_runtime::settings::Settings;
use postroom_store::{Aws, AwsConfig, Queue, QueueName, Table, http_connector};

use crate::data_dir::{DataDir, Lock};
use crate::engines::{DynamoDb, DynamoDbEngine, QueueMode, REGION, SqsEngine, create_queues, create_table};
use crate::function::Function;
use crate::table_name;
use crate::template::Template;
use crate::wiring::Wiring;

/// The setting through which a running stack tells the CLI what its functions read.
pub const FORMAT_SETTING: &str = "POSTROOM_FORMAT_VERSION";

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

/// The engines stop when this is dropped.
pub struct Stack {
    pub template: Template,
    pub dir: DataDir,
    pub base_url: ParticipantUrl,
    /// The functions' environment.
    pub settings: Settings,
    /// Direct access, for Lambda's part and the operator's.
    pub aws: Aws,
    pub ops: Ops,
    pub table: Table,
    pub jobs: Queue,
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

        if settings.get("POSTROOM_TABLE").is_none_or(|name| name.trim().is_empty()) {
            settings.insert("POSTROOM_TABLE".to_owned(), table_name::of_folder(&dir, &secret, &dynamodb)?);
        }
        let places = [
            ("AWS_ACCESS_KEY_ID", "local".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "local".to_owned()),
            ("AWS_REGION", REGION.to_owned()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
            ("AWS_ENDPOINT_URL_DYNAMODB", dynamodb.endpoint.clone()),
            ("AWS_ENDPOINT_URL_SQS", sqs.endpoint.clone()),
            ("POSTROOM_BASE_URL", base_url.to_string()),
            ("POSTROOM_ALLOW_LOOPBACK", base_url.is_loopback().to_string()),
            (FORMAT_SETTING, FORMAT_VERSION.to_string()),
            ("POSTROOM_SECRET_FILE", dir.secret().display().to_string()),
        ];
        let queues = QueueName::ALL.map(|queue| (queue.setting(), sqs.queue_url(queue.resource())));
        settings.extend(places.into_iter().chain(queues).map(|(name, value)| (name.to_owned(), value)));
        let settings = Settings::from_iter(settings);

        let config = postroom_ops::Config::from_settings(&settings)?;
        let aws = Aws::connect(&AwsConfig::from_settings(&settings)?, platform, http_connector()).await;
        let stream_arn = create_table(&aws, &template, &config.table, &dynamodb.endpoint).await?;
        create_queues(&aws, &template, &sqs).await?;
        Ok(Self {
            ops: Ops::new(&config, &aws),
            table: Table::new(&aws, &config.table),
            jobs: Queue::new(&aws, &config.job_queue),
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

    /// Creates an open room unless there is one of that name, and returns its URL.
    pub async fn ensure_room(&self, name: &RoomName) -> Result<ParticipantUrl> {
        let open = RoomSettings { access: Some(Access::Open), ..RoomSettings::default() };
        match self.ops.create_room(name, &open).await {
            Ok(_) | Err(postroom_ops::Error::RoomExists(_)) => Ok(name.url_under(&self.base_url)),
            Err(error) => Err(error.into()),
        }
    }

    /// Waits until the job queue holds nothing that is due.
    pub async fn await_due_jobs(&self) -> Result<()> {
        while self.jobs.depth().await.map(|depth| depth.waiting + depth.in_flight)? > 0 {
            self.aws.platform().clock.sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }

    // These start a function as its `main` does.

    pub async fn ingest(&self, wiring: &Wiring) -> Result<Ingest> {
        let config = postroom_ingest::Config::from_settings(&self.settings)?;
        let (aws, client) =
            (connect(&config.aws, Function::Ingest, wiring).await, (wiring.outbound)(config.url_policy)?);
        Ok(Ingest::new(config, &aws, client))
    }

    pub async fn api(&self, wiring: &Wiring) -> Result<Api> {
        let config = postroom_api::Config::from_settings(&self.settings)?;
        let (aws, client) =
            (connect(&config.aws, Function::Api, wiring).await, (wiring.outbound)(config.ops.url_policy)?);
        Ok(Api::new(&config, &aws, client))
    }

    pub async fn fanout(&self, wiring: &Wiring) -> Result<Fanout> {
        let config = postroom_fanout::Config::from_settings(&self.settings)?;
        Ok(Fanout::new(&config, &connect(&config.aws, Function::Fanout, wiring).await))
    }

    pub async fn deliver(&self, wiring: &Wiring) -> Result<Deliver> {
        let config = postroom_deliver::Config::from_settings(&self.settings)?;
        let (aws, client) =
            (connect(&config.aws, Function::Deliver, wiring).await, (wiring.outbound)(config.url_policy)?);
        Deliver::new(config, &aws, client).await.map_err(|error| anyhow!(error))
    }
}

async fn connect(config: &AwsConfig, function: Function, wiring: &Wiring) -> Aws {
    Aws::connect(config, &wiring.platform, (wiring.aws_http)(function)).await
}

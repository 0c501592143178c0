use std::process::ExitCode;
use std::sync::Arc;

use lambda_http::aws_lambda_events::apigw::ApiGatewayV2httpRequest;
use lambda_runtime::{LambdaEvent, service_fn};
use postroom_ingest::{Config, Ingest};
use postroom_outbound::GuardedClient;
use postroom_runtime::formats::{self, Reply};
use postroom_runtime::lambda::Process;
use postroom_store::{Aws, http_connector};

fn main() -> ExitCode {
    postroom_runtime::lambda::main(async |Process { settings, platform }| {
        let config = Config::from_settings(settings)?;
        let aws = Aws::connect(&config.aws, platform, http_connector()).await;
        let client = Arc::new(GuardedClient::system(config.url_policy, platform.clock.clone())?);
        let ingest = Ingest::new(config, &aws, client);
        ingest.warm_up().await;
        let handle = async |event: LambdaEvent<ApiGatewayV2httpRequest>| {
            if event.payload.route_key.as_deref() == Some(formats::ROUTE_KEY) {
                return Ok(Reply::formats());
            }
            ingest.invoke(event).await.map(Reply::Handled)
        };
        lambda_runtime::run(service_fn(handle)).await
    })
}

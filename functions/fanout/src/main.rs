use std::convert::Infallible;
use std::process::ExitCode;

use aws_lambda_events::dynamodb::Event;
use lambda_runtime::{LambdaEvent, service_fn};
use postroom_fanout::{Config, Fanout};
use postroom_runtime::formats::Reply;
use postroom_runtime::lambda::Process;
use postroom_store::{Aws, http_connector};

fn main() -> ExitCode {
    postroom_runtime::lambda::main(async |Process { settings, platform }| {
        let config = Config::from_settings(settings)?;
        let aws = Aws::connect(&config.aws, platform, http_connector()).await;
        let fanout = Fanout::new(&config, &aws);
        fanout.warm_up().await;
        let handle = async |event: LambdaEvent<Event>| {
            if event.payload.records.is_empty() {
                return Ok::<_, Infallible>(Reply::formats());
            }
            Ok(Reply::Handled(fanout.invoke(event).await))
        };
        lambda_runtime::run(service_fn(handle)).await
    })
}

//! The part that Lambda and API Gateway play: making events, invoking, and acting on the result.

mod gateway;
mod invoker;
mod pollers;
mod process;
mod queue_trigger;
mod stream_reader;
mod stream_trigger;

pub use self::gateway::{Gateway, http_event};
pub use self::invoker::Invoker;
pub use self::pollers::{Invoked, Pollers, STREAM_POLL, Setup};
pub use self::process::FunctionProcess;
pub use self::queue_trigger::QueueTrigger;
pub use self::stream_reader::StreamReader;
pub use self::stream_trigger::StreamTrigger;

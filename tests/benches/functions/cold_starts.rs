//! From the start of a function's process to its first answer, or to the end of its init.

use std::time::Duration;

use anyhow::{Result, ensure};
use http::Request;
use postroom_stack::lambda::{FunctionProcess, http_event};

use crate::binaries::{binary, start_stack};

/// It is measured if it has been built.
const YARDSTICK: &str = "minimal-function";

const COLD_STARTS: usize = 101;

/// The functions take turns, so that whatever else the machine does affects them alike.
pub async fn measure() -> Result<()> {
    let ((stack, _, _dir), get) =
        (start_stack().await?, http_event(&Request::get("/feedback").body(Default::default())?));
    let mut names = vec!["ingest", "fanout", "deliver", "api"];
    names.extend(Some(YARDSTICK).filter(|name| binary(name).exists()));
    let (mut times, serves) =
        (vec![Vec::<Duration>::new(); names.len()], |name| ["ingest", YARDSTICK].contains(&name));
    for _ in 0..COLD_STARTS {
        for (index, name) in names.iter().copied().enumerate() {
            let mut instance = FunctionProcess::start(&binary(name), &stack.settings).await?;
            let serves = serves(name);
            ensure!(
                !serves || instance.invoke(get.clone()).await?["statusCode"] == 200,
                "{name} did not answer 200"
            );
            times[index].push(if serves { instance.started.elapsed() } else { instance.init });
        }
    }
    for (name, mut times) in names.into_iter().zip(times) {
        let until = if serves(name) { "first answer" } else { "end of init" };
        times.sort();
        println!("{name}: {:.1?} from start to {until} (median of {COLD_STARTS})", times[COLD_STARTS / 2]);
    }
    Ok(())
}

//! A chat participant's key and port. The port is kept because its URL is its identity.

use anyhow::{Context, Result, anyhow};
use postroom_core::ids::digest;
use postroom_core::posta::keys::Encoded;
use postroom_stack::data_dir::{DataDir, read_versioned, write_versioned};
use postroom_stack::http_server::Listener;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Identity {
    name: String,
    pub seed: Encoded<32>,
    port: u16,
}

impl Identity {
    /// Loads or makes the identity of `name`, and listens on its port.
    pub fn open(dir: &DataDir, name: &str, port: Option<u16>) -> Result<(Self, Listener)> {
        // Any name makes a safe file name this way.
        let path = dir.path().join("chat").join(format!("{}.json", digest([name])));
        let mut identity = match read_versioned(&path, VERSION)
            .with_context(|| format!("cannot read {}", path.display()))?
        {
            Some(identity) => identity,
            None => Self { name: name.to_owned(), seed: Encoded::generate()?, port: 0 },
        };
        let listener = Listener::bind(port.unwrap_or(identity.port)).map_err(|error| anyhow!("{error:#}\nIs {name} chatting already? If not, --port gives another port, and so another URL."))?;
        identity.port = listener.port;
        write_versioned(&path, VERSION, &identity)?;
        Ok((identity, listener))
    }
}

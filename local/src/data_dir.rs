//! The local data folder. Its layout is a stored format; `docs/storage.md` describes it.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use postroom_core::ids::digest;
use postroom_core::posta::keys::Encoded;
use postroom_core::secret::StackSecret;
use postroom_runtime::settings::Settings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::function::Function;

pub const REMEDY: &str = "restore it, or start afresh with another --data-dir";

#[derive(Debug, Clone)]
pub struct DataDir {
    root: PathBuf,
    /// Holds what belongs with one table: the position in its stream, and the jobs for its posts.
    pending: PathBuf,
}

/// Held by the one stack that runs on a folder. The system releases it however the process ends.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl DataDir {
    pub fn new(path: &Path) -> Result<Self> {
        let root = std::path::absolute(path)
            .with_context(|| format!("{} cannot be a data folder", path.display()))?;
        Ok(Self { pending: root.clone(), root })
    }

    /// For a table in another engine, whose pending work must not mix with the embedded table's.
    pub fn for_engine(self, endpoint: &str) -> Self {
        Self { pending: self.root.join("engines").join(digest([endpoint])), ..self }
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    pub fn database(&self) -> PathBuf {
        self.root.join("table.sqlite")
    }

    pub fn secret(&self) -> PathBuf {
        self.root.join("secret")
    }

    pub fn environment(&self) -> PathBuf {
        self.root.join("env")
    }

    /// The token in the `curl` line that `postroom dev` prints.
    pub fn token(&self) -> PathBuf {
        self.root.join("token")
    }

    pub fn stream_position(&self, reader: Function) -> PathBuf {
        self.pending.join(if reader == Function::Api { "work.json" } else { "stream.json" })
    }

    pub fn queues(&self) -> PathBuf {
        self.pending.join("queues")
    }

    pub fn failed_batches(&self) -> PathBuf {
        self.root.join("failed-batches")
    }

    pub fn lock(&self) -> Result<Lock> {
        let cannot = || format!("cannot use {} as the data folder", self.root.display());
        fs::create_dir_all(&self.root).with_context(cannot)?;
        if self.environment().exists() && !self.secret().exists() && !self.database().exists() {
            bail!("{}: it has an `env` that is not postroom's", cannot());
        }
        let file =
            OpenOptions::new().append(true).create(true).open(self.root.join("lock")).with_context(cannot)?;
        // An operator's command holds the lock for an instant, to see whether a stack is running.
        for _ in 0..5 {
            match file.try_lock() {
                Ok(()) => return Ok(Lock { _file: file }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot),
            }
        }
        bail!("`postroom dev` is already running on {}", self.root.display())
    }

    /// The folder's secret, made on first use.
    pub fn ensure_secret(&self) -> Result<String> {
        if let Some(secret) = read_if_present(&self.secret())? {
            StackSecret::new(&secret)
                .with_context(|| format!("{} is damaged; {REMEDY}", self.secret().display()))?;
            return Ok(secret);
        }
        if self.database().exists() {
            bail!(
                "{} is missing, and the rooms in this folder cannot sign without it; {REMEDY}",
                self.secret().display()
            );
        }
        let secret = Encoded::<48>::generate()?.to_string();
        write_atomically(&self.secret(), secret.as_bytes())?;
        Ok(secret)
    }

    /// In the form that both a shell and `cargo lambda watch --env-file` read.
    pub fn write_environment(&self, settings: &Settings) -> Result<()> {
        let line = |(name, value): (&str, &str)| {
            let plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "/:.,_-".contains(c));
            if plain {
                format!("{name}={value}\n")
            } else {
                format!("{name}='{}'\n", value.replace('\'', r"'\''"))
            }
        };
        write_atomically(&self.environment(), settings.iter().map(line).collect::<String>().as_bytes())
    }

    /// The environment of the stack that is running on this folder now.
    pub fn running_environment(&self) -> Result<Settings> {
        let is_running = File::open(self.root.join("lock"))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)));
        self.last_environment()?.filter(|_| is_running).with_context(|| {
            format!(
                "no local stack is running on {0}\n\
                 Start one with `postroom dev --data-dir {0}`, or name a deployed stack with --stack.",
                self.root.display()
            )
        })
    }

    /// The environment of the stack that last started on this folder.
    pub fn last_environment(&self) -> Result<Option<Settings>> {
        let Some(text) = read_if_present(&self.environment())? else { return Ok(None) };
        let unquote = |value: &str| match value.strip_prefix('\'').and_then(|value| value.strip_suffix('\''))
        {
            Some(quoted) => quoted.replace(r"'\''", "'"),
            None => value.to_owned(),
        };
        let variables = text.lines().filter_map(|line| line.split_once('='));
        Ok(Some(variables.map(|(name, value)| (name, unquote(value))).collect()))
    }
}

pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// A JSON file. Each kind of file has format versions of its own.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    #[serde(flatten)]
    value: T,
}

/// Reads a JSON file in any version up to `newest`.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<Option<T>> {
    let Some(text) = read_if_present(path)? else { return Ok(None) };
    let Versioned { v, value } =
        serde_json::from_str::<Versioned<serde_json::Value>>(&text).context("it is damaged")?;
    ensure!(v <= newest, "it has format version {v}, which only a newer postroom can read");
    T::deserialize(value).map(Some).context("it is damaged")
}

pub fn write_versioned(path: &Path, version: u32, value: &impl Serialize) -> Result<()> {
    write_atomically(path, &serde_json::to_vec(&Versioned { v: version, value })?)
}

/// The `.json` files of a folder that need not exist, in order of name.
pub fn json_files(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    Ok(files)
}

/// Writes a file that only its owner can read. A process killed meanwhile leaves the old one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let partial = path.with_extension("partial");
        OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&partial)?
            .write_all(bytes)?;
        fs::rename(partial, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

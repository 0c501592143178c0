//! Access to one stack, and the look-ups that many operations start with.

use postroom_core::delivery::job::Lane;
use postroom_core::delivery::removal::{Departure, Removal};
use postroom_core::ids::RoomName;
use postroom_core::member::Member;
use postroom_core::room::Room;
use postroom_core::secret::StackSecret;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::platform::Platform;
use postroom_store::{Aws, JobQueues, Queue, SecretSource, Table};

use crate::config::Config;
use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct Ops {
    pub(crate) base_url: ParticipantUrl,
    pub(crate) table: Table,
    pub(crate) queues: JobQueues,
    pub(crate) dead_jobs: Queue,
    pub(crate) dead_records: Queue,
    aws: Aws,
    secret: SecretSource,
}

impl Ops {
    pub fn new(config: &Config, aws: &Aws) -> Self {
        let queues = JobQueues::new(aws, &config.job_queue, &config.retry_queue);
        Self {
            base_url: config.base_url.clone(),
            table: Table::new(aws, &config.table),
            dead_jobs: queues.lane(Lane::Prompt).sibling(&config.dead_job_queue),
            dead_records: queues.lane(Lane::Prompt).sibling(&config.dead_record_queue),
            queues,
            aws: aws.clone(),
            secret: config.secret.clone(),
        }
    }

    pub async fn room(&self, name: &RoomName) -> Result<Room> {
        self.table.room(name).await?.ok_or_else(|| Error::NoSuchRoom(name.clone()))
    }

    pub async fn member(&self, room: &Room, url: &ParticipantUrl) -> Result<Member> {
        let member = self.table.member(&room.name, url).await?;
        member.ok_or_else(|| Error::NotAMember { room: room.name.clone(), url: url.clone() })
    }

    pub(crate) async fn change_room(
        &self,
        name: &RoomName,
        change: impl Fn(&mut Room) -> Result<()>,
    ) -> Result<Room> {
        self.table.change_room(name, change).await?.ok_or_else(|| Error::NoSuchRoom(name.clone()))
    }

    /// Oldest first. The first release kept no history, but only the latest removal.
    pub(crate) async fn departures(&self, room: &RoomName, url: &ParticipantUrl) -> Result<Vec<Departure>> {
        let mut departures = self.table.departures(room, url).await?;
        departures.extend(self.table.removal(room, url).await?.as_ref().map(Removal::departure));
        departures.sort_by_key(|departure| departure.ended_at);
        departures.dedup();
        Ok(departures)
    }

    pub(crate) async fn secret(&self) -> Result<StackSecret> {
        self.secret.load(&self.aws).await.map_err(Error::Secret)
    }

    pub(crate) fn platform(&self) -> &Platform {
        self.aws.platform()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.platform().now()
    }
}

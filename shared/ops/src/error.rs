//! Why an operation did not happen. No message names a command or a route: the caller knows those.

use postroom_core::ban::BanTarget;
use postroom_core::ids::{KeyId, PostId, RoomName};
use postroom_core::limits::MAX_ACTOR_KEYS;
use postroom_core::posta::keys::CryptoError;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_runtime::BoxError;
use postroom_store::StoreError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no room named {0}")]
    NoSuchRoom(RoomName),
    #[error("a room named {0} exists already")]
    RoomExists(RoomName),
    #[error("a room cannot be named {0}, because API Gateway answers /{0} itself")]
    ReservedName(RoomName),
    #[error("there is nothing to change")]
    NothingToChange,
    #[error(
        "a post cannot be held for longer than the room keeps it; shorten the hold, or keep posts for longer"
    )]
    HoldAboveKeep,
    #[error("{url} is not a member of {room}")]
    NotAMember { room: RoomName, url: ParticipantUrl },
    #[error("{url} is a member again, but not all that it missed was queued")]
    CatchUpCutShort { room: RoomName, url: ParticipantUrl, since: Timestamp, source: Box<Error> },
    #[error("there is no ban of {target}")]
    NoSuchBan { room: RoomName, target: BanTarget },
    #[error("{room} has no post {post}")]
    NoSuchPost { room: RoomName, post: PostId },
    #[error("the post is not a text, and only texts are sent on")]
    NotAText,
    #[error("the post is over 30 days old, so who got it is no longer on record")]
    HistoryExpired,
    #[error("{room} has no key {key}")]
    NoSuchKey { room: RoomName, key: KeyId },
    #[error("the key {0} signs the room's posts; rotate, and retire it once the new key has taken over")]
    KeyInUse(KeyId),
    #[error("the room has {MAX_ACTOR_KEYS} keys; retire some first")]
    TooManyKeys,
    #[error("the stack's secret cannot be had")]
    Secret(#[source] BoxError),
    #[error("the failed stream batches cannot be reached")]
    FailedBatches(#[source] BoxError),
    #[error(transparent)]
    Crypto(#[from] CryptoError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

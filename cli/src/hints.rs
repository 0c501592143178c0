//! What to type next.

use postroom_core::ids::RoomName;
use postroom_core::task::Task;
use postroom_core::time::DAY;
use postroom_core::webhook::endpoint::RequestChangeError;
use postroom_ops::Error;
use postroom_store::StoreError;

pub const DEPLOY_FIRST: &str = "the stack is too old for what this postroom writes; deploy this release first, with `sam deploy`, or start `postroom dev` again";

pub const RUN_IT_AGAIN: &str = "it is not finished; the same command again does the rest";

pub fn for_error(error: &Error) -> Option<String> {
    Some(match error {
        Error::MemberDisabled => "`postroom members enable` does that".to_owned(),
        Error::NoSuchType(_) | Error::NoExample(_) => "`postroom types list` shows the catalogue".to_owned(),
        Error::NoSuchRoom(_) | Error::UnknownRoom(_) => "`postroom rooms list` shows the rooms".to_owned(),
        Error::RoomExists(_) => "change it with `rooms update`".to_owned(),
        Error::NameTaken(_) => "give this one another name with --as".to_owned(),
        Error::NoSuchMember(room, _) => format!("`postroom members list {room}` shows them"),
        Error::AlreadyMember(_) => "change it with `members update`".to_owned(),
        Error::Request(RequestChangeError::HeadersLeftOver(_)) => {
            "--keep-headers sends them there too".to_owned()
        }
        Error::GetsNotices { senders, .. } => format!(
            "there are {}, and `postroom rooms update {} --notices off` does it for the first",
            senders.len(),
            senders.first()?
        ),
        Error::RemovingStrangers(room) => {
            format!("`postroom rooms update {room} --access private` finishes it")
        }
        Error::NoSuchLink(_) | Error::NoSuchToken(_) => "`postroom tokens list` shows the tokens".to_owned(),
        Error::RoomBeingDeleted(room) => format!("`postroom rooms delete {room}` finishes that"),
        Error::NothingToChange => "`postroom rooms update --help` lists the settings".to_owned(),
        Error::NoSuchBan { room, .. } => {
            format!("`postroom bans {room}` shows the bans, and a host's is lifted with --host")
        }
        Error::NoSuchPost { room, .. } | Error::NoSuchPrefix(room) => {
            format!("`postroom posts list {room}` shows its posts")
        }
        Error::NoSuchKey { room, .. } => format!("`postroom keys list {room}` shows its keys"),
        Error::CatchUpCutShort { room, member, since, .. } => {
            format!("`postroom members resend {room} {member} --since {since}` sends it all")
        }
        Error::Store(StoreError::TooNew(_)) => "install the postroom of the stack's release".to_owned(),
        _ => return None,
    })
}

/// Says what is unfinished, and gives the command that takes it up where it stopped.
pub fn for_unfinished(room: &RoomName, task: &Task) -> String {
    match task {
        Task::Keep { keep_seconds } => {
            let keep = match keep_seconds {
                None => "forever".to_owned(),
                Some(seconds) if seconds % DAY.as_secs() == 0 => format!("{}d", seconds / DAY.as_secs()),
                Some(seconds) => format!("{seconds}s"),
            };
            format!(
                "the change of --keep has not reached every stored post; finish it with `postroom rooms update {room} --keep {keep}`"
            )
        }
        Task::Index => {
            "what an earlier release stored is not yet in all lists; finish that with `postroom migrate`"
                .to_owned()
        }
        Task::Delete => format!(
            "the room is gone, but not all that it stored; finish that with `postroom rooms delete {room}`"
        ),
        Task::RemoveStrangers => format!(
            "the room is private, but not all who had joined by themselves have been removed; finish that with `postroom rooms update {room} --access private`"
        ),
        Task::Resume => format!(
            "not every member has been told to catch up; finish that with `postroom rooms resume {room}`"
        ),
        Task::Sweep { host } => {
            format!(
                "{host} is banned, but not all of its members have been removed; finish that with `postroom ban {room} --host {host}`"
            )
        }
    }
}

//! The command line as people type it, made into one that the parser takes.

use std::ffi::OsString;

use clap::Args;

use crate::args::Common;

/// Their values are the user's own text, spaces and all.
const VERBATIM_FLAGS: [&str; 2] = ["--text", "--search"];

pub fn of_process() -> Vec<OsString> {
    command_first(trimmed(std::env::args_os().collect()))
}

pub fn asks_for_json(words: &[OsString]) -> bool {
    words.iter().take_while(|word| *word != "--").any(|word| word == "--json")
}

/// For `members ROOM` and `posts ROOM`, which leave `list` out, and `bans list ROOM`, which has it too many.
pub fn other_reading(words: &[OsString]) -> Option<Vec<OsString>> {
    let mut other = words.to_vec();
    match words.get(1)?.to_str()? {
        "members" | "posts" => other.insert(2, "list".into()),
        "bans" => drop(other.remove(words.iter().position(|word| word == "list")?)),
        _ => return None,
    }
    Some(other)
}

fn trimmed(mut words: Vec<OsString>) -> Vec<OsString> {
    for index in 1..words.len() {
        let Some(word) = words[index].to_str() else { continue };
        let is_verbatim = |flag: &&str| words[index - 1] == *flag || word.split('=').next() == Some(*flag);
        if !VERBATIM_FLAGS.iter().any(is_verbatim) {
            words[index] = match word.trim().split_once('=').filter(|(flag, _)| flag.starts_with("--")) {
                Some((flag, value)) => format!("{flag}={}", value.trim()).into(),
                None => word.trim().into(),
            };
        }
    }
    words
}

/// Moves the command in front of any flags that precede it, so that `postroom --stack x status`
/// works, and with it a shell alias for each stack.
fn command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let common = Common::augment_args(clap::Command::default());
    let takes_value = |flag: &str| {
        common
            .get_arguments()
            .any(|arg| arg.get_long() == flag.strip_prefix("--") && arg.get_action().takes_values())
    };
    let mut command = 1;
    while let Some(flag) =
        words.get(command).and_then(|word| word.to_str()).filter(|word| word.starts_with('-'))
    {
        command += 1 + usize::from(takes_value(flag));
    }
    if let Some(leading) = words.get_mut(1..=command) {
        leading.rotate_right(1);
    }
    words
}

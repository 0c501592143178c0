//! `postroom erase`

use anyhow::{Context, Result};

use crate::args::MemberArg;
use crate::operator::{Operator, interruptible};
use crate::output::{ProgressBars, count};

pub async fn run(member: &MemberArg, operator: &Operator) -> Result<()> {
    let (room, key) = operator.member(member).await?;
    operator.out.require_confirmation(&format!(
        "Delete the posts, the membership and the records of {key} in {} for good?",
        room.name
    ))?;
    // Once its membership has gone, only its id names a webhook member.
    let go_on = format!("it is not finished; `postroom erase {} {key}` does the rest", room.name);
    let done =
        interruptible(operator.ops.erase(&room, key, &ProgressBars::default())).await.context(go_on)?;
    if !done.was_member && done.posts + done.records == 0 {
        let sentence = format!(
            "Found no membership, post or record of {}. A former webhook member is found only by its id.",
            done.erased
        );
        return operator.out.done(&done, &sentence);
    }
    let membership = if done.was_member { "its membership, " } else { "" };
    let sentence = format!(
        "Erased {}: {membership}{} and its part of {}.",
        done.erased,
        count(done.posts, "post"),
        count(done.records, "record")
    );
    operator.out.done(&done, &sentence)
}

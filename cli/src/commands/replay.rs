//! `postroom replay`

use anyhow::Result;

use crate::args::PostArg;
use crate::operator::Operator;
use crate::output::{ProgressBars, count};

pub async fn run(post: &PostArg, operator: &Operator) -> Result<()> {
    let replayed = operator.ops.replay(&operator.post(post).await?, &ProgressBars::default()).await?;
    let mut sentences = vec![match replayed.queued.len() {
        0 if replayed.unreadable_members > 0 => "Nothing was queued.".to_owned(),
        0 => "Every current member who was owed this post has it.".to_owned(),
        queued => format!(
            "Queued the post for {}. `postroom deliveries` shows how it goes.",
            count(queued, "member")
        ),
    }];
    if replayed.former_members > 0 {
        sentences.push(format!(
            "It also missed {}; see `postroom members removed`.",
            count(replayed.former_members, "former member")
        ));
    }
    if replayed.unreadable_members > 0 {
        sentences.push(format!(
            "It cannot go to {} whose item cannot be read.",
            count(replayed.unreadable_members, "member")
        ));
    }
    operator.out.done(&replayed, &sentences.join(" "))
}

//! `postroom replay`

use std::collections::HashSet;

use anyhow::{Result, ensure};
use postroom_core::delivery::job::{Job, Lane};
use postroom_core::limits::{HISTORY, JOB_MEMBERS};
use postroom_core::member::Member;
use postroom_core::post::PostKind;
use serde_json::json;

use super::posts::PostArg;
use crate::operator::Operator;
use crate::output::count;

pub async fn run(post: &PostArg, operator: &Operator) -> Result<()> {
    let post = post.find(operator).await?;
    ensure!(post.kind == PostKind::Text, "the post is not a text, and only texts are sent on");
    ensure!(
        operator.now() < post.received_at + HISTORY,
        "the post is over 30 days old, so who got it is no longer on record"
    );

    let records = operator.table.records(&post.room, &post.id).await?;
    let delivered: HashSet<_> = records.iter().flat_map(|record| &record.delivered).collect();
    let tried: HashSet<_> = records.iter().flat_map(|record| record.undelivered.keys()).collect();
    // A restored member keeps its date of joining, so it is owed what was posted while it was out.
    let was_owed = |member: &Member| member.joined_at <= post.received_at || tried.contains(&member.url);
    let missed =
        |member: &Member| member.url != post.sender && was_owed(member) && !delivered.contains(&member.url);
    let members = operator.members(&post.room, missed).await?;

    let origin = operator.aws.platform().random.token();
    let jobs = Job::in_chunks(&origin, &post.reference(), &members.iter().collect::<Vec<_>>(), JOB_MEMBERS);
    operator.queues.lane(Lane::Retry).send_jobs(&jobs).await?;
    let mut sentence = match members.len() {
        0 => "Every current member who was owed this post has it.".to_owned(),
        queued => format!(
            "Queued the post for {}. `postroom deliveries` shows how it goes.",
            count(queued, "member")
        ),
    };
    let queued: Vec<_> = members.iter().map(|member| &member.url).collect();
    let covered: HashSet<_> = delivered.iter().chain(&queued).copied().collect();
    let gone = tried.difference(&covered).count();
    if gone > 0 {
        sentence.push_str(&format!(
            " It also missed {}; see `postroom members removed`.",
            count(gone, "former member")
        ));
    }
    operator.out.done(&json!({"queued": queued}), &sentence)
}

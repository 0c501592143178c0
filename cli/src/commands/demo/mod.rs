//! `postroom demo`. Each line is printed after the thing that it tells of has been seen.

mod stack;
mod webhooks;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use postroom_core::member_state::State;

use self::stack::{DemoMember, DemoStack};
use crate::output::say;
use crate::terminal_log;

const TIME_LIMIT: Duration = Duration::from_secs(30);

pub async fn run() -> Result<()> {
    terminal_log::start_quietly(tracing::Level::ERROR)?;
    tokio::time::timeout(TIME_LIMIT, play()).await.context("the next step of the demo did not happen")?
}

async fn play() -> Result<()> {
    let demo = DemoStack::start().await?;
    say(&format!("A room is open at {}, on embedded DynamoDB and SQS.", demo.room_url))?;
    let (alice, mut bob, mut carol) = (demo.member("Alice")?, demo.member("Bob")?, demo.member("Carol")?);

    scene("1. A signed POST makes its sender a member")?;
    for member in [&alice, &bob, &carol] {
        demo.join(member).await?;
        demo.await_count(member.url(), Some(0)).await?;
        tell(&format!("{} joins from {}", member.name(), member.url()))?;
    }

    scene("2. A text goes on to all other members")?;
    post(&demo, &alice, "Good morning, everyone.").await?;
    hears(&mut bob, 204).await?;
    hears(&mut carol, 204).await?;

    scene("3. A transient failure is retried, and does not count")?;
    bob.answer_next(&[503]);
    post(&demo, &alice, "Is anyone's server down?").await?;
    hears(&mut carol, 204).await?;
    hears(&mut bob, 503).await?;
    tell("The room waits a second (five when deployed) and tries again")?;
    hears(&mut bob, 204).await?;
    demo.await_count(bob.url(), Some(0)).await?;
    tell("Bob's failure count is 0")?;

    scene("4. The third permanent failure in a row removes a member")?;
    carol.answer_next(&[404, 404, 404]);
    for (text, count) in
        [("Carol?", Some(1)), ("Carol, are you there?", Some(2)), ("Last call for Carol.", None)]
    {
        post(&demo, &alice, text).await?;
        hears(&mut bob, 204).await?;
        hears(&mut carol, 404).await?;
        demo.await_count(carol.url(), count).await?;
        tell(
            &count.map_or("Carol is removed".to_owned(), |count| format!("Carol's failure count is {count}")),
        )?;
    }

    scene("5. A removed member rejoins with its next post")?;
    post(&demo, &carol, "Sorry, I moved some files.").await?;
    demo.await_count(carol.url(), Some(0)).await?;
    tell("Carol is a member again, and her failure count is 0")?;
    hears(&mut bob, 204).await?;
    post(&demo, &bob, "Welcome back!").await?;
    hears(&mut carol, 204).await?;

    scene("6. A member that is down is held, and catches up when it is back")?;
    bob.set_down(true);
    tell("Bob's server goes down")?;
    let missed = ["Lunch is at noon.", "It has moved to one.", "Bring a coat.", "See you there."];
    for text in missed {
        post(&demo, &alice, text).await?;
        hears(&mut carol, 204).await?;
    }
    demo.await_state(&bob, State::Held, missed.len()).await?;
    tell("Bob is held: four posts wait for him, and the room only probes him now and then")?;
    bob.set_down(false);
    tell("Bob's server is back, and the next probe finds that out")?;
    for _ in missed {
        hears(&mut bob, 204).await?;
    }
    demo.await_state(&bob, State::Active, 0).await?;
    tell("Bob has caught up, and has lost nothing")?;

    scene("7. A program publishes events with a token, and webhook members get them")?;
    play_webhooks(&demo).await?;

    scene("All of that happened. Next: `postroom dev`, and `postroom listen` or `postroom chat` beside it.")
}

async fn play_webhooks(demo: &DemoStack) -> Result<()> {
    let (mut shop, mut old_shop, token) =
        (demo.endpoint(200).await?, demo.endpoint(410).await?, demo.token().await?);
    tell(&format!("The shop's endpoint is added, at {}", shop.url))?;
    tell(&format!("So is an old one, at {}", old_shop.url))?;
    for (invoice, count) in [(1, Some(1)), (2, Some(2)), (3, None)] {
        let event = format!(r#"{{"type":"invoice.paid","data":{{"id":{invoice}}}}}"#);
        demo.publish(&token, &event).await?;
        tell(&format!("The program publishes {event}"))?;
        shop.expect(&event).await?;
        tell("  The shop gets it byte for byte; its signature verifies")?;
        old_shop.expect(&event).await?;
        demo.await_count(old_shop.key.clone(), count).await?;
        let result =
            count.map_or("and is removed".to_owned(), |count| format!("and its failure count is {count}"));
        tell(&format!("  The old endpoint answers 410 Gone, {result}"))?;
    }
    Ok(())
}

fn scene(title: &str) -> Result<()> {
    say("")?;
    say(title)
}

fn tell(line: &str) -> Result<()> {
    say(&format!("   {line}"))
}

async fn post(demo: &DemoStack, author: &DemoMember, text: &str) -> Result<()> {
    demo.say(author, text).await?;
    tell(&format!("{} posts {text:?}", author.name()))
}

async fn hears(member: &mut DemoMember, expected: u16) -> Result<()> {
    let heard = member.next_broadcast().await?;
    ensure!(heard.answered == expected, "{} answered {}, not {expected}", member.name(), heard.answered);
    match heard.answered {
        204 => tell(&format!(
            "  {} gets {:?} from {}; both signatures verify",
            member.name(),
            heard.text,
            heard.author
        )),
        status => tell(&format!("  {} answers {status}", member.name())),
    }
}

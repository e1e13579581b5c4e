//! The patterns of `docs/patterns.md`. Each function returns what it saw.
//!
//! ```sh
//! keelmq dev &
//! keelmq mqsc -f crates/keelmq-client/examples/patterns.mqsc
//! cargo run -p keelmq-client --example patterns
//! ```

use std::time::Duration;

use keelmq_client::{Message, Notice, Options, Reason, Result, Session, Topic, message_type, report};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let session = Options::from_environment()?.connect().await?;
    run_all(&session).await?.iter().for_each(|line| println!("{line}"));
    session.close().await
}

pub(crate) async fn run_all(session: &Session) -> Result<Vec<String>> {
    let (reply, ()) = tokio::try_join!(ask(session), answer(session))?;
    let (copied, ()) = tokio::try_join!(ask(session), answer_with_a_copy(session))?;
    Ok(vec![
        format!("reply: {reply}"),
        format!("reply with a copied descriptor: {copied}"),
        format!("poison: {}", poison(session).await?),
        format!("delay: {}", delay(session).await?),
        format!("reports: {:?}", reports(session).await?),
        format!("publications: {:?}", publish_and_subscribe(session).await?),
        format!("callbacks: {}", callbacks(session).await?),
    ])
}

fn text(message: &Message) -> String {
    String::from_utf8_lossy(&message.body).into()
}

async fn ask(session: &Session) -> Result<String> {
    let reply = session.request("QUESTIONS", "ping", Duration::from_secs(60)).await?;
    Ok(text(&reply.ok_or(Reason::NO_MSG_AVAILABLE)?))
}

async fn answer(session: &Session) -> Result<()> {
    let request = session.open("QUESTIONS").await?.get().await?;
    session.put(request.reply_destination(), request.reply("pong")).await?;
    session.commit().await
}

async fn answer_with_a_copy(session: &Session) -> Result<()> {
    let request = session.open("QUESTIONS").await?.get().await?;
    let reply = Message { body: "pong".into(), ..request.clone() }.with(|reply| {
        reply.message_type = message_type::REPLY;
        reply.correlation_id = std::mem::take(&mut reply.message_id);
        reply.report = 0;
    });
    session.put(request.reply_destination(), reply).await?;
    session.commit().await
}

async fn poison(session: &Session) -> Result<String> {
    session.send("JOBS", "cannot be done").await?;
    let mut jobs = session.open("JOBS").await?;
    let mut attempts = 0;
    while jobs.get_with(Duration::ZERO).await?.is_some() {
        attempts += 1;
        session.backout().await?;
    }
    let failed = session.open("JOBS.FAILED").await?.get().await?;
    session.commit().await?;
    Ok(format!("{:?} was moved after {attempts} attempts", text(&failed)))
}

async fn delay(session: &Session) -> Result<String> {
    session.put("REMINDERS", Message::text("later").with_delay(Duration::from_secs(1))).await?;
    session.put("REMINDERS", "now").await?;
    session.commit().await?;
    let mut reminders = session.open("REMINDERS").await?;
    let (first, second) = (reminders.get().await?, reminders.get().await?);
    session.commit().await?;
    Ok(format!("{}, then {}", text(&first), text(&second)))
}

async fn reports(session: &Session) -> Result<[Option<u32>; 2]> {
    let parcel = Message::text("books").with_report(report::COA | report::COD).with_reports_to("RECEIPTS");
    session.send("PARCELS", parcel).await?;
    session.open("PARCELS").await?.get().await?;
    session.commit().await?;
    let mut receipts = session.open("RECEIPTS").await?;
    let feedback = [receipts.get().await?.feedback(), receipts.get().await?.feedback()];
    session.commit().await?;
    Ok(feedback)
}

async fn publish_and_subscribe(session: &Session) -> Result<[String; 2]> {
    session.send(Topic::new("prices/apples").retain(), "30").await?;
    let mut prices = session.subscribe("prices/#").await?;
    session.send(Topic::new("prices/pears"), "45").await?;
    let publications = [prices.get().await?, prices.get().await?];
    session.commit().await?;
    Ok(publications.map(|price| format!("{} {}", price.topic().unwrap_or_default(), text(&price))))
}

async fn callbacks(session: &Session) -> Result<String> {
    let consumers = session.consumers().on_notice(|notice: Notice, _| eprintln!("{notice}"));
    consumers.add(session.consume("QUESTIONS").await?, |request, consumer| async move {
        consumer.session().put(request.reply_destination(), request.reply("pong")).await?;
        Ok(())
    })?;
    consumers.add(session.subscribe("control/stop").await?, |_, consumer| async move {
        consumer.consumers().stop();
        Ok(())
    })?;
    let ask_and_stop = async {
        let reply = ask(session).await?;
        session.send(Topic::new("control/stop"), "").await?;
        Ok(reply)
    };
    tokio::try_join!(consumers.run(), ask_and_stop).map(|((), reply)| reply)
}

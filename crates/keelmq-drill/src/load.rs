//! The three clients. A producer puts on one queue, a mover moves to a second, and a consumer gets from that.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use keelmq_client::{Input, Message, Reason, Session};
use tokio::time::{Instant, MissedTickBehavior, interval};

use crate::drill::Drill;
use crate::ledger::{UNIT_MESSAGES, body};
use crate::recorder::Client;

const GET_WAIT: Duration = Duration::from_millis(200);
/// How long a queue must stay empty before a missing message is called lost. Deliveries pause after a failover.
const LOSS_WAIT: Duration = Duration::from_secs(5);

/// Runs until the recorder has stopped and both queues are empty.
pub(crate) async fn run(drill: &Drill, sessions: &[Session; 3], queues: &[String; 2], rate: u32) -> Result<()> {
    let [producer, mover, consumer] = sessions;
    let (produced, moved) = (Cell::new(false), Cell::new(false));
    let producing = async {
        produce(drill, producer, &queues[0], rate).await.context("the producer stopped").map(|()| produced.set(true))
    };
    let moving = async {
        let result = take(drill, mover, &queues[0], Some(&queues[1]), &produced).await;
        result.context("the mover stopped").map(|()| moved.set(true))
    };
    let consuming = async { take(drill, consumer, &queues[1], None, &moved).await.context("the consumer stopped") };
    tokio::try_join!(producing, moving, consuming).map(drop)
}

async fn produce(drill: &Drill, session: &Session, queue: &str, rate: u32) -> Result<()> {
    let mut pace = interval(Duration::from_secs(1) / rate);
    // A queue manager that has just failed over is not sent a burst to make up for it.
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    while drill.recorder.lock().stopped_ms.is_none() {
        pace.tick().await;
        let Some(unit) = drill.ledger.lock().issue() else { continue };
        let messages = (0..UNIT_MESSAGES).map(|part| Message::new(body(unit * UNIT_MESSAGES + part)));
        let committed = commit(drill, Client::Producer, session, messages.map(|message| (queue, message)), 0).await?;
        drill.ledger.lock().answer(unit, committed);
    }
    Ok(())
}

/// Gets units from a queue, and either puts them on `onward` or hands them to the ledger.
async fn take(drill: &Drill, session: &Session, queue: &str, onward: Option<&str>, fed: &Cell<bool>) -> Result<()> {
    let mut input = session.consume(queue).await?;
    loop {
        let messages = match get_unit(drill, &mut input, fed).await {
            Ok(messages) if messages.is_empty() => return Ok(input.close().await?),
            Ok(messages) => messages,
            Err(refusal) if refusal.reason() == Reason::BACKED_OUT => {
                drill.recorder.lock().back_out();
                session.backout().await?;
                continue;
            }
            Err(refusal) => return Err(refusal.into()),
        };
        if let Some(onward) = onward {
            let puts = messages.into_iter().map(|message| (onward, Message::new(message.body)));
            commit(drill, Client::Mover, session, puts, 0).await?;
        } else if commit(drill, Client::Consumer, session, [], messages.len() as u64).await? {
            messages.iter().for_each(|message| drill.ledger.lock().receive(&message.body));
        }
    }
}

/// Returns less than a whole unit only if the queue is empty and will be `fed` no more.
async fn get_unit(drill: &Drill, input: &mut Input, fed: &Cell<bool>) -> keelmq_client::Result<Vec<Message>> {
    let mut messages = Vec::new();
    let mut empty_since = None;
    while messages.len() < UNIT_MESSAGES as usize {
        let is_last = fed.get();
        match input.get_with(GET_WAIT).await? {
            Some(message) => messages.push(message),
            None if is_last => {
                let waited = empty_since.get_or_insert_with(Instant::now).elapsed();
                if waited > LOSS_WAIT || !drill.ledger.lock().awaits_messages() {
                    break;
                }
            }
            None => {}
        }
    }
    Ok(messages)
}

/// Puts and commits. Returns false if the unit was backed out.
async fn commit(
    drill: &Drill,
    client: Client,
    session: &Session,
    puts: impl IntoIterator<Item = (&str, Message)>,
    delivered: u64,
) -> Result<bool> {
    let started = drill.now();
    let mut pending = Vec::new();
    for (queue, message) in puts {
        pending.push(session.start_put(queue, message).await);
    }
    match session.commit().await {
        Ok(()) => {
            let now = drill.now();
            drill.recorder.lock().commit(now, client, now - started, delivered);
            Ok(true)
        }
        Err(refusal) if refusal.reason() == Reason::BACKED_OUT => {
            // A put that was refused for a reason of its own, such as a full disk, would be refused again.
            for put in pending {
                if let Some(refusal) = put.await.err().filter(|refusal| refusal.reason() != Reason::BACKED_OUT) {
                    return Err(refusal.into());
                }
            }
            drill.recorder.lock().back_out();
            Ok(false)
        }
        Err(refusal) => Err(refusal.into()),
    }
}

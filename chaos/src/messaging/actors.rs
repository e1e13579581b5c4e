//! The clients of the messaging model.

use std::time::{Duration, Instant};

use fastrand::Rng;
use keelmq_client::{Descriptor, Input, OpenOptions, Reason, Result, message_flags};
use tokio::time::{Sleep, sleep};

use super::Feature::{self, *};
use super::PATIENCE;
use crate::client::Client;
use crate::history::Item;
use crate::workloads::end_unit;

/// A session that is away for this long loses its temporary queues.
const TEMPORARY_GRACE: Duration = Duration::from_secs(15);
const SIZE: usize = 200;

pub(super) enum Actor {
    /// Puts for all the features that have no producer of their own.
    Producer,
    Reader(Feature),
    /// Backs out all that it gets.
    Poisoned,
    Requester(Requester),
    Responder,
    /// Commits each message of a group by itself. `left` is unset until it has a handle.
    GroupProducer {
        left: Option<u8>,
    },
    GroupReader,
    Dispatcher(Option<Input>),
    /// Acts on a trigger message by opening the queue, getting a little, and closing it.
    Monitor,
}

impl Actor {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let rivals = (0..2).flat_map(|_| [Self::GroupProducer { left: None }, Self::Dispatcher(None)]);
        let requester = Self::Requester(Requester::default());
        let others = [Self::Producer, Self::Poisoned, requester, Self::Responder, Self::GroupReader, Self::Monitor];
        Feature::READ.map(Self::Reader).into_iter().chain(rivals).chain(others)
    }

    /// Whether its next step would bring new messages about.
    pub(super) fn is_about_to_produce(&self) -> bool {
        match self {
            Self::Producer | Self::GroupProducer { left: None | Some(0) } => true,
            Self::Requester(requester) => requester.question.is_none(),
            _ => false,
        }
    }

    pub(super) async fn step(&mut self, client: &mut Client, random: &mut Rng) -> Result<()> {
        match self {
            Self::Producer => produce(client, random).await,
            Self::Reader(feature) => read(client, random, *feature, PATIENCE).await,
            Self::Poisoned => match client.get(Poison.into(), PATIENCE).await? {
                Some(_) => client.backout().await,
                None => Ok(()),
            },
            Self::Requester(requester) => requester.step(client, random).await,
            Self::Responder => {
                let responded = respond(client, random).await;
                client.recorded(responded).await
            }
            Self::GroupProducer { left } => extend_group(client, random, left).await,
            Self::GroupReader => {
                let Some(mut is_last) = client.get_of_group(Groups.into(), PATIENCE.into()).await? else {
                    return Ok(());
                };
                while !is_last {
                    think(random, 10).await;
                    // The rest must be there already. If not, the checker sees a part of a group.
                    is_last = client.get_of_group(Groups.into(), Duration::ZERO.into()).await?.unwrap_or(true);
                }
                end_unit(client, random).await.map(drop)
            }
            Self::Dispatcher(Some(browser)) => {
                if client.dispatch(browser, think(random, 40)).await? {
                    client.commit().await
                } else {
                    Ok(())
                }
            }
            Self::Dispatcher(browser) => {
                let options = OpenOptions::default().browse_only().cooperative();
                let opened = client.session().open_with(&Dispatched.queue_name(), options).await;
                *browser = Some(client.recorded(opened).await?);
                Ok(())
            }
            Self::Monitor => {
                let trigger = take_trigger(client).await;
                if !client.recorded(trigger).await? {
                    return Ok(());
                }
                // What it leaves behind must trigger again.
                let result = read(client, random, Triggered, Duration::ZERO).await;
                client.close_input(Triggered.into()).await.and(result)
            }
        }
    }
}

fn think(random: &mut Rng, most_ms: u64) -> Sleep {
    sleep(Duration::from_millis(random.u64(1..=most_ms)))
}

async fn produce(client: &mut Client, random: &mut Rng) -> Result<()> {
    let choices = [Published, Poison, Delayed, Brief, Parcels, Selected(0), Selected(1), Dispatched, Triggered];
    let (feature, count) = (choices[random.usize(..choices.len())], random.usize(1..=3));
    // The history has no time for a put inside a unit of work, from which to measure a delay.
    if feature == Delayed || random.bool() {
        think(random, 100).await;
        return client.send(feature.into(), &vec![SIZE; count]).await;
    }
    for _ in 0..count {
        client.put(feature.into(), 0, SIZE).await?;
    }
    think(random, 100).await;
    end_unit(client, random).await.map(drop)
}

async fn read(client: &mut Client, random: &mut Rng, feature: Feature, wait: Duration) -> Result<()> {
    if client.get(feature.into(), wait).await?.is_none() {
        return Ok(());
    }
    for _ in 0..random.u8(..4) {
        client.get(feature.into(), Duration::ZERO).await?;
    }
    // A pause before the commit would hide a message that came a little early.
    if feature != Delayed {
        think(random, 20).await;
    }
    end_unit(client, random).await.map(drop)
}

async fn extend_group(client: &mut Client, random: &mut Rng, left: &mut Option<u8>) -> Result<()> {
    if left.is_none() {
        client.open_in_logical_order(Groups.into()).await?;
    }
    let left = left.get_or_insert(0);
    if *left == 0 {
        client.begin_series();
        *left = random.u8(1..=4);
    }
    let flags = if *left == 1 { message_flags::LAST_IN_GROUP } else { message_flags::IN_GROUP };
    client.descriptor = Some(Descriptor { flags, ..Descriptor::default() });
    client.put(Groups.into(), 0, SIZE).await?;
    think(random, 300).await;
    *left -= u8::from(end_unit(client, random).await?);
    Ok(())
}

async fn take_trigger(client: &mut Client) -> Result<bool> {
    let has_one = client.get_unrecorded(Initiation.into(), PATIENCE.into()).await?.is_some();
    if has_one {
        client.session().commit().await?;
    }
    Ok(has_one)
}

fn is_gone(reason: Reason) -> bool {
    matches!(reason, Reason::Q_DELETED | Reason::UNKNOWN_OBJECT_NAME)
}

async fn respond(client: &mut Client, random: &mut Rng) -> Result<()> {
    let Some(question) = client.get_unrecorded(Questions.into(), PATIENCE.into()).await? else { return Ok(()) };
    // A question is open most of the time, for the faults to meet.
    think(random, 200).await;
    match client.session().put(question.reply_destination(), question.reply(question.body.clone())).await {
        // The requester judges whether its queue may be gone.
        Err(error) if !is_gone(error.reason()) => Err(error),
        _ => client.session().commit().await,
    }
}

/// Asks one question at a time, and now and then changes its temporary queue.
#[derive(Default)]
pub(super) struct Requester {
    question: Option<Item>,
    /// When its queue was last known to exist.
    seen: Option<Instant>,
}

impl Requester {
    async fn step(&mut self, client: &mut Client, random: &mut Rng) -> Result<()> {
        let (answers, now) = (Answers.into(), Instant::now());
        let Some(question) = self.question else {
            if self.seen.is_none() || random.u8(..4) == 0 {
                self.seen = None;
                let reply_to_queue = client.open_temporary(answers).await?;
                client.descriptor = keelmq_client::Message::new("").with_reply_to(reply_to_queue).descriptor;
                self.seen = Some(now);
            }
            client.put(Questions.into(), 0, SIZE).await?;
            let question = client.last_put();
            client.commit().await?;
            self.question = question;
            return Ok(());
        };
        let was_long_away = |seen: Option<Instant>| seen.is_some_and(|seen| seen.elapsed() >= TEMPORARY_GRACE);
        let answer = match client.get_unrecorded(answers, PATIENCE.into()).await {
            Err(error) if is_gone(error.reason()) && was_long_away(self.seen) => {
                client.write_off(question);
                *self = Self::default();
                return Ok(());
            }
            answer => client.recorded(answer).await?,
        };
        self.seen = Some(now);
        if let Some(answer) = answer {
            client.keep(answers, &answer);
            client.commit().await?;
            self.question = None;
        }
        Ok(())
    }
}

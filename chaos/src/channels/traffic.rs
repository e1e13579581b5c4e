//! The clients whose messages cross between queue managers.

use std::time::Duration;

use fastrand::Rng;
use keelmq_client::message_flags::{IN_GROUP, LAST_IN_GROUP};
use keelmq_client::{Descriptor, Message, Result};
use tokio::time::sleep;

use super::{RECEIVER, SENDER, queues};
use crate::client::Client;
use crate::cluster::{Layout, site_name};
use crate::history::Queue;
use crate::workloads::{Role, WAIT, end_unit, size};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Traffic {
    /// Puts by name.
    Producer(Queue),
    /// Opens a handle, and puts a series through it.
    Binder,
    /// Puts groups that span several units of work.
    Grouper,
    /// Puts requests, to be answered at this site.
    Requester(usize),
    /// Gets a request and puts its reply in one unit of work.
    Server,
    Consumer(Queue),
}

/// Each role with its site. The first gets what the sender channel delivers, so the report's gaps are that channel's.
pub(crate) fn roles(layout: Layout, pace: Duration) -> Vec<(Role, usize)> {
    use Traffic::*;
    let mut roles = vec![(Consumer(Queue::Remote), RECEIVER)];
    // A lone channel gets the whole load, so that several batches are in doubt at once.
    roles.extend([(Producer(Queue::Remote), SENDER)].repeat(if layout == Layout::Pair { 8 } else { 1 }));
    for site in layout.sites().filter(|_| layout == Layout::Cluster) {
        let consumed = queues(layout, site).into_iter().filter(|it| !matches!(it, Queue::Remote | Queue::Requests));
        let others = [Producer(Queue::Unbound), Binder, Grouper, Requester(site), Server];
        roles.extend(consumed.map(Consumer).chain(others).map(|traffic| (traffic, site)));
    }
    roles.into_iter().map(|(traffic, site)| (Role::Across(traffic, pace), site)).collect()
}

impl Traffic {
    /// It has nothing to do unless messages come its way.
    pub(crate) fn depends_on_others(self) -> bool {
        matches!(self, Self::Server | Self::Consumer(_))
    }

    pub(crate) async fn step(self, client: &mut Client, random: &mut Rng, pace: Duration) -> Result<()> {
        match self {
            Self::Producer(queue) => bursts(client, random, pace, queue, 1).await?,
            Self::Binder => {
                client.open_output(Queue::Bound).await?;
                let count = random.usize(2..12);
                bursts(client, random, pace, Queue::Bound, count).await?;
            }
            Self::Grouper => {
                let group =
                    Descriptor { group_id: client.begin_series().into(), flags: IN_GROUP, ..Descriptor::default() };
                client.descriptor = Some(group.clone());
                let count = random.usize(1..8);
                bursts(client, random, pace, Queue::Grouped, count).await?;
                client.descriptor = Some(Descriptor { flags: IN_GROUP | LAST_IN_GROUP, ..group });
                // A last message that is backed out must not end the group's binding.
                while !put(client, random, Queue::Grouped, 1).await? {}
            }
            Self::Requester(site) => {
                client.descriptor = Message::default().with_reply_to(Queue::Replies(site).name()).descriptor;
                bursts(client, random, pace, Queue::Requests, 1).await?;
            }
            Self::Server => {
                client.read_ahead = 16;
                if client.get(Queue::Requests, WAIT * 10).await?.is_some() {
                    // A reply to any other name is refused or dead-lettered, and either fails the run.
                    let site = Layout::Cluster.sites().find(|site| site_name(*site) == client.reply_to_manager());
                    client.put(Queue::Replies(site.unwrap_or(Layout::Cluster.sites().end)), 0, size(random)).await?;
                    end_unit(client, random).await?;
                }
            }
            Self::Consumer(queue) => {
                client.read_ahead = 256;
                if client.get(queue, WAIT * 10).await?.is_some() {
                    // What is backed out returns one message at a time, and many would hold up the rest.
                    if random.u8(..10) == 0 {
                        return client.backout().await;
                    }
                    client.get_ready(queue, 255);
                    client.commit().await?;
                }
            }
        }
        Ok(())
    }
}

async fn bursts(client: &mut Client, random: &mut Rng, pace: Duration, queue: Queue, count: usize) -> Result<()> {
    for _ in 0..count {
        sleep(pace.mul_f64(random.f64())).await;
        let messages = random.usize(1..5);
        put(client, random, queue, messages).await?;
    }
    Ok(())
}

/// In a unit of work, or as often outside one. Returns whether the messages were committed.
async fn put(client: &mut Client, random: &mut Rng, queue: Queue, count: usize) -> Result<bool> {
    let sizes: Vec<_> = (0..count).map(|_| size(random)).collect();
    if random.bool() {
        return client.send(queue, &sizes).await.map(|()| true);
    }
    for size in sizes {
        client.put(queue, 0, size).await?;
    }
    sleep(Duration::from_millis(random.u64(1..6))).await;
    end_unit(client, random).await
}

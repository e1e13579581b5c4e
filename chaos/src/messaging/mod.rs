//! A light load that uses the messaging model, beside the usual clients.

mod actors;
mod feature;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use keelmq_client::Session;
use keelmq_model::value::Value;
use tokio::task::JoinSet;

use self::actors::Actor;
pub(crate) use self::feature::{DELAY, Feature};
use crate::checker::{Kind, is_awaited, left_over};
use crate::client::Client;
use crate::run::Run;
use crate::runtime::RUNTIME;
use crate::workloads::{mqsc, recover};

/// How long a get waits. An idle client costs little, and still stops soon.
pub(crate) const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Default)]
struct Orders {
    stop_producing: AtomicBool,
    stop: AtomicBool,
    /// The producers that have not yet stopped.
    producing: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct Troupe {
    tasks: JoinSet<()>,
    orders: Arc<Orders>,
}

impl Troupe {
    pub(crate) fn start(run: &mut Run) -> Result<Self> {
        run.wait("defining the messaging model's objects", feature::define(&run.session()?))?;
        let mut troupe = Self::default();
        for actor in Actor::all() {
            troupe.orders.producing.fetch_add(actor.is_about_to_produce().into(), Ordering::SeqCst);
            let work = work(actor, run.client()?, run.random.fork(), troupe.orders.clone());
            troupe.tasks.spawn_on(work, RUNTIME.handle());
        }
        Ok(troupe)
    }

    /// The consumers must empty the queues by themselves: a drain would hide a lost trigger or a stuck mark.
    pub(crate) fn finish(mut self, run: &mut Run) -> Result<()> {
        let (session, deadline) = (run.session()?, run.bench.deadline);
        self.orders.stop_producing.store(true, Ordering::Relaxed);
        run.watch(deadline, |run| {
            if self.orders.producing.load(Ordering::SeqCst) > 0 {
                return Ok(None);
            }
            let queues = run.wait("listing the queues", depths(&session))?;
            Ok((left_over(&queues).next().is_none() && !run.history.read(is_awaited)).then_some(()))
        })?;
        self.orders.stop.store(true, Ordering::Relaxed);
        run.wait("stopping the messaging model's clients", async {
            while let Some(ended) = self.tasks.join_next().await {
                ended?;
            }
            anyhow::Ok(())
        })?;
        let queues = run.wait("listing the queues", depths(&session))?;
        for (name, depth) in left_over(&queues) {
            run.violate(Kind::LeftOver, format!("{name} remains, with {depth} messages"));
        }
        Ok(())
    }
}

async fn work(mut actor: Actor, mut client: Client, mut random: Rng, orders: Arc<Orders>) {
    while !orders.stop.load(Ordering::Relaxed) {
        if orders.stop_producing.load(Ordering::Relaxed) && actor.is_about_to_produce() {
            orders.producing.fetch_sub(1, Ordering::SeqCst);
            break;
        }
        if let Err(error) = actor.step(&mut client, &mut random).await {
            recover(&mut client, error.reason()).await;
        }
    }
    let _ = client.close().await;
}

/// Of every local queue.
async fn depths(session: &Session) -> Result<Vec<(String, i64)>> {
    let queues = mqsc(session, "DISPLAY QLOCAL(*) CURDEPTH").await?.into_iter();
    let depth = |queue: keelmq_client::Object| match queue.attributes.get("CURDEPTH").and_then(|it| it.value.as_ref()) {
        Some(Value::Integer(depth)) => Ok((queue.name.clone(), *depth)),
        other => anyhow::bail!("the depth of {} is {other:?}", queue.name),
    };
    queues.map(depth).collect()
}

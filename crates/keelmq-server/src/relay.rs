//! Passing a stream on to the active member. Each takes a connection of its own, which that member trusts as ours.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, Stream, StreamExt, stream};
use keelmq_framing::{Frames, Incoming, Share};
use keelmq_model::WatchRequest;
use keelmq_proto::{Connection, Dialer};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tonic::Status;

use crate::door::Inbound;
use crate::member::Member;
use crate::port::Visitor;
use crate::routing::Active;

/// Streams that are relayed before anything is known of their callers.
const MOST_UNPROVEN: usize = 64;
/// The active member does not read from a caller that does not read, whose large frame would keep its share here.
const LARGE_FRAME_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Relays {
    unproven: Arc<Semaphore>,
    /// Handshakes must not keep heartbeats waiting.
    runtime: Handle,
}

/// Leave to relay one stream.
pub(crate) struct Relay {
    visitor: Arc<Visitor>,
    /// Kept until the stream is welcomed.
    unproven: Option<OwnedSemaphorePermit>,
}

impl Relays {
    pub(crate) fn new(runtime: Handle) -> Self {
        Self { unproven: Arc::new(Semaphore::new(MOST_UNPROVEN)), runtime }
    }

    /// A connection to a member that answers.
    pub(crate) async fn reach(&self, dialer: &Dialer, address: &str) -> Option<Connection> {
        let (dialer, address, mut task) = (dialer.clone(), address.to_owned(), JoinSet::new());
        let reach = async move {
            let connection = dialer.open(&address).await.ok()?;
            connection.queue_manager().watch(WatchRequest {}).await.ok().map(|_| connection)
        };
        task.spawn_on(reach, &self.runtime);
        task.join_next().await?.ok()?
    }
}

impl Relay {
    /// While strangers have all the places, this member judges the caller itself, so they keep nobody out.
    pub(crate) async fn admit(member: &Member, visitor: &Arc<Visitor>, first: &impl Inbound) -> Option<Self> {
        let mut unproven = None;
        if !visitor.is_signed_in() {
            unproven = member.relays.unproven.clone().try_acquire_owned().ok();
            if unproven.is_none() {
                first.would_sign_in(member).await.then(|| visitor.sign_in())?;
            }
        }
        Some(Self { visitor: visitor.clone(), unproven })
    }

    /// The answers end when `active` is replaced.
    pub(crate) async fn run<F: Inbound>(
        self,
        member: &Member,
        active: Active,
        connection: Connection,
        first: F,
        rest: Incoming<F>,
    ) -> Result<Frames<F::Outbound>, Status> {
        let Self { visitor, mut unproven } = self;
        let rest = sequel(rest, visitor.clone());
        // Nothing more is read from a stranger.
        let rest = async move { visitor.until_signed_in().map(|()| rest).await }.flatten_stream();
        let answers = F::call(connection, stream::iter([first]).chain(rest)).await?.into_stream();
        let answers = answers.inspect(move |answer| {
            unproven.take_if(|_| answer.as_ref().is_ok_and(F::is_welcome));
        });
        let mut watcher = member.router.active();
        let replaced = async move { watcher.wait_for(|now| *now != active).await.is_ok() };
        Ok(answers.take_until(replaced).boxed())
    }
}

/// A frame has been sent on once the next is asked for.
fn sequel<F: Inbound>(rest: Incoming<F>, visitor: Arc<Visitor>) -> impl Stream<Item = F> + Send {
    stream::unfold((rest, visitor, None::<JoinSet<()>>), |(mut rest, visitor, sending)| async move {
        drop(sending);
        let frame = rest.message().await.ok()??;
        let sending = rest.take_share().map(|share| keep_for_a_time(Some(share), visitor.clone()));
        Some((frame, (rest, visitor, sending)))
    })
}

/// Unless the result is dropped in time, the visitor's connection is closed, and with it the frame is let go.
fn keep_for_a_time(share: Share, visitor: Arc<Visitor>) -> JoinSet<()> {
    let mut task = JoinSet::new();
    task.spawn(async move {
        let _share = share;
        tokio::time::sleep(LARGE_FRAME_PATIENCE).await;
        visitor.dismiss();
        std::future::pending::<()>().await;
    });
    task
}

#[cfg(test)]
mod tests {
    use keelmq_framing::Budget;
    use keelmq_model::Standing;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_large_frame_that_is_not_taken_in_time_ends_its_connection() {
        let (budget, visitor) = (Budget::new(1), Arc::new(Visitor::nearby(Standing::Local, String::new())));
        for (wait, is_dismissed) in [(LARGE_FRAME_PATIENCE / 2, false), (LARGE_FRAME_PATIENCE * 2, true)] {
            let _sending = keep_for_a_time(budget.take(1).await, visitor.clone());
            tokio::time::sleep(wait).await;
            assert_eq!(visitor.is_dismissed(), is_dismissed);
            assert!(budget.take(1).now_or_never().is_none());
        }
    }
}

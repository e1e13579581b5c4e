//! The background task that keeps a session connected to the active member.

use std::sync::Arc;
use std::time::Duration;

use keelmq_model::response::Event as Reply;
use keelmq_model::{Reason, ServerFrame};
use keelmq_proto::{Incoming, root_cause};
use tokio::time::{Instant, sleep, timeout};
use tonic::Code;

use crate::link::{Connected, Goal, Link};
use crate::shared::Shared;
use crate::table::Reconnect;
use crate::{Event, Options, Result};

/// How often a session that has been asked to move is told the time.
const TICK: Duration = Duration::from_millis(50);

/// Why a stream is no good, and the active member's address if that is known.
type Ending = (String, Option<String>);

/// Runs until the session has ended.
pub(crate) async fn run(shared: Arc<Shared>, options: Options) {
    // Also when the runtime shuts down under a waiting call.
    struct EndOnExit(Arc<Shared>);
    impl Drop for EndOnExit {
        fn drop(&mut self) {
            self.0.update(|state| state.end(Reason::CONNECTION_BROKEN.because("the session closed before an answer")));
            self.0.next_stream();
        }
    }
    let _end = EndOnExit(shared.clone());
    let close_timeout = options.close_timeout;
    tokio::select! {
        biased;
        Err(refusal) = stay_connected(Link::new(shared.clone(), options)) => shared.update(|state| state.end(refusal)),
        () = async { shared.closing.notified().await; sleep(close_timeout).await } => {}
    }
}

/// Returns only with why the session is over.
async fn stay_connected(mut link: Link) -> Result<std::convert::Infallible> {
    let shared = link.shared.clone();
    let mut connected = link.find(&Goal::Connect).await?;
    loop {
        let from = connected.welcome.queue_manager.clone();
        let (cause, active) = converse(&link, connected).await;
        let lost_at = Instant::now();
        shared.next_stream();
        shared.update(|state| state.disconnected());
        let goal = match shared.with(|state| (state.ended().cloned(), state.departure().cloned())) {
            (Some(refusal), _) => return Err(refusal),
            (None, Some(request)) => Goal::Rebalance(request),
            (None, None) if link.place.entry.reconnect == Reconnect::Disabled => {
                return Err(
                    Reason::CONNECTION_BROKEN.because(format!("{cause}, and the channel disables reconnecting"))
                );
            }
            (None, None) => {
                tell(&link, Event::Reconnecting { cause });
                Goal::Resume(active)
            }
        };
        connected = link.find(&goal).await?;
        let (to, address, gap) =
            (connected.welcome.queue_manager.clone(), link.place.address.clone(), lost_at.elapsed());
        let rebalanced = matches!(goal, Goal::Rebalance(_));
        tell(
            &link,
            match connected.is_new {
                true => Event::Moved { from, to, address, gap, rebalanced },
                false => Event::Reconnected { address, gap },
            },
        );
    }
}

fn tell(link: &Link, event: Event) {
    link.shared.keep_event(event.clone());
    (link.options.on_event)(event);
}

/// Takes in frames until the stream is no good.
async fn converse(link: &Link, Connected { frames, dialer, .. }: Connected) -> Ending {
    let address = &link.place.address;
    // On a task of its own, so that it is not polled with every frame.
    let mut watcher = tokio::task::JoinSet::new();
    if let Some(fellows) = link.fellows.clone().filter(|_| !link.standbys.is_empty()) {
        watcher.spawn(async move { fellows.await_successor(dialer).await });
    }
    tokio::select! {
        biased;
        ending = receive(&link.shared, frames, address) => ending,
        Some(Ok(successor)) = watcher.join_next() => (format!("{address} was replaced"), Some(successor)),
    }
}

async fn receive(shared: &Shared, mut frames: Incoming<ServerFrame>, address: &str) -> Ending {
    let mut asked_to_move = shared.with(|state| state.is_asked_to_move());
    loop {
        let next = if asked_to_move { timeout(TICK, frames.message()).await } else { Ok(frames.message().await) };
        let frame = match next {
            Err(_) => ServerFrame::default(),
            Ok(Ok(Some(frame))) => frame,
            Ok(Ok(None)) => return (format!("{address} ended the stream"), None),
            // The member could not read what we sent, and would not read it next time either.
            Ok(Err(status)) if status.code() == Code::InvalidArgument => {
                shared.update(|state| state.end(Reason::UNEXPECTED_ERROR.because(status.message())));
                return Ending::default();
            }
            Ok(Err(status)) => return (format!("{address}: {}", root_cause(&status)), None),
        };
        if let Some(Reply::Redirect(redirect)) = frame.responses.last().and_then(|last| last.event.as_ref()) {
            let active = Some(redirect.address.clone()).filter(|active| !active.is_empty());
            shared.receive(frame);
            return (format!("{address} is no longer active"), active);
        }
        match shared.receive(frame) {
            Some(asked) => asked_to_move = asked,
            None => return Ending::default(),
        }
    }
}

//! The background task that keeps a session connected to the active member.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use keelmq_model::response::Event as Reply;
use keelmq_model::{ClientFrame, Hello, Reason, ServerFrame, WatchRequest, Welcome};
use keelmq_proto::{QueueManagerClient, root_cause};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Streaming};

use crate::shared::Shared;
use crate::{Event, Options};

/// A first connect fails after this long if no member has answered at all.
const UNREACHABLE_AFTER: Duration = Duration::from_secs(3);
/// How long the first attempt waits for a silent member. It doubles, so that slow links get through too.
const FIRST_PATIENCE: Duration = Duration::from_millis(500);
const LONGEST_PATIENCE: Duration = Duration::from_secs(16);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A session that ends sooner than this opens no second connection.
const WATCH_AFTER: Duration = Duration::from_millis(100);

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
    let addresses = options.addresses.clone();
    let mut link = Link {
        shared: shared.clone(),
        options,
        addresses,
        turn: 0,
        hint: None,
        unreachable: String::new(),
        relayed: false,
    };
    tokio::select! {
        biased;
        () = link.stay_connected() => {}
        () = async { shared.closing.notified().await; sleep(close_timeout).await } => {}
    }
}

struct Link {
    shared: Arc<Shared>,
    options: Options,
    /// The configured members, then those that the active member named.
    addresses: Vec<String>,
    turn: usize,
    /// Where a standby said that the active member is.
    hint: Option<String>,
    unreachable: String,
    /// A standby has had to relay for us, so the members' own addresses are probably out of reach.
    relayed: bool,
}

struct Connected {
    address: String,
    frames: Streaming<ServerFrame>,
    welcome: Welcome,
}

enum Miss {
    Unreachable(String),
    Standby(String),
    Ended,
}

impl Link {
    async fn stay_connected(&mut self) {
        let Some(mut connected) = self.find_active(true).await else { return };
        loop {
            let cause = self.converse(connected).await;
            let lost_at = Instant::now();
            self.shared.next_stream();
            self.shared.update(|state| state.disconnected());
            if self.has_ended() {
                return;
            }
            (self.options.on_event)(Event::Reconnecting { cause });
            let Some(next) = self.find_active(false).await else { return };
            (self.options.on_event)(Event::Reconnected { address: next.address.clone(), gap: lost_at.elapsed() });
            connected = next;
        }
    }

    fn has_ended(&self) -> bool {
        self.shared.with(|state| state.ended().is_some())
    }

    /// Tries the members in turn until one welcomes the session. Ends the session if none does in time.
    async fn find_active(&mut self, first: bool) -> Option<Connected> {
        let start = Instant::now();
        let mut patience = HashMap::new();
        let mut redirected_by = None;
        let mut answered = false;
        let mut cause = String::new();
        for attempt in 1.. {
            let limit = match (first, answered) {
                (true, true) => Some(self.options.connect_timeout),
                (true, false) => Some(self.options.connect_timeout.min(UNREACHABLE_AFTER)),
                (false, _) => self.options.reconnect_deadline,
            };
            let left = limit.map_or(Duration::MAX, |limit| limit.saturating_sub(start.elapsed()));
            if left.is_zero() {
                break;
            }
            let address = self.hint.take().unwrap_or_else(|| {
                self.turn += 1;
                self.addresses[(self.turn - 1) % self.addresses.len()].clone()
            });
            let patience = patience.entry(address.clone()).or_insert(FIRST_PATIENCE);
            let miss = match timeout(left.min(*patience), self.attempt(&address)).await {
                Ok(Ok(connected)) => return Some(connected),
                Ok(Err(miss)) => miss,
                Err(_) => {
                    *patience = (*patience * 2).min(LONGEST_PATIENCE);
                    Miss::Unreachable("no answer in time".into())
                }
            };
            match miss {
                Miss::Ended => return None,
                Miss::Standby(active) => {
                    answered = true;
                    cause = format!("{address} is up, but not active; `keelmq status` says what it awaits");
                    redirected_by = None;
                    if self.relayed && !active.is_empty() {
                        (self.unreachable, self.hint) = (active, Some(address));
                    } else if !active.is_empty() {
                        (redirected_by, self.hint) = (Some(address), Some(active));
                    }
                }
                Miss::Unreachable(why) => {
                    if !answered {
                        cause = format!("{address}: {why}");
                    }
                    // That standby relays, or else tells us as soon as another member is active.
                    if let Some(standby) = redirected_by.take() {
                        (self.unreachable, self.hint) = (address, Some(standby));
                    }
                }
            }
            if self.hint.is_none() && attempt > self.addresses.len() || attempt % (4 * self.addresses.len()) == 0 {
                sleep((start.elapsed() / 32).min(LONGEST_PAUSE)).await;
            }
        }
        let reason = match (first, answered) {
            (true, true) => Reason::Q_MGR_NOT_AVAILABLE,
            (true, false) => Reason::HOST_NOT_AVAILABLE,
            (false, _) => Reason::RECONNECT_TIMED_OUT,
        };
        let detail = format!("found no active member among {}: {cause}", self.addresses.join(", "));
        self.shared.update(|state| state.end(reason.because(detail)));
        None
    }

    async fn attempt(&mut self, address: &str) -> Result<Connected, Miss> {
        let mut client = dial(address).await.map_err(Miss::Unreachable)?;
        let stream = self.shared.next_stream();
        let hello = Hello { unreachable: self.unreachable.clone(), ..self.shared.with(|state| state.hello()) };
        let hello = ClientFrame { hello: Some(Box::new(hello)), ..ClientFrame::default() };
        let shared = self.shared.clone();
        let requests = stream::iter([hello]).chain(stream::poll_fn(move |context| shared.poll_frame(stream, context)));
        let failed = |status: tonic::Status| Miss::Unreachable(root_cause(&status));
        let mut frames = client.session(requests).await.map_err(failed)?.into_inner();
        let frame = frames.message().await.map_err(failed)?.unwrap_or_default();
        match frame.responses.first().and_then(|response| response.event.clone()) {
            Some(Reply::Welcome(welcome)) => {
                self.shared.update(|state| state.receive(frame));
                let unreachable = std::mem::take(&mut self.unreachable);
                self.relayed |=
                    !unreachable.is_empty() && unreachable != address && !welcome.standbys.contains(&unreachable);
                let configured = &self.options.addresses;
                let learned = welcome.standbys.iter().map(String::as_str).chain([address]);
                let learned = learned.filter(|address| !configured.iter().any(|known| known == address));
                self.addresses = configured.iter().cloned().chain(learned.map(String::from)).collect();
                Ok(Connected { address: address.into(), frames, welcome })
            }
            Some(Reply::Rejected(refusal)) => {
                self.shared.update(|state| state.end(refusal));
                Err(Miss::Ended)
            }
            Some(Reply::Redirect(redirect)) => Err(Miss::Standby(redirect.address)),
            _ => Err(Miss::Standby(String::new())),
        }
    }

    /// Takes in frames until the stream is no good, and says why.
    async fn converse(&mut self, Connected { address, mut frames, welcome }: Connected) -> String {
        // The search for a successor starts with the next address that we were given. One alone may be a load balancer.
        let configured = &self.options.addresses;
        self.turn =
            configured.iter().position(|known| *known == address).map_or(0, |index| (index + 1) % configured.len());
        let shared = &self.shared;
        let receive = async {
            loop {
                let frame = match frames.message().await {
                    Ok(Some(frame)) => frame,
                    Ok(None) => return (format!("{address} ended the stream"), None),
                    // The member could not read what we sent, and would not read it next time either.
                    Err(status) if status.code() == Code::InvalidArgument => {
                        shared.update(|state| state.end(Reason::UNEXPECTED_ERROR.because(status.message())));
                        return (String::new(), None);
                    }
                    Err(status) => return (format!("{address}: {}", root_cause(&status)), None),
                };
                if let Some(Reply::Redirect(redirect)) = frame.responses.last().and_then(|last| last.event.as_ref()) {
                    let hint = Some(redirect.address.clone()).filter(|active| !active.is_empty());
                    shared.update(|state| state.receive(frame));
                    return (format!("{address} is no longer active"), hint);
                }
                if shared.update(|state| {
                    state.receive(frame);
                    state.ended().is_some()
                }) {
                    return (String::new(), None);
                }
            }
        };
        // On a task of its own, so that it is not polled with every frame.
        let mut watcher = tokio::task::JoinSet::new();
        if !welcome.standbys.is_empty() {
            let others = self.addresses.iter().filter(|other| **other != address).cloned();
            watcher.spawn(await_successor(others.chain([address.clone()]).collect(), welcome.term));
        }
        let (cause, hint) = tokio::select! {
            biased;
            ending = receive => ending,
            Some(Ok(successor)) = watcher.join_next() => (format!("{address} was replaced"), Some(successor)),
        };
        self.hint = hint.filter(|_| !self.relayed);
        cause
    }
}

/// Listens to a standby until it tells of an active member in a later term, and returns that member's address.
async fn await_successor(addresses: Vec<String>, term: u64) -> String {
    sleep(WATCH_AFTER).await;
    loop {
        for address in &addresses {
            let Ok(Ok(mut client)) = timeout(UNREACHABLE_AFTER, dial(address)).await else { continue };
            let Ok(mut news) = client.watch(WatchRequest {}).await.map(tonic::Response::into_inner) else { continue };
            while let Ok(Some(active)) = news.message().await {
                match (active.term > term, active.address.is_empty()) {
                    (true, true) => return address.clone(),
                    (true, false) => return active.address,
                    // A load balancer led us to the member that we want to hear about.
                    (false, true) => break,
                    (false, false) => {}
                }
            }
        }
        sleep(LONGEST_PAUSE).await;
    }
}

async fn dial(address: &str) -> Result<QueueManagerClient, String> {
    keelmq_proto::connect(address).await.map_err(|error| root_cause(&error))
}

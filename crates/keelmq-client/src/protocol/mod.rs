//! The session's logic, free of I/O and clocks: calls and server frames go in, client frames and outcomes come out.
//! Applications use [`crate::Session`], which drives this.

mod browse;
mod choice;
mod get;
mod handle;
mod listed;
mod logical_order;
mod moving;
mod put;
mod rebalance;
mod replies;
mod request;
mod resume;
mod segments;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use keelmq_model::operation::Action;
use keelmq_model::request::Call;
use keelmq_model::response::Event;
use keelmq_model::{
    Backout, ClientFrame, Command, Commit, Disconnect, Displayed, Hello, Hold, Message, Operation, Put, Reason,
    Refusal, Refused, Request, ServerFrame, limits,
};
use prost::Message as _;

use crate::Result;
use handle::Handle;
use logical_order::LogicalOrder;
pub use logical_order::Place;
pub use moving::Newcomer;
use moving::wide_bytes;
use rebalance::Rebalancing;
use replies::Replies;

/// A request whose outcome is not known yet.
struct Unsettled {
    call: Call,
    /// Whether the application will ask for the outcome.
    awaited: bool,
    /// A backout that stands for a commit, which gets this refusal.
    doom: Option<Refusal>,
}

/// An outcome that the application has yet to collect. Plain success leaves none.
enum Outcome {
    Refused { refusal: Refusal, transient: bool },
    Displayed(Displayed),
}

/// What the open unit of work's commit will list.
#[derive(Default)]
struct Unit {
    puts: Vec<u64>,
    holds: Vec<Hold>,
    /// Why it can no longer commit: a part of it was at a queue manager that the session has lost.
    doom: Option<Refusal>,
}

impl Unit {
    fn is_empty(&self) -> bool {
        self.puts.is_empty() && self.holds.is_empty() && self.doom.is_none()
    }
}

/// The answer to a request that was refused.
#[derive(Debug)]
pub struct Failure {
    pub refusal: Refusal,
    /// Asking again shortly may succeed.
    pub transient: bool,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        failure.refusal
    }
}

pub struct SessionState {
    /// Whether opens, puts and gets from now on fail while the queue manager is quiescing.
    pub fail_if_quiescing: bool,
    id: u128,
    /// Who we are, and the epochs. Each attempt adds the handles and holds.
    hello: Hello,
    connected: bool,
    closing: bool,
    ended: Option<Refusal>,
    last_number: u64,
    /// The highest number that has ever left, and so may have taken effect.
    last_sent: u64,
    outbox: VecDeque<Request>,
    unsettled: BTreeMap<u64, Unsettled>,
    unsettled_bytes: usize,
    /// Bodies that may await an answer before the application has to wait.
    put_window: u32,
    /// Commits and backouts among `unsettled`.
    unsettled_ends: usize,
    /// Kept until their unit's end is settled, because a resume drops the member's copies.
    accepted_puts: BTreeMap<u64, Put>,
    outcomes: BTreeMap<u64, Outcome>,
    /// The objects so far of answers that come in parts, on this stream.
    listings: BTreeMap<u64, Vec<keelmq_model::Object>>,
    /// The first refusal that nobody asked about.
    unnoticed: Option<Refusal>,
    unit: Unit,
    handles: BTreeMap<u64, Handle>,
    /// Handles that could not come along in a move, and why.
    lost: BTreeMap<u64, Refusal>,
    logical_orders: BTreeMap<u64, LogicalOrder>,
    /// Messages to put back on their queues if these commits, which remove them, succeed.
    uncollected: BTreeMap<u64, (String, Message)>,
    /// The number from which sends stop at a refusal, or 0.
    chain: u64,
    first_refused_send: Option<(u64, Reason)>,
    /// Most puts name the same queue as the one before.
    last_queue: Bytes,
    /// The id and the hello of the new session that the current stream asks for.
    newcomer: Option<(u128, Hello)>,
    rebalancing: Rebalancing,
    replies: Replies,
    /// Groups and segmented messages of which a movable session has put a part, but not the last.
    open_groups: HashSet<keelmq_model::Id>,
    now: Duration,
    /// A message with an expiry has been read ahead.
    has_had_expiring: bool,
}

impl SessionState {
    /// `id` and `secret` must be random. `hello` names the user, the application and the queue manager.
    pub fn new(id: u128, secret: u128, hello: Hello) -> Self {
        let protocol_version = keelmq_model::PROTOCOL_VERSION;
        Self {
            fail_if_quiescing: false,
            id,
            hello: Hello { protocol_version, session: wide_bytes(id), secret: wide_bytes(secret), ..hello },
            connected: false,
            closing: false,
            ended: None,
            last_number: 0,
            last_sent: 0,
            outbox: VecDeque::new(),
            unsettled: BTreeMap::new(),
            unsettled_bytes: 0,
            put_window: limits::FIRST_PUT_WINDOW_BYTES,
            unsettled_ends: 0,
            accepted_puts: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            listings: BTreeMap::new(),
            unnoticed: None,
            unit: Unit::default(),
            handles: BTreeMap::new(),
            lost: BTreeMap::new(),
            logical_orders: BTreeMap::new(),
            uncollected: BTreeMap::new(),
            chain: 0,
            first_refused_send: None,
            last_queue: Bytes::new(),
            newcomer: None,
            rebalancing: Rebalancing::default(),
            replies: Replies::default(),
            open_groups: HashSet::new(),
            now: Duration::ZERO,
            has_had_expiring: false,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.connected
    }

    pub fn is_closing(&self) -> bool {
        self.closing
    }

    /// Why the session is over, if it is.
    pub fn ended(&self) -> Option<&Refusal> {
        self.ended.as_ref()
    }

    /// The name of the queue manager, once connected.
    pub fn queue_manager(&self) -> &str {
        &self.hello.queue_manager
    }

    /// Whether another request fits within the limits on what is in flight.
    pub fn has_room(&self) -> bool {
        self.unsettled.len() < limits::UNSETTLED_REQUESTS && self.unsettled_bytes < self.put_window as usize
    }

    pub fn commit(&mut self) -> u64 {
        if self.unit.is_empty() && self.ended.is_none() {
            // A number that was never sent counts as settled.
            return self.next_number();
        }
        let Unit { puts, holds, doom } = std::mem::take(&mut self.unit);
        let call = match doom {
            Some(_) => Call::Backout(Backout { holds }),
            None => Call::Commit(Commit { puts, holds, standalone: false }),
        };
        let number = self.last_number + 1;
        self.logical_orders.values_mut().for_each(|order| order.committing(number));
        self.submit(call);
        self.unsettled.entry(number).and_modify(|unsettled| unsettled.doom = doom);
        self.leave_if_safe();
        number
    }

    pub fn backout(&mut self) -> u64 {
        let holds = std::mem::take(&mut self.unit).holds;
        self.logical_orders.values_mut().for_each(LogicalOrder::back_out);
        self.submit(Call::Backout(Backout { holds }))
    }

    pub fn command(&mut self, command: Command) -> u64 {
        self.submit(Call::Command(Box::new(command)))
    }

    pub fn operate(&mut self, action: Action) -> u64 {
        self.submit(Call::Operation(Operation { action: Some(action) }))
    }

    /// From here on, a send behind a refused one is refused too. Calling it again forgets earlier refusals.
    pub fn start_chain(&mut self) {
        self.chain = self.last_number + 1;
    }

    /// Backs out the open unit of work, and ends the session once everything in flight is settled.
    pub fn close(&mut self) {
        if self.closing {
            return;
        }
        if !self.unit.puts.is_empty() {
            let refusal = Reason::BACKED_OUT.because("the session was closed with puts that were never committed");
            self.unnoticed.get_or_insert(refusal);
        }
        if !self.unit.puts.is_empty() || !self.unit.holds.is_empty() {
            let number = self.backout();
            self.abandon(number);
        }
        for handle in self.handles.keys().copied().collect::<Vec<_>>() {
            self.put_back_uncollected(handle);
        }
        self.closing = true;
        self.disconnect_when_settled();
    }

    /// Hands over a request's outcome, once.
    pub fn poll_outcome(&mut self, number: u64) -> Poll<Result<Displayed, Failure>> {
        if self.unsettled.contains_key(&number) {
            return Poll::Pending;
        }
        Poll::Ready(match self.outcomes.remove(&number) {
            None => Ok(Displayed::default()),
            Some(Outcome::Displayed(displayed)) => Ok(displayed),
            Some(Outcome::Refused { refusal, transient }) => {
                // Only now that the application knows of the refusal may the commit leave the put out.
                if let Ok(index) = self.unit.puts.binary_search(&number) {
                    self.unit.puts.remove(index);
                }
                Err(Failure { refusal, transient })
            }
        })
    }

    /// Nobody will ask for this request's outcome. [`Self::poll_flush`] reports it if it is a refusal.
    pub fn abandon(&mut self, number: u64) {
        if let Some(unsettled) = self.unsettled.get_mut(&number) {
            unsettled.awaited = false;
        } else if let Some(Outcome::Refused { refusal, .. }) = self.outcomes.remove(&number) {
            self.unnoticed.get_or_insert(refusal);
        }
    }

    /// Ready when nothing is in flight, with the first refusal that nobody asked about.
    pub fn poll_flush(&mut self) -> Poll<Result<()>> {
        if !self.unsettled.is_empty() {
            return Poll::Pending;
        }
        if self.chain != 0 {
            self.start_chain();
        }
        Poll::Ready(self.unnoticed.take().map_or(Ok(()), Err))
    }

    pub fn has_frame(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub fn next_frame(&mut self) -> Option<ClientFrame> {
        let count = limits::frame_length(self.outbox.iter().map(Request::encoded_len));
        let requests: Vec<_> = self.outbox.drain(..count).collect();
        self.last_sent = self.last_sent.max(requests.last()?.number);
        let settled = self.unsettled.first_key_value().map_or(self.last_number, |(number, _)| number - 1);
        Some(ClientFrame { hello: None, requests, settled })
    }

    /// Takes in a frame of the current stream. A redirect is the driver's business.
    pub fn receive(&mut self, frame: ServerFrame) {
        if frame.put_window != 0 {
            self.put_window = frame.put_window;
        }
        for event in frame.responses.into_iter().filter_map(|response| response.event) {
            match event {
                Event::Welcome(welcome) => {
                    self.put_window = limits::FIRST_PUT_WINDOW_BYTES;
                    self.welcomed(welcome)
                }
                Event::Redirect(_) => {}
                Event::Move(request) => self.asked_to_move(request),
                Event::Opened(opened) => self.opened(*opened),
                Event::Rejected(refusal) => self.end(refusal),
                Event::Accepted(run) => {
                    let end = run.first.saturating_add(run.count).min(self.last_number + 1);
                    (run.first..end).for_each(|number| self.settle(number, None));
                    self.accepted_before(end);
                }
                Event::Refused(Refused { number, refusal, transient }) => {
                    let refusal = refusal.unwrap_or_else(|| Reason::UNEXPECTED_ERROR.into());
                    if self.unsettled.contains_key(&number) {
                        self.listings.remove(&number);
                        self.settle(number, Some(Outcome::Refused { refusal, transient }));
                    } else {
                        self.get_failed(number, refusal);
                    }
                }
                Event::Delivery(delivery) => self.delivered(delivery),
                Event::Browsed(browsed) => self.browsed(*browsed),
                Event::Paused(handle) => self.paused(handle),
                Event::Displayed(shown) => self.displayed(shown),
            }
        }
        self.put_back_removed();
        self.disconnect_when_settled();
        self.leave_if_safe();
    }

    fn displayed(&mut self, shown: Displayed) {
        let mut objects = self.listings.remove(&shown.number).unwrap_or_default();
        objects.extend(shown.objects);
        if shown.more {
            self.listings.insert(shown.number, objects);
        } else {
            self.settle(shown.number, Some(Outcome::Displayed(Displayed { objects, ..shown })));
        }
    }

    fn can_send(&self) -> bool {
        self.connected && !self.is_leaving()
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// Sends a request that is resent until its outcome is known.
    fn submit(&mut self, call: Call) -> u64 {
        self.submit_unless(None, call)
    }

    fn submit_unless(&mut self, refusal: Option<Refusal>, call: Call) -> u64 {
        let number = self.next_number();
        let refusal = self.refuse_locally(number, &call).or(refusal);
        if refusal.is_none() && self.can_send() {
            self.outbox.push_back(Request { number, call: Some(call.clone()) });
        }
        self.unsettled_bytes += body_bytes(&call);
        self.unsettled_ends += usize::from(ends_unit(&call));
        self.unsettled.insert(number, Unsettled { call, awaited: true, doom: None });
        if let Some(refusal) = refusal {
            self.settle(number, Some(Outcome::Refused { refusal, transient: false }));
        }
        number
    }

    fn settle(&mut self, number: u64, outcome: Option<Outcome>) {
        let Some(Unsettled { call, awaited, doom }) = self.unsettled.remove(&number) else { return };
        let is_doomed = doom.is_some();
        let outcome = doom.map(|refusal| Outcome::Refused { refusal, transient: false }).or(outcome);
        self.unsettled_bytes -= body_bytes(&call);
        let refusal = match &outcome {
            Some(Outcome::Refused { refusal, .. }) => Some(refusal),
            _ => None,
        };
        if ends_unit(&call) {
            self.unit_ended(number, refusal);
            self.replies.unit_ended(number, refusal.is_none() && matches!(call, Call::Commit(_)));
            self.settle_gets(refusal.is_none() && matches!(call, Call::Commit(_)));
        }
        if refusal.is_some() {
            self.replies.put_refused(number);
            self.logical_orders.values_mut().for_each(|order| order.refused(number));
        }
        let matters = is_doomed
            || matches!(
                call,
                Call::Put(_) | Call::Commit(Commit { standalone: false, .. }) | Call::Command(_) | Call::Operation(_)
            );
        match (call, refusal) {
            (Call::Put(put), None) if put.syncpoint => {
                self.accepted_puts.insert(number, put);
            }
            (Call::Put(put), Some(refusal)) if put.chain != 0 => {
                let earlier = self.first_refused_send.filter(|(refused, _)| (put.chain..number).contains(refused));
                self.first_refused_send = earlier.or(Some((number, refusal.reason())));
            }
            (Call::Open(open), Some(refusal)) => self.open_failed(open.handle, refusal),
            (Call::Cancel(cancel), _) => self.cancelled(cancel.handle),
            (Call::Disconnect(_), _) => self.end(Reason::HCONN_ERROR.because("the session is closed")),
            _ => {}
        }
        match outcome {
            Some(outcome) if awaited => drop(self.outcomes.insert(number, outcome)),
            Some(Outcome::Refused { refusal, .. }) if matters => drop(self.unnoticed.get_or_insert(refusal)),
            _ => {}
        }
    }

    fn unit_ended(&mut self, end: u64, refusal: Option<&Refusal>) {
        self.unsettled_ends -= 1;
        // Puts whose own answers were lost share the fate of their unit.
        let unanswered: Vec<u64> = (self.unsettled.range(..end))
            .filter(|(_, unsettled)| matches!(&unsettled.call, Call::Put(put) if put.syncpoint))
            .map(|(number, _)| *number)
            .collect();
        for number in unanswered {
            self.settle(number, refusal.map(|refusal| Outcome::Refused { refusal: refusal.clone(), transient: false }));
        }
        self.accepted_puts = self.accepted_puts.split_off(&end);
    }

    /// A disconnect erases the session's outcomes, so it waits until we know them all.
    fn disconnect_when_settled(&mut self) {
        if self.closing && self.ended.is_none() && self.unsettled.is_empty() {
            let number = self.submit(Call::Disconnect(Disconnect {}));
            self.abandon(number);
        }
    }
}

fn body_bytes(call: &Call) -> usize {
    if let Call::Put(put) = call { put.body.len() + put.descriptor.len() } else { 0 }
}

fn ends_unit(call: &Call) -> bool {
    matches!(call, Call::Backout(_) | Call::Commit(Commit { standalone: false, .. }))
}

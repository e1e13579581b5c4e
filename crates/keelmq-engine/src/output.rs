//! What the engine asks of its driver.

use bytes::Bytes;
use foldhash::HashMap;
use keelmq_faults::{Point, reach};
use keelmq_model::channel_frame::Body;
use keelmq_model::response::Event;
use keelmq_model::storage::Fetch;
use keelmq_model::{Accepted, ChannelFrame, Refusal, Refused, Response};

/// Names one client stream. The driver never reuses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// Names one stream to or from another queue manager, within an incarnation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LinkId {
    /// Numbered by the engine.
    Dialed(u64),
    /// Numbered by the driver, which never reuses a number.
    Accepted(u64),
}

#[derive(Clone, Debug)]
pub enum LinkOrder {
    /// Find the partner's active member, and send it `first`. Nothing more is sent until that has been answered.
    Dial {
        /// From `CONNAME`.
        addresses: Vec<String>,
        /// The partner's other members, for when those lead nowhere.
        learned: Vec<String>,
        first: ChannelFrame,
    },
    Send(ChannelFrame),
    /// End the stream, after what has been sent.
    Close,
}

/// Names one read of the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub(crate) u64);

#[derive(Default)]
pub struct Output {
    /// Entries for the log, in order.
    pub proposals: Vec<Bytes>,
    pub outgoing: HashMap<ConnectionId, Outgoing>,
    pub fetches: Vec<(Ticket, Fetch)>,
    /// Ask a majority whether this member still leads, then call [`crate::Engine::confirmed`].
    pub confirm: bool,
    /// In order.
    pub links: Vec<(LinkId, LinkOrder)>,
    /// What an operator should know.
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct Outgoing {
    pub responses: Vec<Response>,
    /// End the stream after these responses.
    pub close: bool,
}

impl Output {
    pub(crate) fn send(&mut self, connection: ConnectionId, event: Event) {
        let responses = &mut self.outgoing.entry(connection).or_default().responses;
        if let (Event::Accepted(next), Some(Response { event: Some(Event::Accepted(run)) })) =
            (&event, responses.last_mut())
            && run.first.checked_add(run.count) == Some(next.first)
        {
            run.count += next.count;
        } else {
            responses.push(Response { event: Some(event) });
        }
    }

    pub(crate) fn order(&mut self, link: LinkId, order: LinkOrder) {
        match &order {
            LinkOrder::Send(ChannelFrame { body: Some(Body::Transfer(_)), .. }) => reach(Point::ChannelBatchLogged),
            LinkOrder::Send(ChannelFrame { body: Some(Body::Confirmation(_)), .. }) => {
                reach(Point::ChannelBatchCommitted)
            }
            _ => {}
        }
        self.links.push((link, order));
    }

    pub(crate) fn close(&mut self, connection: ConnectionId) {
        self.outgoing.entry(connection).or_default().close = true;
    }
}

/// The answer to request `number`.
pub(crate) fn answer(number: u64, result: Result<(), Refusal>) -> Event {
    match result {
        Ok(()) => Event::Accepted(Accepted { first: number, count: 1 }),
        Err(refusal) => Event::Refused(Refused { number, refusal: Some(refusal), transient: false }),
    }
}

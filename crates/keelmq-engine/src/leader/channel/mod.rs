//! Message channels: moving messages to other queue managers, once each and in order.
//!
//! The sender logs which messages it is about to send, with consecutive numbers, and they are then *in doubt*. The
//! receiver commits messages together with the last number. On every new stream it logs that it has let go of the
//! older one, and says which number it has reached; the sender removes the messages up to it, and frees the rest.

mod arrival;
mod control;
mod definition;
mod doubt;
mod events;
mod partner;
mod receiver;
mod requester;
mod sender;
mod sending;
mod settings;
mod status;
mod welcome;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) use control::is_from;
use keelmq_model::channel_frame::Body;
use keelmq_model::records::{ChannelRow, PartnerRow};
use keelmq_model::{
    ChannelFrame, End, Namespace, Object, ObjectKind, PROTOCOL_VERSION, QUEUE_MANAGER_INSERT, Reason, Refusal,
};
use partner::Partner;
use receiver::Receiver;
use requester::Requester;
use sender::{LEAST_RUN_MS, Sender};
pub(super) use settings::{CLUSTER_QUEUE_PREFIX, cluster_queue_name, message_limit};

use super::agenda::Duty;
use super::journal::Followup;
use super::table::{Table, name_in};
use super::{Caller, Leader};
use crate::output::answer;
use crate::state::State;
use crate::{LinkId, LinkOrder};

/// How much is kept of what a partner says about itself, and about a problem.
const MOST_MEMBERS: usize = 16;
const ADDRESS_BYTES: usize = 264;
const DETAIL_BYTES: usize = 2000;

/// What a stream is for.
enum Link {
    Sending(Arc<str>),
    Receiving(Box<Receiver>),
    /// A requester has called, and awaits an offer.
    Requesting(Arc<str>),
    /// With the channel.
    Pinging(Asker, Arc<str>),
}

/// Who waits for the answer to a ping.
pub(crate) enum Asker {
    Session(Caller),
    /// The command server, by its number for the ping.
    Request(u64),
}

#[derive(Default)]
pub(super) struct Channels {
    links: BTreeMap<LinkId, Link>,
    /// Of the streams whose other ends have been heard.
    proven: BTreeMap<LinkId, Partner>,
    last_dialed: u64,
    senders: BTreeMap<Arc<str>, Sender>,
    /// By the name of their transmission queue.
    by_queue: BTreeMap<String, BTreeSet<Arc<str>>>,
    requesters: BTreeMap<Arc<str>, Requester>,
    /// Of the channels that have no sender.
    rows: BTreeMap<String, ChannelRow>,
    partners: BTreeMap<Vec<u8>, PartnerRow>,
    /// Where this queue manager's members are.
    pub(super) members: Vec<String>,
}

impl Channels {
    pub(super) fn is_stopped(&self, name: &str) -> bool {
        self.rows.get(name).is_some_and(|row| row.stopped)
    }

    /// The members' addresses, if there are several. One alone is where its partners' `CONNAME` leads.
    pub(super) fn several_members(&self) -> Vec<String> {
        if self.members.len() > 1 { self.members.clone() } else { Vec::new() }
    }
}

impl Leader {
    pub(super) fn inherit_channels(&mut self, state: &State) {
        self.channels.partners = Table::Partners.decoded(state).map(|(key, row)| (key.into(), row)).collect();
        self.channels.rows = Table::Channels.decoded(state).map(|(key, row)| (name_in(&key), row)).collect();
        let sending = self.channels.rows.iter().filter(|(_, row)| row.definition.is_some());
        for name in sending.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.define_sender(&name);
        }
        self.inherit_doubts(state);
    }

    pub(super) fn channels_hear_of(&mut self, object: &Object) {
        match object.kind() {
            // One of any type hides a cluster receiver that has its name.
            kind if kind.namespace() == Some(Namespace::Channel) => {
                self.redefined.insert(object.name.clone());
                self.agenda.now(Duty::Requester(object.name.as_str().into()));
            }
            ObjectKind::LocalQueue => self.stir_senders(&object.name),
            _ => {}
        }
    }

    /// Something has happened on a transmission queue.
    pub(super) fn stir_senders(&mut self, queue: &str) {
        for name in self.channels.by_queue.get(queue).into_iter().flatten() {
            self.agenda.now(Duty::Sender(name.clone()));
        }
    }

    /// The channel that serves a transmission queue, or blank.
    pub(super) fn sender_of(&self, queue: &str) -> &str {
        self.channels.by_queue.get(queue).and_then(BTreeSet::first).map_or("", |name| name)
    }

    /// Delivery has been held or released.
    pub(super) fn stir_channels(&mut self) {
        let senders = self.channels.senders.keys().cloned().map(Duty::Sender);
        let duties = senders.chain(self.channels.links.keys().copied().map(Duty::Receiver));
        duties.for_each(|duty| self.agenda.now(duty));
    }

    pub(crate) fn link_frame(&mut self, link: LinkId, frame: ChannelFrame, state: &State) {
        let ChannelFrame { body: Some(body), wire_bytes, peer, proof, .. } = frame else { return };
        let partner = Partner { proof: proof.map(|proof| *proof).unwrap_or_default(), peer, name: String::new() };
        if self.channels.links.contains_key(&link) && !self.channels.proven.contains_key(&link) {
            if let Err(refusal) = self.authorize_callee(link, &partner) {
                return self.drop_callee(link, refusal);
            }
            self.channels.proven.insert(link, partner.clone());
        }
        match (self.channels.links.get(&link), body) {
            (None, _) if matches!(link, LinkId::Dialed(_)) => {}
            (None | Some(Link::Requesting(_)), Body::Offer(offer)) => self.offered(link, &offer, partner),
            (None, Body::Request(caller)) => self.requested(link, &caller, partner),
            (None, Body::Ping(caller)) => {
                let refusal = self.admit_partner(&caller, &partner).and_then(|_| self.receiving_channel(&caller)).err();
                self.end_link(link, End { refusal, ..End::default() });
            }
            // It was on its way when we closed the stream.
            (None, _) => self.order(link, LinkOrder::Close),
            (Some(Link::Sending(_) | Link::Receiving(_)), Body::Gossip(gossip)) => {
                if let Err(refusal) = self.gossip(link, gossip) {
                    self.break_link(link, refusal);
                }
            }
            (Some(Link::Sending(name)), body) => self.sender_hears(&name.clone(), body),
            (Some(Link::Receiving(_)), Body::Transfer(transfer)) => self.transferred(link, transfer, wire_bytes, state),
            (Some(Link::Receiving(_)), Body::Census(census)) => self.census_came(link, census),
            (Some(_), Body::End(end)) => {
                self.link_ended(link, end.refusal);
                self.order(link, LinkOrder::Close);
            }
            (Some(_), _) => self.break_link(link, out_of_place()),
        }
        self.journal.cut_if_full();
    }

    pub(crate) fn link_closed(&mut self, link: LinkId, cause: &str) {
        self.link_ended(link, Some(Reason::HOST_NOT_AVAILABLE.because(cause)));
    }

    fn link_ended(&mut self, link: LinkId, refusal: Option<Refusal>) {
        let refusal = refusal.map(shortened);
        self.receiver_ending(link, refusal.as_ref());
        match self.forget_link(link) {
            Some(Link::Sending(name)) => self.sender_hears(&name, Body::End(End { refusal, ..End::default() })),
            Some(Link::Requesting(name)) => self.request_ended(&name, refusal),
            Some(Link::Pinging(Asker::Request(ping), _)) => self.request_pinged(ping, refusal.map_or(Ok(()), Err)),
            Some(Link::Pinging(Asker::Session(caller), _)) => {
                self.output.send(caller.connection, answer(caller.number, refusal.map_or(Ok(()), Err)));
            }
            Some(Link::Receiving(_)) | None => {}
        }
    }

    /// Ends a stream whose other end has broken a rule.
    fn break_link(&mut self, link: LinkId, refusal: Refusal) {
        self.link_ended(link, Some(refusal.clone()));
        self.end_link(link, End { refusal: Some(refusal), ..End::default() });
    }

    fn forget_link(&mut self, link: LinkId) -> Option<Link> {
        self.channels.proven.remove(&link);
        let forgotten = self.channels.links.remove(&link)?;
        self.cluster_link_down(link);
        self.cancel_arrival(link);
        if let Link::Receiving(receiver) = &forgotten {
            let run_ms = self.time.wall_ms.saturating_sub(receiver.counts.started_ms);
            self.after_ms(LEAST_RUN_MS.saturating_sub(run_ms), Duty::Requester(receiver.channel.as_str().into()));
        }
        Some(forgotten)
    }

    fn end_link(&mut self, link: LinkId, end: End) {
        self.receiver_ending(link, end.refusal.as_ref());
        self.forget_link(link);
        self.tell(link, Body::End(end));
        self.order(link, LinkOrder::Close);
    }

    fn dial(&mut self, purpose: Link, addresses: Vec<String>, learned: Vec<String>, first: Body) -> LinkId {
        self.channels.last_dialed += 1;
        let link = LinkId::Dialed(self.channels.last_dialed);
        self.channels.links.insert(link, purpose);
        let first = ChannelFrame { body: Some(first), ..ChannelFrame::default() };
        self.order(link, LinkOrder::Dial { addresses, learned, first });
        link
    }

    /// Sends a frame once all that is in the journal has been committed.
    pub(super) fn tell(&mut self, link: LinkId, body: Body) {
        self.order(link, LinkOrder::Send(ChannelFrame { body: Some(body), ..ChannelFrame::default() }));
    }

    fn order(&mut self, link: LinkId, order: LinkOrder) {
        if let Some(Followup::Link(link, order)) = self.journal.then_or_now(Followup::Link(link, Box::new(order))) {
            self.output.order(link, *order);
        }
    }

    /// Who we are, for a first frame.
    fn introduction(&self, channel: &Object, partner: &str) -> keelmq_model::Caller {
        keelmq_model::Caller {
            protocol_version: PROTOCOL_VERSION,
            channel: channel.name.clone(),
            queue_manager: self.manager.name.clone(),
            identity: self.manager.created_ms,
            partner: partner.into(),
            cluster: settings::is_cluster(channel),
            members: self.channels.several_members(),
        }
    }

    /// A manual cluster sender need not know the name of its full repository.
    fn called_name(&self, caller: &keelmq_model::Caller) -> String {
        format!("{:.20}", format!("{:.64}", caller.channel).replace(QUEUE_MANAGER_INSERT, &self.manager.name))
    }

    /// The channel that a caller asks for, if it is of one of these kinds.
    fn called_channel(&self, caller: &keelmq_model::Caller, kinds: &[ObjectKind]) -> Result<&Object, Refusal> {
        let here = &self.manager.name;
        let name = &self.called_name(caller);
        if caller.protocol_version != PROTOCOL_VERSION {
            let detail = format!("{here} speaks protocol version {PROTOCOL_VERSION}, not {}", caller.protocol_version);
            return Err(Reason::UNEXPECTED_ERROR.because(detail));
        }
        if !caller.partner.is_empty() && caller.partner != *here {
            let detail = format!("the address leads to queue manager {here}, not to {:.48}", caller.partner);
            return Err(Reason::Q_MGR_NAME_ERROR.because(detail));
        }
        match self.object_named(Namespace::Channel, name).filter(|it| !it.is_template() && caller.channel.len() <= 20) {
            Some(_) if self.mode.delivery_held => {
                Err(Reason::CHANNEL_NOT_AVAILABLE.because(format!("delivery is held at {here}")))
            }
            Some(channel) if kinds.contains(&channel.kind()) => Ok(channel),
            Some(channel) => Err(Reason::UNKNOWN_CHANNEL_NAME.because(format!(
                "channel {name} at {here} has CHLTYPE({}), which does not suit this end",
                channel.text("CHLTYPE")
            ))),
            None => Err(Reason::UNKNOWN_CHANNEL_NAME.because(format!("{here} has no channel {name}"))),
        }
    }

    fn stopped_here(&self, channel: &str) -> Refusal {
        Reason::CHANNEL_NOT_AVAILABLE.because(format!("channel {channel} is stopped at {}", self.manager.name))
    }
}

fn out_of_place() -> Refusal {
    Reason::UNEXPECTED_ERROR.because("the partner broke the channel protocol: a frame is out of its place")
}

fn shortened(mut refusal: Refusal) -> Refusal {
    refusal.detail.truncate(refusal.detail.floor_char_boundary(DETAIL_BYTES));
    refusal
}

fn kept_members(members: &[String]) -> Vec<String> {
    members.iter().filter(|address| address.len() <= ADDRESS_BYTES).take(MOST_MEMBERS).cloned().collect()
}

/// What one run of a channel has moved.
#[derive(Clone, Copy, Default)]
struct Counts {
    messages: u64,
    bytes: u64,
    batches: u64,
    started_ms: u64,
    last_message_ms: u64,
    /// The messages, bytes and batches that statistics have heard of.
    recorded: [u64; 3],
}

/// The pause before another attempt to connect. It grows with the outage, but not past a second.
fn retry_pause_ms(outage_ms: u64) -> u64 {
    (outage_ms / 8).clamp(10, 1000)
}

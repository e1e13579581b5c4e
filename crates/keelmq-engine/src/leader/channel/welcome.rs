//! Answering a sender's offer: whether its numbers and ours agree.

use keelmq_model::channel_frame::Body;
use keelmq_model::records::PartnerRow;
use keelmq_model::{Agreement, Caller, Compression, End, Object, ObjectKind, Offer, Reason, Refusal};

use super::Link;
use super::partner::Partner;
use super::receiver::Receiver;
use crate::LinkId;
use crate::leader::Leader;
use crate::leader::table::{Table, named_key};

/// Pairs of a channel and a sending queue manager whose numbers are kept.
const MOST_PARTNERS: usize = 100_000;

impl Leader {
    pub(super) fn receiving_channel(&self, caller: &Caller) -> Result<&Object, Refusal> {
        let kinds: &[_] = if caller.cluster {
            &[ObjectKind::ClusterReceiverChannel]
        } else {
            &[ObjectKind::ReceiverChannel, ObjectKind::RequesterChannel]
        };
        let channel = self.called_channel(caller, kinds)?;
        if self.channels.is_stopped(&channel.name) { Err(self.stopped_here(&channel.name)) } else { Ok(channel) }
    }

    pub(super) fn offered(&mut self, link: LinkId, offer: &Offer, partner: Partner) {
        let caller = offer.caller.clone().unwrap_or_default();
        let key = named_key(&caller.channel, caller.queue_manager.as_bytes());
        let admitted = self.admit_partner(&caller, &partner);
        let found = admitted.and_then(|identity| Ok((identity, self.receiving_channel(&caller)?)));
        let checked = found.map_err(|refusal| (refusal, false)).and_then(|(identity, channel)| {
            Ok((identity, channel.clone(), self.check_numbers(offer, &caller, self.channels.partners.get(&key))?))
        });
        let (identity, channel, row) = match checked {
            Ok(checked) => checked,
            // The offer may be an old one that was delayed, so any current stream is left alone.
            Err((refusal, stop)) => {
                if stop {
                    self.output.warnings.push(format!("channel {} is refused: {}", caller.channel, refusal.detail));
                }
                self.link_ended(link, Some(refusal.clone()));
                return self.end_link(link, End { refusal: Some(refusal), stop, received: None });
            }
        };
        for older in self.receivers().filter(|(_, other)| other.key == key).map(|(id, _)| id).collect::<Vec<_>>() {
            let refusal = Reason::CONNECTION_BROKEN.because("a later stream has replaced this one");
            self.end_link(older, End { refusal: Some(refusal), ..End::default() });
        }
        // Logged although it may be unchanged: only a member that still leads may say what it has not received.
        self.journal.set_row(Table::Partners, &key, &row);
        self.channels.partners.insert(key.clone(), row);

        let mut receiver = Receiver::new(&channel, key, caller.queue_manager.clone(), row, identity, self.time.wall_ms);
        receiver.peer.clone_from(&partner.peer);
        self.channels.proven.insert(link, Partner { name: caller.queue_manager.clone(), ..partner });
        let settings = &receiver.settings;
        let shared = offer.compressions().find(|method| settings.compressions.contains(method));
        receiver.compression = shared.unwrap_or(Compression::None);
        let agreement = Agreement {
            queue_manager: self.manager.name.clone(),
            identity: self.manager.created_ms,
            received: row.received,
            batch_messages: receiver.settings.batch_messages as u32,
            message_bytes: receiver.settings.message_bytes as u32,
            compression: receiver.compression.into(),
            members: self.channels.several_members(),
            character_set: self.settings.character_set,
        };
        self.receiver_started(&receiver);
        self.channels.links.insert(link, Link::Receiving(Box::new(receiver)));
        self.tell(link, Body::Agreement(agreement));
        self.request_answered(&caller);
        if caller.cluster {
            self.cluster_link_up(link, &caller.queue_manager, caller.identity, None);
        }
    }

    /// Where the receiver stands after this offer. The error says whether the sender must stop.
    fn check_numbers(
        &self,
        offer: &Offer,
        caller: &Caller,
        known: Option<&PartnerRow>,
    ) -> Result<PartnerRow, (Refusal, bool)> {
        let (here, there) = (&self.manager.name, &caller.queue_manager);
        let replaced = |name| {
            let detail = format!("{name} was restored from a backup or made anew since the channel last ran");
            Err((Reason::RECONNECT_QMID_MISMATCH.because(detail), true))
        };
        let out_of_step = |has: String| {
            let (confirmed, sent) = (offer.confirmed, offer.sent);
            let detail =
                format!("{there} has sent {sent} messages, of which {confirmed} were confirmed, but {here} {has}");
            Err((Reason::MSG_SEQ_NUMBER_ERROR.because(detail), true))
        };
        // A run must start low enough that its numbers never overflow.
        let is_unused = offer.sent == offer.confirmed && offer.partner_identity == 0 && offer.sent < u64::MAX / 2;
        let fresh = PartnerRow { run: offer.run, identity: caller.identity, received: offer.confirmed };
        match known {
            _ if ![0, self.manager.created_ms].contains(&offer.partner_identity) => replaced(here),
            Some(row) if row.identity != caller.identity && !(offer.reset && is_unused) => replaced(there),
            Some(row) if row.identity != caller.identity => Ok(fresh),
            Some(_) if keelmq_faults::is_mutant(keelmq_faults::Mutant::ForgetLastNumber) => Ok(fresh),
            Some(row) if row.run > offer.run => out_of_step("knows of a later RESET CHANNEL".into()),
            Some(row) if row.run == offer.run && (offer.confirmed..=offer.sent).contains(&row.received) => Ok(*row),
            Some(row) if row.run == offer.run => out_of_step(format!("has received {}", row.received)),
            None if self.channels.partners.len() >= MOST_PARTNERS => {
                Err((Reason::RESOURCE_PROBLEM.because(format!("{here} has {MOST_PARTNERS} sending partners")), false))
            }
            _ if is_unused => Ok(fresh),
            _ => out_of_step("has no record of them".into()),
        }
    }
}

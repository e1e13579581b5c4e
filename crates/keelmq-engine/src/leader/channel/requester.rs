//! Requesters, which start a channel from its receiving end.

use std::sync::Arc;

use keelmq_model::channel_frame::Body;
use keelmq_model::{Caller, End, Namespace, ObjectKind, Reason, Refusal};

use super::partner::Partner;
use super::settings::ChannelSettings;
use super::{Link, kept_members, retry_pause_ms};
use crate::LinkId;
use crate::leader::Leader;
use crate::leader::agenda::Duty;

/// One that is started, and has no running stream.
#[derive(Default)]
pub(super) struct Requester {
    pub(super) link: Option<LinkId>,
    since_ms: u64,
    next_attempt_ms: u64,
    pub(super) problem: String,
}

impl Leader {
    pub(crate) fn tend_requester(&mut self, name: &Arc<str>) {
        let row = self.channels.rows.get(&**name).filter(|row| row.started && !row.stopped);
        let channel =
            self.object_named(Namespace::Channel, name).filter(|it| it.kind() == ObjectKind::RequesterChannel);
        let is_running = || self.receivers().any(|(_, receiver)| receiver.channel == **name);
        let Some((row, channel)) = row.zip(channel).filter(|_| !is_running()) else {
            let link = self.channels.requesters.remove(name).and_then(|requester| requester.link);
            if let Some(link) = link.filter(|link| matches!(self.channels.links.get(link), Some(Link::Requesting(_)))) {
                self.forget_link(link);
                self.order(link, crate::LinkOrder::Close);
            }
            return;
        };
        let (addresses, learned) = (ChannelSettings::from(channel).addresses, row.members.clone());
        let (request, since_ms) = (Body::Request(self.introduction(channel, "")), self.time.steady_ms);
        let requester =
            self.channels.requesters.entry(name.clone()).or_insert(Requester { since_ms, ..Requester::default() });
        if since_ms < requester.next_attempt_ms {
            self.agenda.at(requester.next_attempt_ms, Duty::Requester(name.clone()));
        } else if requester.link.is_none_or(|link| !self.channels.links.contains_key(&link)) {
            let link = self.dial(Link::Requesting(name.clone()), addresses, learned, request);
            self.channels.requesters.entry(name.clone()).and_modify(|requester| requester.link = Some(link));
        }
    }

    /// Without a refusal, the partner is a sender that calls back, and from now on keeps the channel running itself.
    pub(super) fn request_ended(&mut self, name: &Arc<str>, refusal: Option<Refusal>) {
        let (Some(requester), now_ms) = (self.channels.requesters.get_mut(name), self.time.steady_ms) else { return };
        (requester.link, requester.next_attempt_ms) = (None, now_ms + retry_pause_ms(now_ms - requester.since_ms));
        match refusal {
            Some(refusal) => requester.problem = refusal.detail,
            None => self.change_row(name, |row| row.started = false),
        }
        self.agenda.now(Duty::Requester(name.clone()));
    }

    /// An offer has been agreed, perhaps for a requester.
    pub(super) fn request_answered(&mut self, caller: &Caller) {
        if self.channels.requesters.contains_key(caller.channel.as_str()) {
            self.change_row(&caller.channel, |row| row.members = kept_members(&caller.members));
            self.agenda.now(Duty::Requester(caller.channel.as_str().into()));
        }
    }

    /// A server answers on the requester's stream. A sender calls back, to the address that it was given.
    pub(super) fn requested(&mut self, link: LinkId, caller: &Caller, partner: Partner) {
        let kinds = [ObjectKind::ServerChannel, ObjectKind::SenderChannel];
        let kind = self.admit_partner(caller, &partner).and_then(|_| Ok(self.called_channel(caller, &kinds)?.kind()));
        let stopped = self.stopped_here(&caller.channel);
        let answer = kind.and_then(|kind| {
            let answer = self.with_sender(&caller.channel, |leader, sender| {
                leader.agenda.now(Duty::Sender(sender.name.clone()));
                if sender.row.stopped {
                    return Err(Refusal { detail: format!("{} {}", stopped.detail, sender.row.problem), ..stopped });
                }
                if kind == ObjectKind::SenderChannel {
                    (sender.row.started, sender.eager, sender.next_attempt_ms) = (true, true, 0);
                    leader.log_sender(sender);
                    return Ok(None);
                }
                if !["", &caller.queue_manager].contains(&sender.partner()) {
                    let detail =
                        format!("channel {} sends to another queue manager; RESET CHANNEL frees it", sender.name);
                    return Err(Reason::Q_MGR_NAME_ERROR.because(detail));
                }
                leader.hang_up(sender, End::default());
                let offer = leader.offer(sender, true);
                let problem = if sender.row.stopped { &sender.row.problem } else { &sender.problem };
                let offer = offer.ok_or_else(|| Reason::CHANNEL_NOT_AVAILABLE.because(problem))?;
                (sender.link, sender.peer) = (Some(link), partner.peer.clone());
                leader.channels.proven.insert(link, Partner { name: caller.queue_manager.clone(), ..partner });
                leader.channels.links.insert(link, Link::Sending(sender.name.clone()));
                Ok(Some(offer))
            });
            answer.unwrap_or_else(|| Err(Reason::CHANNEL_NOT_AVAILABLE.into()))
        });
        match answer {
            Ok(Some(offer)) => self.tell(link, offer),
            answer => self.end_link(link, End { refusal: answer.err(), ..End::default() }),
        }
    }
}

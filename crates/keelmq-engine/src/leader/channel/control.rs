//! START, STOP, PING, RESET and RESOLVE CHANNEL.

use keelmq_model::channel_frame::Body;
use keelmq_model::records::ChannelRow;
use keelmq_model::{Command, End, Namespace, ObjectKind, Reason, Refusal, Verb};

use super::sender::Sender;
use super::{Asker, Link};
use crate::leader::Leader;
use crate::leader::agenda::Duty;
use crate::leader::table::{Table, named_key};
use crate::state::State;

/// Pings that may be unanswered at once.
const MOST_PINGS: usize = 256;

impl Leader {
    pub(crate) fn control_channel(&mut self, command: &Command) -> Result<(), Refusal> {
        self.tend_repository();
        let name = command.name.as_str();
        if let Some(result) = self.with_sender(name, |leader, sender| leader.control_sender(sender, command)) {
            return result;
        }
        let kind = self.object_named(Namespace::Channel, name).ok_or_else(|| no_channel(name))?.kind();
        let stop = |row: &mut ChannelRow| (row.started, row.stopped) = (false, !stops_only_this_run(command));
        match (command.verb(), kind) {
            (Verb::Start, _) => self.change_row(name, |row| (row.started, row.stopped) = (true, false)),
            (Verb::Stop, ObjectKind::ServerConnectionChannel) => {
                self.change_row(name, stop);
                self.dismiss_sessions(name, command.text("CONNAME"));
            }
            (Verb::Stop, _) => {
                self.change_row(name, stop);
                self.end_receivers(name, command.text("QMNAME"), command.text("CONNAME"));
            }
            (
                Verb::Reset,
                ObjectKind::ReceiverChannel | ObjectKind::RequesterChannel | ObjectKind::ClusterReceiverChannel,
            ) => {
                self.end_receivers(name, "", "");
                let prefix = named_key(name, &[]);
                for (key, _) in self.channels.partners.extract_if(.., |key, _| key.starts_with(&prefix)) {
                    self.journal.write_row(Table::Partners, &key, None);
                }
            }
            _ => return Err(wrong_end(name)),
        }
        self.agenda.now(Duty::Requester(name.into()));
        Ok(())
    }

    fn control_sender(&mut self, sender: &mut Sender, command: &Command) -> Result<(), Refusal> {
        let (name, doubt) = (sender.name.clone(), sender.doubt.len());
        match command.verb() {
            Verb::Start => {
                (sender.row.started, sender.row.stopped, sender.row.problem) = (true, false, String::new());
                (sender.eager, sender.next_attempt_ms) = (true, 0);
                // Its retries start again.
                sender.outage_ms =
                    sender.outage_ms.map(|since_ms| since_ms.max(self.time.steady_ms.saturating_sub(1000)));
            }
            Verb::Stop => {
                (sender.row.started, sender.row.stopped) = (false, !stops_only_this_run(command));
                (sender.eager, sender.outage_ms, sender.row.problem) = (false, None, String::new());
                sender.next_attempt_ms = 0;
                if !sender.row.stopped || ["FORCE", "TERMINATE"].contains(&command.text("MODE")) {
                    self.hang_up(sender, End::default());
                }
                self.wind_down(sender);
            }
            Verb::Reset if doubt > 0 => return Err(in_doubt(&name, doubt)),
            Verb::Reset => {
                self.hang_up(sender, End::default());
                (sender.row.members, sender.next_attempt_ms) = (Vec::new(), 0);
                self.begin_run(sender, command.integer("SEQNUM").max(1) as u64 - 1, true);
            }
            Verb::Resolve if sender.flow.is_some() => {
                let detail =
                    format!("channel {name} is running, and settles its own doubt; STOP it with MODE(FORCE) first");
                return Err(Reason::OBJECT_IN_USE.because(detail));
            }
            Verb::Resolve if doubt == 0 => {
                return Err(Reason::COMMAND_FAILED.because(format!("channel {name} is not in doubt")));
            }
            Verb::Resolve => {
                // An offer that is on its way gives the old numbers.
                self.hang_up(sender, End::default());
                if command.text("ACTION") == "COMMIT" {
                    self.confirm(sender, sender.sent());
                }
                self.disown(sender);
            }
            _ => return Err(wrong_end(&name)),
        }
        self.log_sender(sender);
        self.agenda.now(Duty::Sender(name));
        Ok(())
    }

    /// The answer comes when the partner's does.
    pub(crate) fn ping_channel(&mut self, asker: Asker, name: &str) -> Result<(), Refusal> {
        self.tend_repository();
        let Some(sender) = self.channels.senders.get(name) else {
            return Err(self
                .object_named(Namespace::Channel, name)
                .map_or_else(|| no_channel(name), |_| wrong_end(name)));
        };
        let (addresses, learned) = sender.addresses();
        if addresses.is_empty() && learned.is_empty() {
            return Err(Reason::HOST_NOT_AVAILABLE.because(format!("channel {name} has no CONNAME")));
        }
        if self.channels.links.values().filter(|link| matches!(link, Link::Pinging(..))).count() >= MOST_PINGS {
            return Err(Reason::RESOURCE_PROBLEM.because(format!("{MOST_PINGS} pings are unanswered")));
        }
        let ping = Body::Ping(self.introduction(&sender.definition, sender.partner()));
        self.dial(Link::Pinging(asker, name.into()), addresses, learned, ping);
        Ok(())
    }

    /// Forgets a channel that is about to be deleted, unless it is in use. A receiver's numbers are kept.
    pub(crate) fn release_channel(&mut self, name: &str, state: &State) -> Result<(), Refusal> {
        self.tend_repository();
        // A cluster sender carries on as an automatic one.
        let sender = self.channels.senders.get(name).filter(|sender| !sender.settings.cluster);
        if let Some(sender) = sender.filter(|sender| !sender.doubt.is_empty()) {
            return Err(in_doubt(name, sender.doubt.len()));
        }
        let is_receiving = self.receivers().any(|(_, receiver)| receiver.channel == name && !receiver.settings.cluster);
        if is_receiving || sender.is_some_and(|sender| sender.flow.is_some()) || self.entrances.count(name) > 0 {
            return Err(Reason::OBJECT_IN_USE.because(format!("channel {name} is running; STOP it first")));
        }
        if sender.is_some() {
            self.remove_sender(name, state);
        } else if self.channels.rows.remove(name).is_some() {
            self.journal.write_row(Table::Channels, name.as_bytes(), None);
        }
        Ok(())
    }

    /// For a channel that has no sender.
    pub(super) fn change_row(&mut self, name: &str, change: impl FnOnce(&mut ChannelRow)) {
        let row = self.channels.rows.entry(name.into()).or_default();
        change(row);
        self.journal.set_row(Table::Channels, name.as_bytes(), row);
    }

    /// Ends a channel's streams from this queue manager and this address. Blank matches any.
    fn end_receivers(&mut self, name: &str, partner: &str, address: &str) {
        let chosen = self.receivers().filter(|(_, receiver)| {
            receiver.channel == name
                && ["", receiver.partner.as_str()].contains(&partner)
                && is_from(&receiver.peer, address)
        });
        for link in chosen.map(|(link, _)| link).collect::<Vec<_>>() {
            self.end_receiver(link, self.stopped_here(name), false);
        }
    }
}

/// Whether a peer, with or without its port, is at the host that a `CONNAME` gives. Blank matches any.
pub(crate) fn is_from(peer: &str, connection: &str) -> bool {
    let host = |text| Some(keelmq_model::parse_address(text).ok()?.rsplit_once(':')?.0.to_owned());
    connection.is_empty() || host(peer).is_some_and(|peer| Some(peer) == host(connection))
}

/// As in IBM MQ, naming a partner implies `STATUS(INACTIVE)`.
fn stops_only_this_run(command: &Command) -> bool {
    match command.text("STATUS") {
        "" => !command.text("QMNAME").is_empty() || !command.text("CONNAME").is_empty(),
        status => status == "INACTIVE",
    }
}

fn no_channel(name: &str) -> Refusal {
    Reason::UNKNOWN_OBJECT_NAME.because(format!("there is no channel {name}"))
}

fn wrong_end(name: &str) -> Refusal {
    Reason::OPTION_NOT_VALID_FOR_TYPE.because(format!("that is done at a sending end, and channel {name} is not one"))
}

fn in_doubt(name: &str, count: usize) -> Refusal {
    Reason::OBJECT_IN_USE.because(format!(
        "channel {name} has {count} messages in doubt; let it reach its partner, or use RESOLVE CHANNEL"
    ))
}

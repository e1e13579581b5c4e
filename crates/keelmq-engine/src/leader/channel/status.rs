//! DISPLAY CHSTATUS.

use keelmq_model::{Compression, Namespace, Object, ObjectKind};

use super::Counts;
use super::receiver::Receiver;
use super::sender::{FAILOVER_MS, Sender};
use crate::commands::with_time;
use crate::leader::Leader;
use crate::leader::listing::Window;
use crate::leader::session::Session;
use crate::state::State;

impl Leader {
    pub(crate) fn channel_statuses(&self, prefix: &str, window: &Window, state: &State) -> Vec<Object> {
        let mut statuses = if window.is_first() { self.message_channel_statuses(prefix, state) } else { Vec::new() };
        let sessions = self.entrances.has_any(prefix).then(|| self.sessions_within(window));
        for (_, Session { entrance, meter, connection, .. }) in sessions.into_iter().flatten() {
            if connection.is_none() || entrance.channel.is_empty() || !entrance.channel.starts_with(prefix) {
                continue;
            }
            let status = (self.status_of(&entrance.channel, "RUNNING").with("SUBSTATE", "RECEIVE"))
                .with("CONNAME", entrance.peer.as_str())
                .with("RAPPLTAG", entrance.application.as_str())
                .with("MCAUSER", entrance.identity.principal.name.as_str())
                .with("MSGS", meter.puts.count + meter.gets.count + meter.browses.count)
                .with("BYTSRCVD", meter.puts.bytes)
                .with("BYTSSENT", meter.gets.bytes + meter.browses.bytes);
            statuses.push(with_time(status, ["CHSTADA", "CHSTATI"], entrance.since_ms));
        }
        statuses
    }

    /// One for each stream, and one for each other channel that is stopped or has ever been started.
    pub(crate) fn message_channel_statuses(&self, prefix: &str, state: &State) -> Vec<Object> {
        let senders = self.channels.senders.values().filter(|sender| sender.name.starts_with(prefix));
        let senders = senders.filter(|sender| sender.row.run != 0 || sender.row.stopped || sender.outage_ms.is_some());
        let mut statuses: Vec<_> = senders.map(|sender| self.sender_status(sender, state)).collect();
        let receivers = self.receivers().filter(|(_, receiver)| receiver.channel.starts_with(prefix));
        statuses.extend(receivers.map(|(_, receiver)| self.receiver_status(receiver)));
        for (name, row) in self.channels.rows.iter().filter(|(name, _)| name.starts_with(prefix)) {
            match self.channels.requesters.get(name.as_str()) {
                _ if row.stopped => statuses.push(self.status_of(name, "STOPPED")),
                Some(requester) => statuses.push(with_problem(self.status_of(name, "REQUESTING"), &requester.problem)),
                None => {}
            }
        }
        statuses.sort_by(|left, right| left.name.cmp(&right.name));
        statuses
    }

    /// The STATUS of the sender with this name.
    pub(crate) fn sender_state(&self, name: &str) -> &'static str {
        let Some(sender) = self.channels.senders.get(name) else { return "INACTIVE" };
        let is_new = |since_ms| sender.problem.is_empty() && self.time.steady_ms < since_ms + FAILOVER_MS;
        match (&sender.flow, sender.outage_ms) {
            (Some(_), _) if sender.row.stopped => "STOPPING",
            (None, _) if sender.row.stopped => "STOPPED",
            (Some(_), _) => "RUNNING",
            (None, Some(since_ms)) if is_new(since_ms) => "BINDING",
            (None, Some(_)) => "RETRYING",
            (None, None) => "INACTIVE",
        }
    }

    fn status_of(&self, name: &str, status: &str) -> Object {
        let kind = self.object_named(Namespace::Channel, name).map_or("CLUSSDR", |channel| channel.text("CHLTYPE"));
        Object::new(ObjectKind::ChannelStatus, name).with("CHLTYPE", kind).with("STATUS", status)
    }

    fn sender_status(&self, sender: &Sender, state: &State) -> Object {
        let now_ms = self.time.steady_ms;
        let depth = self.local_queue(&sender.settings.queue).map_or(0, |(id, view)| view.depth(state.queues.get(&id)));
        let [short, long] = sender.settings.retries_left(sender.outage_ms.map_or(0, |since_ms| now_ms - since_ms));
        let wrapped = |number: u64| {
            number.checked_sub(1).map_or(0, |it| it % sender.definition.integer("SEQWRAP").max(1) as u64 + 1)
        };
        let address = Some(sender.definition.text("CONNAME")).filter(|text| !text.is_empty()).unwrap_or(&sender.peer);
        let status = (self.status_of(&sender.name, self.sender_state(&sender.name)))
            .with("CONNAME", address)
            .with("RQMNAME", sender.partner())
            .with("XMITQ", sender.settings.queue.as_str())
            .with("XQMSGSA", depth)
            .with("INDOUBT", !sender.doubt.is_empty())
            .with("CURMSGS", sender.doubt.len() as u64)
            .with("CURSEQNO", wrapped(sender.sent()))
            .with("LSTSEQNO", wrapped(sender.row.confirmed))
            .with("SHORTRTS", short)
            .with("LONGRTS", long)
            .with("STOPREQ", sender.row.stopped && sender.flow.is_some());
        let status = with_counts(status, sender.counts, "BYTSSENT");
        let Some(flow) = &sender.flow else {
            let problem = match () {
                () if self.mode.delivery_held => "delivery is held until an operator runs `keelmq delivery release`",
                () if sender.row.stopped => &sender.row.problem,
                () => &sender.problem,
            };
            return with_problem(status.with("SUBSTATE", ""), problem);
        };
        let is_disabled = self.local_queue(&sender.settings.queue).is_some_and(|(_, view)| !view.settings.get_enabled);
        let problem = match &flow.paused {
            Some(refusal) => format!("the partner cannot put the next message yet: {refusal}"),
            None if sender.is_silent(now_ms) => "the partner does not answer".into(),
            None if is_disabled => "the transmission queue has GET(DISABLED)".into(),
            None => String::new(),
        };
        let status = (status.with("SUBSTATE", if sender.doubt.is_empty() { "MQGET" } else { "RECEIVE" }))
            .with("BATCHSZ", flow.batch_messages as u64)
            .with("MAXMSGL", flow.message_bytes as u64)
            .with("COMPMSG", word(flow.compression));
        with_problem(status, &problem)
    }

    fn receiver_status(&self, receiver: &Receiver) -> Object {
        let status = (self.status_of(&receiver.channel, if receiver.paused.is_some() { "PAUSED" } else { "RUNNING" }))
            .with("SUBSTATE", if receiver.paused.is_some() { "MQPUT" } else { "RECEIVE" })
            .with("CONNAME", receiver.peer.as_str())
            .with("RQMNAME", receiver.partner.as_str())
            .with("INDOUBT", false)
            .with("CURMSGS", receiver.waiting() as u64)
            .with("CURSEQNO", receiver.row.received + receiver.waiting() as u64)
            .with("LSTSEQNO", receiver.row.received)
            .with("BATCHSZ", receiver.settings.batch_messages as u64)
            .with("MAXMSGL", receiver.settings.message_bytes as u64)
            .with("COMPMSG", word(receiver.compression));
        let problem = receiver.paused.as_ref().map(|(_, refusal)| refusal.to_string()).unwrap_or_default();
        with_problem(with_counts(status, receiver.counts, "BYTSRCVD"), &problem)
    }
}

fn with_counts(status: Object, counts: Counts, direction: &str) -> Object {
    let status = (status.with("MSGS", counts.messages).with("BATCHES", counts.batches))
        .with("BYTSSENT", 0_u64)
        .with("BYTSRCVD", 0_u64)
        .with(direction, counts.bytes);
    with_time(
        with_time(status, ["CHSTADA", "CHSTATI"], counts.started_ms),
        ["LSTMSGDA", "LSTMSGTI"],
        counts.last_message_ms,
    )
}

fn with_problem(status: Object, problem: &str) -> Object {
    if problem.is_empty() { status } else { status.with("PROBLEM", problem) }
}

fn word(compression: Compression) -> &'static str {
    match compression {
        Compression::None => "NONE",
        Compression::Lz4 => "LZ4FAST",
        Compression::ZlibFast => "ZLIBFAST",
        Compression::ZlibHigh => "ZLIBHIGH",
    }
}

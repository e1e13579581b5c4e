//! Reports of arrival, delivery, expiry and failure. Each is logged with what it reports.

use keelmq_model::message_type::REPORT;
use keelmq_model::{Descriptor, Envelope, Id, PackedMessage, TRANSMISSION_FORMAT, feedback, limits, report};

use super::Leader;
use super::place::{Parcel, Space};
use crate::state::State;

/// What a report has of the body, unless it is asked for all.
pub(super) const DATA_BYTES: usize = 100;
const APPLICATION_TYPE_QUEUE_MANAGER: u32 = 7;

#[derive(Clone, Copy)]
pub(super) enum Occasion {
    Arrival,
    Delivery,
    Expiry,
    /// With the reason code.
    Exception(u32),
}

impl Occasion {
    /// The option that asks for it, and its feedback code. The option's next two bits ask for data, and for all.
    fn codes(self) -> (u32, u32) {
        match self {
            Self::Arrival => (report::COA, feedback::COA),
            Self::Delivery => (report::COD, feedback::COD),
            Self::Expiry => (report::EXPIRATION, feedback::EXPIRATION),
            Self::Exception(reason) => (report::EXCEPTION, reason),
        }
    }
}

impl Leader {
    /// Reports on a message that expired on any queue, a transmission queue too.
    pub(super) fn report_expiry(&mut self, queue: u64, message: &PackedMessage, state: &State) {
        let is_addressed = self.views.get(&queue).is_some_and(|view| view.settings.transmission);
        let body = message.shared_body();
        let inner = Envelope::open(&body).ok().filter(|_| is_addressed).map(|(_, inner)| inner);
        if inner.as_ref().unwrap_or(message).wants_reports() {
            self.report(inner.as_ref().unwrap_or(message), Occasion::Expiry, state);
        }
    }

    /// Sends a report, if the message asks for one on this occasion.
    pub(super) fn report(&mut self, message: &PackedMessage, occasion: Occasion, state: &State) {
        let (option, feedback) = occasion.codes();
        let asks = |it: &Descriptor| it.report & option != 0 && it.format != TRANSMISSION_FORMAT;
        let Some(original) = message.descriptor().ok().filter(asks) else { return };
        let (has, body) = (|option: u32| original.report & option != 0, message.body());
        let length = match () {
            // One unit of work's reports must fit in its entry.
            () if has(option << 2) && self.journal.open_bytes() + body.len() < limits::UNIT_BYTES => body.len(),
            () if has(option << 1) => body.len().min(DATA_BYTES),
            () => 0,
        };
        let ids = [
            if has(report::PASS_MSG_ID) { message.message_id() } else { self.new_id() },
            if has(report::PASS_CORREL_ID) { message.correlation_id() } else { message.message_id() },
        ];
        let passes = has(report::PASS_DISCARD_AND_EXPIRY);
        let expires_at_ms = match message.expires_at_ms().filter(|_| passes) {
            // As in IBM MQ, the report of an expiry gets a minute.
            Some(time_ms) if time_ms <= self.log_time_ms => self.log_time_ms + 60_000,
            time_ms => time_ms.unwrap_or(0),
        };
        let descriptor = Descriptor {
            message_type: REPORT,
            feedback,
            report: if passes { original.report & report::DISCARD_MSG } else { 0 },
            reply_to_queue: String::new(),
            reply_to_queue_manager: self.manager.name.clone(),
            original_length: original.original_length.or(Some(body.len() as u32)),
            properties: Vec::new(),
            ..self.own_context(original.clone())
        };
        let parcel =
            Parcel::made(PackedMessage::pack(ids, expires_at_ms, &descriptor, &[], &body[..length]), descriptor);
        let (queue, queue_manager) = (&original.reply_to_queue, &original.reply_to_queue_manager);
        let envelope = Envelope { queue, queue_manager, chosen: true, hops: 0 };
        if let Err(refusal) = self.send_or_set_aside(envelope, &parcel, Space::Owed, state) {
            self.output.warnings.push(format!("a report for {queue} can be neither put nor dead-lettered: {refusal}"));
        }
    }

    /// Says that the queue manager put it, just now.
    pub(super) fn own_context(&self, descriptor: Descriptor) -> Descriptor {
        Descriptor {
            put_application_type: APPLICATION_TYPE_QUEUE_MANAGER,
            put_application: format!("{:.28}", self.manager.name),
            origin_data: String::new(),
            put_time_ms: self.time.wall_ms,
            ..descriptor
        }
    }

    /// For a message that the queue manager makes.
    pub(super) fn new_id(&mut self) -> Id {
        self.last_id += 1;
        Id::generated(u128::from(self.manager.created_ms) << 64 | u128::from(self.incarnation()), self.last_id)
    }
}

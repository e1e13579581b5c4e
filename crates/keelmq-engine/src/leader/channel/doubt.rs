//! The messages that a sender has logged as sent, and that its partner has not yet confirmed.

use std::collections::VecDeque;

use keelmq_model::records::DoubtRow;
use keelmq_model::records::record::Effect;

use super::sender::Sender;
use crate::leader::Leader;
use crate::leader::held::Held;
use crate::leader::table::{Table, name_in, named_key};
use crate::state::State;

#[derive(Default)]
pub(super) struct Doubt {
    /// The first has the number after the sender's `confirmed`.
    messages: VecDeque<Held>,
    pub(super) bytes: usize,
    /// The first and last number of each row.
    rows: VecDeque<(u64, u64)>,
}

impl Doubt {
    pub(super) fn len(&self) -> usize {
        self.messages.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    fn push(&mut self, held: Held) {
        self.bytes += held.size as usize;
        self.messages.push_back(held);
    }
}

impl Sender {
    /// The number of the last message that may have been sent.
    pub(super) fn sent(&self) -> u64 {
        self.row.confirmed + self.doubt.len() as u64
    }
}

impl Leader {
    pub(super) fn inherit_doubts(&mut self, state: &State) {
        for (key, row) in Table::Doubts.decoded::<DoubtRow>(state) {
            let Some(sender) = self.channels.senders.get_mut(name_in(&key).as_str()) else { continue };
            sender.doubt.rows.push_back((row.first, row.first + row.messages.len() as u64 - 1));
            // A row stays until the last of its messages is confirmed.
            let confirmed = (sender.row.confirmed + 1).saturating_sub(row.first) as usize;
            for held in row.messages.iter().skip(confirmed).map(Held::from) {
                self.views.entry(held.key.queue).and_modify(|view| _ = view.hold(held.key.position));
                sender.doubt.push(held);
            }
        }
    }

    /// Gives held messages their numbers, and returns the first.
    pub(super) fn log_doubt(&mut self, sender: &mut Sender, messages: Vec<Held>) -> u64 {
        let first = sender.sent() + 1;
        let row = DoubtRow { first, messages: messages.iter().map(Held::dequeue).collect() };
        self.journal.set_row(Table::Doubts, &named_key(&sender.name, &first.to_be_bytes()), &row);
        messages.into_iter().for_each(|held| sender.doubt.push(held));
        sender.doubt.rows.push_back((first, sender.sent()));
        first
    }

    /// Removes the messages up to `received`, which is no more than has been sent.
    pub(super) fn confirm(&mut self, sender: &mut Sender, received: u64) {
        let count = received.saturating_sub(sender.row.confirmed);
        if count == 0 {
            return;
        }
        for held in sender.doubt.messages.drain(..count as usize) {
            sender.doubt.bytes -= held.size as usize;
            self.views.entry(held.key.queue).and_modify(|view| view.meter.got(held.size, self.time.wall_ms));
            self.journal.record(Effect::Dequeue(held.dequeue()));
        }
        self.drop_doubt_rows(sender, received);
        sender.row.confirmed = received;
        (sender.counts.messages, sender.counts.last_message_ms) = (sender.counts.messages + count, self.time.wall_ms);
        self.log_sender(sender);
    }

    /// Frees the messages that are still in doubt. Their numbers will be used again.
    pub(super) fn disown(&mut self, sender: &mut Sender) {
        self.drop_doubt_rows(sender, u64::MAX);
        // At once, because whatever next takes them is logged behind this.
        self.give_back(std::mem::take(&mut sender.doubt).messages.into());
    }

    fn drop_doubt_rows(&mut self, sender: &mut Sender, until: u64) {
        while let Some((first, _)) = sender.doubt.rows.pop_front_if(|(_, last)| *last <= until) {
            self.journal.write_row(Table::Doubts, &named_key(&sender.name, &first.to_be_bytes()), None);
        }
    }
}

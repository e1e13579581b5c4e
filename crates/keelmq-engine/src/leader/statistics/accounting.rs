//! Accounting records: what each session did, in all and on each queue, by the interval and when it ends.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use keelmq_model::attributes::ACCOUNTING_QUEUE;
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Data, Parameter};

use super::{GROUPS_PER_RECORD, figures, record};
use crate::leader::Leader;
use crate::leader::agenda::Duty;
use crate::leader::events::name;
use crate::leader::held::Held;
use crate::leader::listing::ConnectionKey;
use crate::leader::meters::{SessionMeter, Tally};
use crate::leader::place::{Placed, destinations};
use crate::state::State;

#[derive(Default)]
pub(super) struct Accounting {
    /// As in [`super::Statistics`].
    interval: Option<(u64, u64)>,
    /// `ACCTMQI`.
    has_calls: bool,
    /// Those that have `ACCTQ` on.
    pub(super) queues: HashSet<u64>,
    accounts: HashMap<u128, Account>,
}

#[derive(Default)]
struct Account {
    /// How many times it has been written, and when that last was.
    written: i32,
    written_ms: u64,
    /// As far as it has been accounted for.
    meter: SessionMeter,
    /// Each with its name, which outlasts a dynamic queue, and its puts and gets.
    queues: BTreeMap<u64, (String, [Tally; 2])>,
}

impl Leader {
    pub(super) fn plan_accounting(&mut self) {
        let (accounting, has_calls) = (&mut self.statistics.accounting, self.manager.is("ACCTMQI", "ON"));
        if has_calls && !accounting.has_calls {
            self.sessions
                .iter()
                .for_each(|(id, session)| accounting.accounts.entry(*id).or_default().meter = session.meter);
        }
        accounting.has_calls = has_calls;
        self.agenda.forget(Duty::Accounting);
        // What was counted for a queue that has gone is still owed.
        if has_calls || !accounting.queues.is_empty() || !accounting.accounts.is_empty() {
            let (_, since_ms) = *accounting.interval.get_or_insert((self.time.wall_ms, self.time.steady_ms));
            self.agenda.at(since_ms + self.manager.integer("ACCTINT") as u64 * 1000, Duty::Accounting);
        } else {
            accounting.interval = None;
        }
    }

    pub(in crate::leader) fn account_put(&mut self, session: u128, placed: &Placed) {
        if self.statistics.accounting.queues.is_empty() {
            return;
        }
        for enqueue in placed.enqueues() {
            destinations(enqueue).for_each(|(queue, _)| self.account(session, queue, 0, enqueue.size()));
        }
    }

    pub(in crate::leader) fn account_gets(&mut self, session: u128, holds: &[Held]) {
        if !self.statistics.accounting.queues.is_empty() {
            holds.iter().for_each(|held| self.account(session, held.key.queue, 1, held.size as usize));
        }
    }

    fn account(&mut self, session: u128, queue: u64, direction: usize, bytes: usize) {
        let accounting = &mut self.statistics.accounting;
        if !accounting.queues.contains(&queue) {
            return;
        }
        let queues = &mut accounting.accounts.entry(session).or_default().queues;
        let name = || self.views.get(&queue).map_or(String::new(), |view| view.object.name.clone());
        queues.entry(queue).or_insert_with(|| (name(), Default::default())).1[direction].add(bytes);
        if queues.len() >= GROUPS_PER_RECORD {
            self.write_account(session);
        }
    }

    pub(super) fn close_account(&mut self, session: u128) {
        if self.statistics.accounting.interval.is_some() {
            self.write_account(session);
            self.statistics.accounting.accounts.remove(&session);
        }
    }

    pub(in crate::leader) fn write_accounts(&mut self, state: &State) {
        let mut sessions: Vec<_> = self.sessions.keys().copied().collect();
        sessions.sort_unstable();
        for session in sessions {
            self.write_account(session);
            self.write_records(state);
            self.journal.cut_if_full();
        }
        let accounting = &mut self.statistics.accounting;
        accounting.interval = None;
        if !accounting.has_calls && accounting.queues.is_empty() {
            accounting.accounts.clear();
        }
        self.plan_accounting();
    }

    /// A session that has done nothing since its last record gets none.
    fn write_account(&mut self, id: u128) {
        let accounting = &mut self.statistics.accounting;
        let (Some(session), Some((since_ms, _))) = (self.sessions.get(&id), accounting.interval) else { return };
        let account = accounting.accounts.entry(id).or_default();
        let calls = session.meter.since(&std::mem::replace(&mut account.meter, session.meter));
        let calls = Some(calls).filter(|calls| accounting.has_calls && *calls != SessionMeter::default());
        let queues = std::mem::take(&mut account.queues);
        if calls.is_none() && queues.is_empty() {
            return;
        }
        let (entrance, sequence) = (&session.entrance, account.written);
        let since_ms =
            since_ms.max(entrance.since_ms).max(std::mem::replace(&mut account.written_ms, self.time.wall_ms));
        account.written = account.written.wrapping_add(1);
        let connection = hex::decode(ConnectionKey::from(id).whole()).unwrap_or_default();
        let mut head = self.record_head(since_ms);
        head.extend([
            Parameter::new(MQBACF_CONNECTION_ID, Data::Bytes(connection)),
            Parameter::integer(MQIACF_SEQUENCE_NUMBER, sequence),
            Parameter::padded(MQCACF_APPL_NAME, &entrance.application, MQ_APPL_NAME_LENGTH),
            Parameter::padded(MQCACF_USER_IDENTIFIER, &session.opener.principal, MQ_USER_ID_LENGTH),
            Parameter::padded(MQCACH_CHANNEL_NAME, &entrance.channel, MQ_CHANNEL_NAME_LENGTH),
            Parameter::padded(MQCACH_CONNECTION_NAME, &entrance.peer, MQ_CONN_NAME_LENGTH),
        ]);
        if let Some(calls) = calls {
            let parameters = [&head[..], &figures::of_calls(&calls)].concat();
            self.raise(ACCOUNTING_QUEUE, record(MQCFT_ACCOUNTING, MQCMD_ACCOUNTING_MQI, parameters));
        }
        if !queues.is_empty() {
            head.push(Parameter::integer(MQIAMO_OBJECT_COUNT, queues.len() as u64));
            head.extend(queues.into_values().map(|(queue, [puts, gets])| {
                let members = [vec![name(MQCA_Q_NAME, &queue)], figures::of_messages(puts, gets)].concat();
                Parameter::new(MQGACF_Q_ACCOUNTING_DATA, Data::Group(members))
            }));
            self.raise(ACCOUNTING_QUEUE, record(MQCFT_ACCOUNTING, MQCMD_ACCOUNTING_Q, head));
        }
    }
}

//! Workload policies: the rate of puts that raises an event, and the rate that puts are slowed to.
//!
//! A put that is too early is given a turn, and is parked until then with all that its session sends behind it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use keelmq_model::attributes::PERFORMANCE_EVENT_QUEUE;
use keelmq_model::{Object, ObjectKind};
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Parameter, RATE_HIGH, RATE_OK};

use super::Leader;
use super::agenda::Duty;
use super::events::name;

const SECOND_MS: u64 = 1000;
const MILLISECOND_NS: u64 = 1_000_000;
/// Puts may be this far ahead of their turns, since turns can be far closer together than the clock's ticks.
const BURST_NS: u64 = 50 * MILLISECOND_NS;

#[derive(Default)]
pub(super) struct Policies {
    /// By the id of a local queue or of an application policy.
    by_object: HashMap<u64, Policy>,
    /// The ids of all application policies, by name.
    applications: BTreeMap<String, u64>,
    /// The one that applies to each session that has put.
    of_sessions: HashMap<u128, Option<u64>>,
    /// The request that each waiting session has a turn for, and when that is.
    turns: HashMap<u128, (u64, u64)>,
}

#[derive(Default)]
struct Policy {
    /// `RATEHI`.
    high_above: Option<u64>,
    is_high: bool,
    /// Puts in the second that is being measured.
    count: u64,
    since_ms: u64,
    /// Between turns, from `MAXRATE`.
    interval_ns: Option<u64>,
    next_turn_ns: u64,
    /// When the activity log last said that puts are slowed.
    noted_ms: Option<u64>,
}

impl Policy {
    /// When a put may go ahead. No more than `waiting` others can be before it.
    fn take_turn(&mut self, now_ms: u64, waiting: usize) -> Option<u64> {
        let (interval_ns, now_ns) = (self.interval_ns?, now_ms * MILLISECOND_NS);
        // Sessions that left without using their turns hold nobody up.
        let turn_ns = self.next_turn_ns.clamp(now_ns, now_ns + BURST_NS + (waiting as u64 + 1) * interval_ns);
        self.next_turn_ns = turn_ns + interval_ns;
        Some(turn_ns.saturating_sub(BURST_NS).div_ceil(MILLISECOND_NS)).filter(|turn_ms| *turn_ms > now_ms)
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern.is_empty() || pattern.strip_suffix('*').map_or(pattern == text, |prefix| text.starts_with(prefix))
}

impl Leader {
    /// Follows the attributes of a local queue or an application policy, which may be gone.
    pub(super) fn read_policy(&mut self, id: u64) {
        let object = self.object(id).map(|(object, _)| object);
        let rate = |keyword| object.map(|it| it.integer(keyword)).filter(|rate| *rate != i64::MAX).map(|it| it as u64);
        let (high_above, interval_ns) = (rate("RATEHI"), rate("MAXRATE").map(|rate| 1_000_000_000_u64.div_ceil(rate)));
        let old = self.policies.by_object.remove(&id).unwrap_or_default();
        if old.interval_ns.is_some() && old.interval_ns != interval_ns {
            self.cancel_turns();
        }
        if high_above.is_some() || interval_ns.is_some() {
            let next_turn_ns = if old.interval_ns == interval_ns { old.next_turn_ns } else { 0 };
            self.policies.by_object.insert(id, Policy { high_above, interval_ns, next_turn_ns, ..old });
        }
    }

    pub(super) fn read_application_policy(&mut self, id: u64, name: &str) {
        if self.definitions.contains_key(&id) {
            self.policies.applications.insert(name.into(), id);
        } else {
            self.policies.applications.remove(name);
        }
        self.policies.of_sessions.clear();
        self.cancel_turns();
        self.read_policy(id);
    }

    /// Those who wait ask again.
    fn cancel_turns(&mut self) {
        self.policies.turns.drain().for_each(|(session, _)| self.agenda.now(Duty::Parked(session)));
    }

    pub(super) fn policies_forget(&mut self, session: u128) {
        self.policies.of_sessions.remove(&session);
        self.policies.turns.remove(&session);
    }

    /// When a session's parked put may go ahead, if that is yet to come.
    pub(super) fn turn_ms(&self, session: u128) -> Option<u64> {
        self.policies.turns.get(&session).map(|(_, turn_ms)| *turn_ms).filter(|turn_ms| *turn_ms > self.time.steady_ms)
    }

    /// Whether an application's put to this local queue is too early. If so, its session will be woken in time.
    pub(super) fn must_wait(&mut self, session: u128, number: u64, queue: u64) -> bool {
        if self.policies.by_object.is_empty() {
            return false;
        }
        let now_ms = self.time.steady_ms;
        let turn_ms = match self.policies.turns.remove(&session) {
            Some((given_to, turn_ms)) if given_to == number => Some(turn_ms),
            _ => {
                let application = self.application_policy(session);
                application.into_iter().for_each(|id| self.count_put(id));
                [Some(queue), application].into_iter().flatten().filter_map(|id| self.take_turn(id)).max()
            }
        };
        let Some(turn_ms) = turn_ms.filter(|turn_ms| *turn_ms > now_ms) else { return false };
        self.policies.turns.insert(session, (number, turn_ms));
        self.agenda.at(turn_ms, Duty::Parked(session));
        true
    }

    fn take_turn(&mut self, id: u64) -> Option<u64> {
        let (policy, now_ms) = (self.policies.by_object.get_mut(&id)?, self.time.steady_ms);
        let turn_ms = policy.take_turn(now_ms, self.policies.turns.len())?;
        if policy.noted_ms.is_none_or(|noted_ms| now_ms >= noted_ms + SECOND_MS) {
            policy.noted_ms = Some(now_ms);
            if let Some(rate) = self.views.get(&id).map(|view| view.object.integer("MAXRATE")) {
                self.note_queue(id, format!("puts are being slowed to MAXRATE({rate})"));
            }
        }
        Some(turn_ms)
    }

    /// The first, by name, that matches.
    fn application_policy(&mut self, session: u128) -> Option<u64> {
        if self.policies.applications.is_empty() {
            return None;
        }
        *self.policies.of_sessions.entry(session).or_insert_with(|| {
            let entrance = &self.sessions.get(&session)?.entrance;
            let applies = |policy: &Object| {
                matches(policy.text("APPLTAG"), &entrance.application)
                    && matches(&keelmq_model::fold_user(policy.text("USERID")), &entrance.identity.principal.name)
            };
            let mut ids = self.policies.applications.values().copied();
            ids.find(|id| self.definitions.get(id).is_some_and(|definition| applies(&definition.object)))
        })
    }

    /// A message has arrived on this local queue, or has been put under this application policy.
    pub(super) fn count_put(&mut self, id: u64) {
        let Some(policy) = self.policies.by_object.get_mut(&id) else { return };
        let (Some(high_above), now_ms) = (policy.high_above, self.time.steady_ms) else { return };
        if !policy.is_high && now_ms >= policy.since_ms + SECOND_MS {
            (policy.count, policy.since_ms) = (0, now_ms);
        }
        policy.count += 1;
        if !policy.is_high && policy.count > high_above {
            policy.is_high = true;
            self.agenda.at(policy.since_ms + SECOND_MS, Duty::Rate(id));
            self.rate_event(id, RATE_HIGH, &format!("puts have risen above {high_above} a second"));
        }
    }

    /// Ends each second in which the rate counts as high.
    pub(super) fn measure_rate(&mut self, id: u64) {
        let Some(policy) = self.policies.by_object.get_mut(&id).filter(|policy| policy.is_high) else { return };
        let now_ms = self.time.steady_ms;
        let rate = policy.count * SECOND_MS / (now_ms - policy.since_ms).max(SECOND_MS);
        (policy.count, policy.since_ms) = (0, now_ms);
        policy.is_high = policy.high_above.is_some_and(|high_above| rate > high_above);
        if policy.is_high {
            self.after_ms(SECOND_MS, Duty::Rate(id));
        } else {
            self.rate_event(id, RATE_OK, &format!("puts have fallen to {rate} a second"));
        }
    }

    fn rate_event(&mut self, id: u64, reason: i32, words: &str) {
        let Some((object, _)) = self.object(id) else { return };
        let is_queue = object.kind() == ObjectKind::LocalQueue;
        let parameters = vec![
            name(if is_queue { MQCA_BASE_OBJECT_NAME } else { MQCACF_OBJECT_NAME }, &object.name),
            Parameter::integer(MQIACF_AUX_ERROR_DATA_INT_1, object.integer("RATEHI")),
        ];
        if self.manager.is("PERFMEV", "ENABLED") {
            self.raise(PERFORMANCE_EVENT_QUEUE, self.event(MQCMD_PERFM_EVENT, reason, parameters, words));
        }
        if is_queue {
            self.note_queue(id, words);
        }
    }
}

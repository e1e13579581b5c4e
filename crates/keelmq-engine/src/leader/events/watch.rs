//! Performance events: a queue's depth, and how promptly it is served.
//!
//! Each turns itself off and its opposite on, in the queue's attributes. That is logged with the event, so a failover
//! neither repeats one nor forgets to give the next.

use keelmq_model::attributes::{PERFORMANCE_EVENT_QUEUE, Setting};
use keelmq_model::{Object, attributes};
use keelmq_pcf::Parameter;
use keelmq_pcf::numbers::*;

use super::name;
use crate::leader::Leader;
use crate::leader::agenda::Duty;
use crate::state::State;

/// A queue that swings between its limits would otherwise log as many events as messages.
const QUIET_MS: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
enum Alarm {
    High,
    Full,
    Low,
    Unserved,
    Served,
}

/// For a queue that has an event turned on.
#[derive(Default)]
pub(super) struct Watch {
    high_at: Option<u64>,
    low_at: Option<u64>,
    /// The service event that is on, with `QSVCINT`.
    service: Option<(Alarm, u64)>,
    /// Since the last get, or the put that found the queue empty. `None` while it is empty.
    waiting_since_ms: Option<u64>,
    has_timer: bool,
    due: Vec<Alarm>,
    quiet_until_ms: u64,
}

impl Alarm {
    /// The attribute that turns it on, with that value.
    fn switch(self) -> (&'static str, &'static str) {
        match self {
            Self::High => ("QDPHIEV", "ENABLED"),
            Self::Full => ("QDPMAXEV", "ENABLED"),
            Self::Low => ("QDPLOEV", "ENABLED"),
            Self::Unserved => ("QSVCIEV", "HIGH"),
            Self::Served => ("QSVCIEV", "OK"),
        }
    }

    fn is_on(self, queue: &Object) -> bool {
        queue.is(self.switch().0, self.switch().1)
    }

    /// Its reason code, and those that it turns on.
    fn effects(self) -> (i32, &'static [Self]) {
        match self {
            Self::High => (MQRC_Q_DEPTH_HIGH, &[Self::Low]),
            Self::Full => (MQRC_Q_FULL, &[Self::Low]),
            Self::Low => (MQRC_Q_DEPTH_LOW, &[Self::High, Self::Full]),
            Self::Unserved => (MQRC_Q_SERVICE_INTERVAL_HIGH, &[Self::Served]),
            Self::Served => (MQRC_Q_SERVICE_INTERVAL_OK, &[Self::Unserved]),
        }
    }

    fn words(self, queue: &Object) -> String {
        let [most, high, low, interval] = ["MAXDEPTH", "QDEPTHHI", "QDEPTHLO", "QSVCINT"].map(|it| queue.integer(it));
        match self {
            Self::High => format!("its depth rose to {high}% of MAXDEPTH({most})"),
            Self::Full => format!("it is full, at MAXDEPTH({most})"),
            Self::Low => format!("its depth fell to {low}% of MAXDEPTH({most})"),
            Self::Unserved => format!("it has messages, and none has been got for over {interval} ms"),
            Self::Served => format!("a message was got within {interval} ms again"),
        }
    }
}

impl Watch {
    /// Returns whether that is news.
    fn sound(&mut self, alarm: Alarm) -> bool {
        let is_news = !self.due.contains(&alarm);
        self.due.extend(is_news.then_some(alarm));
        is_news
    }
}

impl Leader {
    /// Follows the attributes of a queue, which may be gone.
    pub(super) fn watch_queue(&mut self, id: u64) {
        let queue = self.views.get(&id).map(|view| &view.object).filter(|_| self.manager.is("PERFMEV", "ENABLED"));
        let alarms = [Alarm::High, Alarm::Low, Alarm::Unserved, Alarm::Served];
        let Some(queue) = queue.filter(|queue| alarms.iter().any(|alarm| alarm.is_on(queue))) else {
            if self.events.watches.remove(&id).is_some() {
                self.agenda.forget(Duty::Watch(id));
            }
            return;
        };
        let hundredths = |keyword| (queue.integer("MAXDEPTH") * queue.integer(keyword)) as u64;
        let watch = self.events.watches.entry(id).or_default();
        watch.high_at = Alarm::High.is_on(queue).then(|| hundredths("QDEPTHHI").div_ceil(100));
        watch.low_at = Alarm::Low.is_on(queue).then(|| hundredths("QDEPTHLO") / 100);
        let service = alarms[2..].iter().find(|alarm| alarm.is_on(queue));
        watch.service = service.map(|alarm| (*alarm, queue.integer("QSVCINT") as u64));
        watch.waiting_since_ms.take_if(|_| service.is_none());
        self.agenda.now(Duty::Watch(id));
    }

    /// A message is about to join a queue, and has no reservation.
    pub(in crate::leader) fn watch_arrival(&mut self, id: u64, state: &State) {
        let Some(watch) = self.events.watches.get_mut(&id) else { return };
        let depth = || self.views.get(&id).map_or(0, |view| view.depth(state.queues.get(&id))) + 1;
        let mut is_due = watch.high_at.is_some_and(|high| depth() >= high) && watch.sound(Alarm::High);
        if let Some((alarm, _)) = watch.service {
            watch.waiting_since_ms.get_or_insert(self.time.steady_ms);
            is_due |= alarm == Alarm::Unserved && !std::mem::replace(&mut watch.has_timer, true);
        }
        if is_due {
            self.agenda.now(Duty::Watch(id));
        }
    }

    /// So many messages are about to leave a queue, or more than it has.
    pub(in crate::leader) fn watch_departure(&mut self, id: u64, count: u64, state: &State) {
        let Some(watch) = self.events.watches.get_mut(&id) else { return };
        let (queue, now_ms) = (state.queues.get(&id), self.time.steady_ms);
        let depth = || self.views.get(&id).map_or(0, |view| view.depth(queue));
        let mut is_due = watch.low_at.is_some_and(|low| depth() <= low) && watch.sound(Alarm::Low);
        if let Some((alarm, interval_ms)) = watch.service {
            let is_prompt = watch.waiting_since_ms.is_none_or(|since_ms| now_ms - since_ms <= interval_ms);
            is_due |= is_prompt == (alarm == Alarm::Served) && watch.sound(alarm);
            watch.waiting_since_ms = queue.is_some_and(|queue| queue.depth() > count).then_some(now_ms);
        }
        if is_due {
            self.agenda.now(Duty::Watch(id));
        }
    }

    pub(super) fn watch_overflow(&mut self, id: u64) {
        if self.manager.is("PERFMEV", "ENABLED") && self.views.get(&id).is_some_and(|it| Alarm::Full.is_on(&it.object))
        {
            self.events.watches.entry(id).or_default().sound(Alarm::Full);
            self.agenda.now(Duty::Watch(id));
        }
    }

    pub(in crate::leader) fn tend_watch(&mut self, id: u64, state: &State) {
        let Some(watch) = self.events.watches.get_mut(&id) else { return };
        let now_ms = self.time.steady_ms;
        watch.has_timer = false;
        if watch.service.is_some() && state.queues.get(&id).is_some_and(|queue| queue.depth() > 0) {
            watch.waiting_since_ms.get_or_insert(now_ms);
        }
        // IBM MQ looks only at a put or a get, and so says nothing of a queue that everyone has left.
        if let (Some((Alarm::Unserved, interval_ms)), Some(since_ms)) = (watch.service, watch.waiting_since_ms) {
            if now_ms - since_ms > interval_ms {
                watch.sound(Alarm::Unserved);
            } else {
                watch.has_timer = true;
                self.agenda.at(since_ms + interval_ms + 1, Duty::Watch(id));
            }
        }
        if watch.due.is_empty() {
            return;
        }
        if now_ms < watch.quiet_until_ms {
            return self.agenda.at(watch.quiet_until_ms, Duty::Watch(id));
        }
        watch.quiet_until_ms = now_ms + QUIET_MS;
        for alarm in std::mem::take(&mut watch.due) {
            self.sound_alarm(id, alarm, state);
        }
        self.write_records(state);
    }

    fn sound_alarm(&mut self, id: u64, alarm: Alarm, state: &State) {
        let Some(view) = self.views.get(&id).filter(|view| alarm.is_on(&view.object)) else { return };
        let ((reason, opposites), mut queue) = (alarm.effects(), view.object.clone());
        let (depth, words) = (view.depth(state.queues.get(&id)), alarm.words(&queue));
        let mut parameters = vec![name(MQCA_BASE_OBJECT_NAME, &queue.name)];
        let statistics = self.take_queue_statistics(id, state).unwrap_or_default();
        parameters.extend(["RESETINT", "HIQDEPTH", "MSGSIN", "MSGSOUT"].into_iter().filter_map(|keyword| {
            Some(Parameter::integer(attributes::number_of(statistics.kind(), keyword)?.id, statistics.integer(keyword)))
        }));
        self.raise(PERFORMANCE_EVENT_QUEUE, self.event(MQCMD_PERFM_EVENT, reason, parameters, &words));
        self.note_queue(id, words);
        for (keyword, word) in
            [(alarm.switch().0, "DISABLED")].into_iter().chain(opposites.iter().map(|it| it.switch()))
        {
            // Stored objects leave out defaults.
            if attributes::find(queue.kind(), keyword).is_some_and(|row| row.default == Setting::Text(word)) {
                queue.attributes.remove(keyword);
            } else {
                queue.attributes.insert(keyword.into(), word.into());
            }
        }
        let has_gap = queue.integer("QDEPTHLO") < queue.integer("QDEPTHHI");
        self.set_object(queue);
        // It was drained before the low event was on, and there may be no further get.
        if let Some(watch) = self.events.watches.get_mut(&id).filter(|_| alarm == Alarm::High && has_gap)
            && watch.low_at.is_some_and(|low| depth <= low)
        {
            watch.sound(Alarm::Low);
        }
    }
}

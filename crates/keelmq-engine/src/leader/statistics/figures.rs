//! Counts, as the parameters of statistics and accounting records.
//!
//! IBM MQ gives most as a pair, for non-persistent and for persistent messages. Here every message is kept, so all count
//! as persistent.

use keelmq_pcf::numbers::*;
use keelmq_pcf::{Data, Parameter};

use crate::leader::meters::{QueueMeter, SessionMeter, Tally};

/// Opens and closes are listed by the type of object, from `MQOT_NONE` to `MQOT_SERVICE`.
const OBJECT_TYPES: usize = MQOT_SERVICE as usize + 1;

/// A list of so many zeros, with the count at one place.
pub(super) fn at(id: i32, place: usize, length: usize, count: u64) -> Parameter {
    let count = i32::try_from(count).unwrap_or(i32::MAX);
    Parameter::new(id, Data::Integers((0..length).map(|index| if index == place { count } else { 0 }).collect()))
}

fn wide_pair(id: i32, value: u64) -> Parameter {
    Parameter::new(id, Data::Integers64(vec![0, value as i64]))
}

pub(super) fn of_messages(puts: Tally, gets: Tally) -> Vec<Parameter> {
    [tally([MQIAMO_PUTS, MQIAMO64_PUT_BYTES], puts), tally([MQIAMO_GETS, MQIAMO64_GET_BYTES], gets)].concat()
}

fn tally([count, bytes]: [i32; 2], tally: Tally) -> [Parameter; 2] {
    [at(count, 1, 2, tally.count), wide_pair(bytes, tally.bytes)]
}

fn plain<const COUNT: usize>(counts: [(i32, u64); COUNT]) -> [Parameter; COUNT] {
    counts.map(|(id, count)| Parameter::integer(id, count))
}

pub(super) fn of_queue(meter: &QueueMeter) -> Vec<Parameter> {
    let mut figures = vec![wide_pair(MQIAMO64_AVG_Q_TIME, meter.queued_ms * 1000 / meter.departures.max(1))];
    figures.extend(of_messages(meter.puts, meter.gets));
    figures.extend(tally([MQIAMO_BROWSES, MQIAMO64_BROWSE_BYTES], meter.browses));
    figures.extend(plain([
        (MQIAMO_PUTS_FAILED, meter.put_failures),
        (MQIAMO_GETS_FAILED, meter.get_failures),
        (MQIAMO_MSGS_EXPIRED, meter.expired),
        (MQIAMO_MSGS_PURGED, meter.purged),
    ]));
    figures
}

pub(super) fn of_calls(meter: &SessionMeter) -> Vec<Parameter> {
    let by_type = |id, count| at(id, MQOT_Q as usize, OBJECT_TYPES, count);
    let mut figures = vec![by_type(MQIAMO_OPENS, meter.opens), by_type(MQIAMO_CLOSES, meter.closes)];
    figures.extend(of_messages(meter.puts, meter.gets));
    figures.extend(tally([MQIAMO_BROWSES, MQIAMO64_BROWSE_BYTES], meter.browses));
    figures.extend(plain([
        (MQIAMO_PUTS_FAILED, meter.put_failures),
        (MQIAMO_GETS_FAILED, meter.get_failures),
        (MQIAMO_COMMITS, meter.commits),
        (MQIAMO_BACKOUTS, meter.backouts),
    ]));
    figures
}

pub(super) fn add(total: &mut SessionMeter, more: &SessionMeter) {
    for (total, more) in
        [(&mut total.puts, more.puts), (&mut total.gets, more.gets), (&mut total.browses, more.browses)]
    {
        (total.count, total.bytes) = (total.count + more.count, total.bytes + more.bytes);
    }
    total.put_failures += more.put_failures;
    total.get_failures += more.get_failures;
    total.commits += more.commits;
    total.backouts += more.backouts;
    total.opens += more.opens;
    total.closes += more.closes;
}

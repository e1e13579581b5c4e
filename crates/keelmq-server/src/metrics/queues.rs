//! The metrics of queues.

use std::cmp::Reverse;
use std::fmt;

use keelmq_engine::measures::{QueueMeasures, QueueUse};

use super::page::{Page, Title, seconds};

type Row<T> = (Title, fn(&T) -> f64);

#[rustfmt::skip]
const COMMITTED: &[Row<QueueMeasures>] = &[
    (("keelmq_queue_depth", "Committed messages on the queue."), |it| it.depth as f64),
    (("keelmq_queue_max_depth", "Its MAXDEPTH."), |it| it.max_depth as f64),
    (("keelmq_queue_bytes", "The size of its messages."), |it| it.bytes as f64),
    (("keelmq_queue_max_bytes", "Its MAXFSIZE."), |it| it.max_bytes as f64),
    (("keelmq_queue_oldest_age_seconds", "Time since its oldest message arrived."), |it| seconds(it.oldest_age_ms)),
    (("keelmq_queue_enqueued_total", "Messages that have ever arrived."), |it| it.arrivals as f64),
    (("keelmq_queue_dequeued_total", "Messages that have ever left, for any reason."),
        |it| (it.arrivals - it.depth) as f64),
];

#[rustfmt::skip]
const ACTIVE: &[Row<QueueUse>] = &[
    (("keelmq_queue_consumers", "Handles open for input."), |it| it.consumers as f64),
    (("keelmq_queue_producers", "Handles open for output."), |it| it.producers as f64),
    (("keelmq_queue_uncommitted", "Puts and gets that are not committed."), |it| it.uncommitted as f64),
    (("keelmq_queue_put_bytes_total", "Bytes put."), |it| it.meter.puts.bytes as f64),
    (("keelmq_queue_got_bytes_total", "Bytes got."), |it| it.meter.gets.bytes as f64),
    (("keelmq_queue_put_failures_total", "Puts refused."), |it| it.meter.put_failures as f64),
    (("keelmq_queue_get_failures_total", "Gets refused, other than with 2033."), |it| it.meter.get_failures as f64),
    (("keelmq_queue_backouts_total", "Gets backed out."), |it| it.meter.backouts as f64),
    (("keelmq_queue_expired_total", "Messages that expired."), |it| it.meter.expired as f64),
    (("keelmq_queue_copy_failures_total", "Copies that its STREAMQ went without."), |it| it.meter.copy_failures as f64),
    (("keelmq_queue_waited_seconds_total", "Time that the messages which left had spent on it."),
        |it| seconds(it.meter.queued_ms)),
];

pub(super) fn write(page: &mut Page, queues: &[QueueMeasures], most: usize, dead_letter_queue: &str) -> fmt::Result {
    let (shown, omitted) = choose(queues, most);
    let sum = |value: fn(&QueueMeasures) -> u64| queues.iter().map(value).sum::<u64>() as f64;
    page.single(("keelmq_queues", "Local queues, whether or not they have series."), queues.len() as f64)?;
    page.single(("keelmq_queues_omitted", "Queues that the limit has left without series."), omitted as f64)?;
    page.single(("keelmq_messages", "Committed messages on all queues."), sum(|it| it.depth))?;
    page.single(("keelmq_message_bytes", "The size of those messages."), sum(|it| it.bytes))?;
    let dead = queues.iter().find(|queue| queue.name.as_deref() == Some(dead_letter_queue));
    page.single(("keelmq_dead_letters", "Messages on the queue that DEADQ names."), dead.map(|it| it.depth as f64))?;
    for (title, value) in COMMITTED {
        page.family(*title, shown.iter().map(|(name, queue)| ([("queue", *name)], value(queue))))?;
    }
    ACTIVE.iter().try_for_each(|(title, value)| {
        let series = shown.iter().filter_map(|(name, it)| Some(([("queue", *name)], value(it.active.as_ref()?))));
        page.family(*title, series)
    })
}

/// Those with the oldest messages, and then the most used. Also how many others have a name.
fn choose(queues: &[QueueMeasures], most: usize) -> (Vec<(&str, &QueueMeasures)>, usize) {
    let mut named: Vec<_> = queues.iter().filter_map(|queue| Some((queue.name.as_deref()?, queue))).collect();
    // One that was deleted and defined again between two parts is there twice.
    named.reverse();
    named.sort_by_key(|(name, _)| *name);
    named.dedup_by_key(|(name, _)| *name);
    let omitted = named.len().saturating_sub(most);
    // By minutes, so that messages which only pass through do not change the choice at every scrape.
    named.sort_by_key(|(_, queue)| Reverse((queue.oldest_age_ms / 60_000, queue.arrivals)));
    named.truncate(most);
    named.sort_unstable_by_key(|(name, _)| *name);
    (named, omitted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stuck_queues_keep_their_series_before_busy_ones_and_those_before_idle_ones() {
        let queues = [(Some("IDLE"), 0, 0), (None, 900_000, 9), (Some("BUSY"), 5, 900), (Some("STUCK"), 90_000, 1)];
        let queues = queues.map(|(name, oldest_age_ms, arrivals)| QueueMeasures {
            name: name.map(String::from),
            oldest_age_ms,
            arrivals,
            ..QueueMeasures::default()
        });
        for (most, names) in [(1, &["STUCK"][..]), (2, &["BUSY", "STUCK"]), (9, &["BUSY", "IDLE", "STUCK"])] {
            let (shown, omitted) = choose(&queues, most);
            assert_eq!((Vec::from_iter(shown.iter().map(|it| it.0)), omitted), (names.to_vec(), 3 - names.len()));
        }
    }
}

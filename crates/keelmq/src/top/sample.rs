//! Asking the queue manager again and again. The members are asked apart, since they answer without a quorum.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use keelmq_client::{Dialer, Options, Session};
use keelmq_model::{Object, Reason, Refusal, StatusResponse};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::support::display;

/// The first rates are taken over at most this long.
const FIRST_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Seen {
    pub(super) status: StatusResponse,
    /// Why that is out of date.
    pub(super) silence: Option<String>,
    pub(super) traffic: Option<Traffic>,
    /// Why the last attempt to get that failed.
    pub(super) problem: Option<String>,
}

impl Seen {
    pub(super) fn new(status: StatusResponse) -> Self {
        Self { status, silence: None, traffic: None, problem: None }
    }
}

pub(super) struct Traffic {
    pub(super) at: Instant,
    pub(super) has_rates: bool,
    /// Messages in, and out.
    pub(super) queues: Vec<Rated>,
    /// Messages, and bytes.
    pub(super) channels: Vec<Rated>,
}

pub(super) struct Rated {
    pub(super) status: Object,
    /// Per second.
    pub(super) rates: Option<[f64; 2]>,
}

pub(super) async fn watch_members(
    dialer: &Dialer,
    addresses: &[String],
    interval: Duration,
    news: &watch::Sender<Seen>,
) -> Infallible {
    loop {
        sleep(interval).await;
        let answer = dialer.ask_status(addresses).await;
        news.send_modify(|seen| match answer {
            Ok((_, status)) => (seen.status, seen.silence) = (status, None),
            Err(silence) => seen.silence = Some(silence.to_string()),
        });
    }
}

/// Ends only with a refusal that waiting will not cure.
pub(super) async fn watch_traffic(
    session: &mut Option<Session>,
    options: Options,
    queues: &str,
    interval: Duration,
    news: &watch::Sender<Seen>,
) -> Refusal {
    loop {
        let mut pause = interval.min(FIRST_INTERVAL);
        match sample(session, &options, queues).await {
            Ok((queues, channels)) => news.send_modify(|seen| {
                let traffic = Traffic::after(seen.traffic.as_ref(), Instant::now(), queues, channels);
                pause = if traffic.has_rates { interval } else { pause };
                (seen.traffic, seen.problem) = (Some(traffic), None);
            }),
            Err(refusal) if [Reason::NOT_AUTHORIZED, Reason::UNKNOWN_CHANNEL_NAME].contains(&refusal.reason()) => {
                return refusal;
            }
            Err(refusal) => {
                *session = None;
                news.send_modify(|seen| seen.problem = Some(refusal.to_string()));
            }
        }
        sleep(pause).await;
    }
}

async fn sample(
    kept: &mut Option<Session>,
    options: &Options,
    queues: &str,
) -> Result<(Vec<Object>, Vec<Object>), Refusal> {
    let session = match kept {
        Some(session) => session,
        None => kept.insert(options.clone().connect().await?),
    };
    let queues = format!("QSTATUS('{queues}') IPPROCS OPPROCS MSGAGE UNCOM TOTALIN TOTALOUT");
    let channels = "CHSTATUS(*) MSGS BYTSSENT BYTSRCVD XQMSGSA WHERE(CHLTYPE NE SVRCONN)";
    tokio::try_join!(display(session, &queues), display(session, channels))
}

impl Traffic {
    pub(super) fn after(last: Option<&Self>, at: Instant, queues: Vec<Object>, channels: Vec<Object>) -> Self {
        let seconds = last.map(|last| (at - last.at).as_secs_f64());
        let rate = |before: Option<&Vec<Rated>>, now: Vec<Object>, totals: fn(&Object) -> [i64; 2]| {
            let key = |status: &Object| (status.name.clone(), status.text("RQMNAME").to_owned());
            let before: HashMap<_, _> =
                before.into_iter().flatten().map(|it| (key(&it.status), totals(&it.status))).collect();
            let rated = now.into_iter().map(|status| {
                let (old, new) = (before.get(&key(&status)), totals(&status));
                // A total that has fallen has started again, as a channel's does at a failover.
                let gain = |old: i64, new: i64| (if new < old { new } else { new - old }) as f64;
                let rates = old.zip(seconds).map(|(old, seconds)| [0, 1].map(|at| gain(old[at], new[at]) / seconds));
                Rated { status, rates }
            });
            rated.collect()
        };
        let of_queue = |it: &Object| [it.integer("TOTALIN"), it.integer("TOTALOUT")];
        let of_channel = |it: &Object| [it.integer("MSGS"), it.integer("BYTSSENT") + it.integer("BYTSRCVD")];
        Self {
            at,
            has_rates: last.is_some(),
            queues: rate(last.map(|last| &last.queues), queues, of_queue),
            channels: rate(last.map(|last| &last.channels), channels, of_channel),
        }
    }
}

//! `keelmq top`.

mod frame;
mod sample;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, anyhow};
use keelmq_model::ObjectKind;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::{Connect, plain};
use frame::{Order, Style};
use sample::Seen;

/// How much later than the interval figures may come before they count as missing.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The queues to show. A final * matches any ending
    #[arg(default_value = "*", value_parser = queue_pattern)]
    queues: String,
    /// The time between two views, over which rates are taken
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = interval)]
    interval: Duration,
    /// Write this many views as plain text, and end [default: 1 if the output is not a terminal]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// The order of the queues
    #[arg(long, value_enum, default_value = "rate")]
    sort: Order,
    /// Also show the SYSTEM queues that are empty and idle
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    connect: Connect,
}

fn queue_pattern(text: &str) -> Result<String, String> {
    ObjectKind::QueueStatus.check_generic_name(text).map(|()| text.into())
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(3600);
    humantime::parse_duration(text).ok().filter(|it| allowed.contains(it)).ok_or("expected a time from 100ms to 1h")
}

pub(crate) async fn run(Arguments { queues, interval, count, sort, all, connect }: Arguments) -> Result<()> {
    let dialer = connect.dialer()?;
    let (_, status) = dialer.ask_status(&connect.addresses().await?).await?;
    let addresses = connect.addresses_only_of(&status.queue_manager).await?;
    let options = connect.options()?.administrative().application("keelmq top").stay_at(&status.queue_manager);
    let (news, seen) = watch::channel(Seen::new(status));
    let style = Style { order: sort, all: all || queues.starts_with("SYSTEM"), size: None, interval };
    let shown = async {
        match count.or((!io::stdout().is_terminal()).then_some(1)) {
            Some(count) => plain::ignore_broken_pipe(write_views(seen, style, count).await),
            None => screen::show(seen, style).await,
        }
    };
    let mut session = None;
    let result = tokio::select! {
        shown = shown => shown,
        never = sample::watch_members(&dialer, &addresses, interval, &news) => match never {},
        refusal = sample::watch_traffic(&mut session, options, &queues, interval, &news) => Err(refusal.into()),
    };
    if let Some(session) = session {
        // Otherwise it would show in DISPLAY CONN until it expires. Without a quorum that cannot be helped.
        let _ = timeout(Duration::from_secs(1), session.close()).await;
    }
    result
}

async fn write_views(mut seen: watch::Receiver<Seen>, style: Style, count: u64) -> Result<()> {
    let (mut last, mut is_fresh) = (None, false);
    for view in 0..count {
        let is_new = |seen: &Seen| seen.traffic.as_ref().is_some_and(|it| it.has_rates && Some(it.at) != last);
        is_fresh = timeout(style.interval + PATIENCE, seen.wait_for(is_new)).await.is_ok();
        let seen = seen.borrow();
        last = seen.traffic.as_ref().map(|traffic| traffic.at);
        let lines = frame::lines(&seen, style).into_iter().map(|line| line.text + "\n");
        write!(io::stdout(), "{}{}", if view == 0 { "" } else { "\n" }, lines.collect::<String>())?;
    }
    if is_fresh { Ok(()) } else { Err(anyhow!("the queue manager does not answer")) }
}

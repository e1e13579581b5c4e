//! `keelmq events`: events, statistics and accounting, oldest first.

mod row;

use std::io::{self, BufWriter, Write};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use clap::ValueEnum;
use keelmq_client::blocking::{Input, Session};
use keelmq_client::{Browse, GetOptions, OpenOptions};
use keelmq_model::Message;
use keelmq_model::attributes::{
    ACCOUNTING_QUEUE, CHANNEL_EVENT_QUEUE, COMMAND_EVENT_QUEUE, CONFIGURATION_EVENT_QUEUE, MANAGER_EVENT_QUEUE,
    PERFORMANCE_EVENT_QUEUE, STATISTICS_QUEUE,
};
use row::{COLUMNS, Row};

use crate::Connect;
use crate::plain::{cell, escaped, ignore_broken_pipe, parse_time};

/// Messages that `--remove` takes in one unit of work.
const REMOVED_AT_ONCE: usize = 100;
const FOLLOW_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Kind {
    /// Refused authority, disabled and unknown queues, and takeovers
    Qmgr,
    /// Depths, service intervals and rates
    Performance,
    Channel,
    Configuration,
    Command,
    Statistics,
    Accounting,
}

impl Kind {
    fn queue(self) -> &'static str {
        match self {
            Self::Qmgr => MANAGER_EVENT_QUEUE,
            Self::Performance => PERFORMANCE_EVENT_QUEUE,
            Self::Channel => CHANNEL_EVENT_QUEUE,
            Self::Configuration => CONFIGURATION_EVENT_QUEUE,
            Self::Command => COMMAND_EVENT_QUEUE,
            Self::Statistics => STATISTICS_QUEUE,
            Self::Accounting => ACCOUNTING_QUEUE,
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What to print. The default is every kind of event, without statistics and accounting
    #[arg(value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<Kind>,
    /// Read this queue in place of the usual ones, such as one that collects other queue managers' events
    #[arg(long, conflicts_with = "kinds")]
    queue: Option<String>,
    /// Only those from this time on: a date or time in UTC, such as 2025-04-22T09:00:00, or an age, such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Only those before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
    /// Take each message off its queue once it has been written
    #[arg(long, conflicts_with_all = ["since", "until"])]
    remove: bool,
    /// Keep waiting for more
    #[arg(long)]
    follow: bool,
    /// Write one JSON object on each line
    #[arg(long)]
    json: bool,
    /// Write CSV, with a header
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Arguments {
    fn queues(&self) -> Vec<&str> {
        let is_wanted =
            |kind: &&Kind| if self.kinds.is_empty() { **kind < Kind::Statistics } else { self.kinds.contains(kind) };
        let usual = || Kind::value_variants().iter().filter(is_wanted).map(|kind| kind.queue()).collect();
        self.queue.as_deref().map_or_else(usual, |queue| vec![queue])
    }

    fn selects(&self, message: &Message) -> bool {
        let time = UNIX_EPOCH + Duration::from_millis(message.descriptor().put_time_ms);
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }

    fn next(&self, input: &mut Input) -> Result<Option<Message>> {
        let at_once = GetOptions::ANY.wait(Duration::ZERO);
        Ok(if self.remove { input.get_with(at_once)? } else { input.browse(Browse::Next, at_once)? })
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let session = Session::connect_with(arguments.connect.reporting_options()?)?;
    let options =
        if arguments.remove { OpenOptions::default() } else { OpenOptions::default().browse_only().read_ahead(64) };
    let open = |queue| session.open_with(queue, options.clone()).with_context(|| format!("cannot open {queue}"));
    let mut inputs = arguments.queues().into_iter().map(open).collect::<Result<Vec<_>>>()?;
    let written = write_all(&session, &mut inputs, arguments);
    if written.is_err() && arguments.remove {
        session.backout()?;
    }
    ignore_broken_pipe(written)?;
    Ok(session.close()?)
}

fn write_all(session: &Session, inputs: &mut [Input], arguments: &Arguments) -> Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    match () {
        () if arguments.json => Ok(()),
        () if arguments.csv => write!(output, "{}\r\n", COLUMNS.join(",")),
        () => writeln!(output, "{}", table_line(["TIME", "EVENT", "OBJECT", "DETAIL"].map(String::from))),
    }
    .context("cannot write")?;
    loop {
        let is_more = write_round(&mut output, inputs, arguments)?;
        output.flush().context("cannot write")?;
        if arguments.remove {
            session.commit()?;
        }
        match () {
            () if is_more => {}
            () if arguments.follow => std::thread::sleep(FOLLOW_PAUSE),
            () => return Ok(()),
        }
    }
}

/// Merges the queues by time, holding one message of each. Returns whether it stopped before their ends.
fn write_round(output: &mut impl Write, inputs: &mut [Input], arguments: &Arguments) -> Result<bool> {
    let mut heads = inputs.iter_mut().map(|input| arguments.next(input)).collect::<Result<Vec<_>>>()?;
    let mut taken = 0;
    loop {
        let times =
            heads.iter().enumerate().filter_map(|(index, head)| Some((head.as_ref()?.descriptor().put_time_ms, index)));
        let Some((_, index)) = times.min() else { return Ok(taken >= REMOVED_AT_ONCE) };
        taken += usize::from(arguments.remove);
        let next = if taken < REMOVED_AT_ONCE { arguments.next(&mut inputs[index])? } else { None };
        let message = std::mem::replace(&mut heads[index], next).filter(|message| arguments.selects(message));
        for row in message.iter().flat_map(Row::all_of) {
            match () {
                () if arguments.json => writeln!(output, "{}", escaped(&row.json().to_string())),
                () if arguments.csv => write!(output, "{}\r\n", COLUMNS.map(|name| cell(&row.column(name))).join(",")),
                () => writeln!(
                    output,
                    "{}",
                    table_line(["time", "event", "object", "detail"].map(|name| row.column(name)))
                ),
            }
            .context("cannot write")?;
        }
    }
}

fn table_line(cells: [String; 4]) -> String {
    let [time, event, object, detail] = cells.map(|text| escaped(&text));
    format!("{time:<24}  {event:<24}  {object:<28}  {detail}").trim_end().into()
}

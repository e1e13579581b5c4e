//! One drill from start to end: checks, queues, load, faults, and the clean-up.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use keelmq_client::{Event, Options, Reason, Session};
use keelmq_local::{LocalQueueManager, free_addresses};
use keelmq_model::StatusResponse;
use keelmq_proto::Dialer;
use parking_lot::Mutex;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use crate::ledger::Ledger;
use crate::recorder::Recorder;
use crate::report::{Mode, Report, Setting, clock, count, span};
use crate::{Arguments, faults, load, progress};

/// The limit on making the queues, on emptying them, and on deleting them.
const PATIENCE: Duration = Duration::from_secs(30);
const STATUS_INTERVAL: Duration = Duration::from_millis(250);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// What the clients, the faults and the observer share.
pub(crate) struct Drill {
    began: Instant,
    pub(crate) dialer: Dialer,
    pub(crate) addresses: Vec<String>,
    pub(crate) recorder: Mutex<Recorder>,
    pub(crate) ledger: Mutex<Ledger>,
}

impl Drill {
    /// Milliseconds since the load began.
    pub(crate) fn now(&self) -> f64 {
        self.began.elapsed().as_micros() as f64 / 1000.0
    }
}

/// The signals that would otherwise end the process before it has cleaned up.
struct Interrupts([Signal; 3]);

impl Interrupts {
    fn catch() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }

    async fn or<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            result = work => result,
            () = self.next() => bail!("interrupted"),
        }
    }

    async fn or_in_time<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.or(async { timeout(PATIENCE, work).await.map_err(|_| anyhow!("no end after {PATIENCE:?}"))? }).await
    }
}

/// Returns the report, and whether the queues were deleted.
pub(crate) async fn run(arguments: &Arguments, options: Options, started: String) -> Result<(Report, Result<()>)> {
    let mut interrupts = Interrupts::catch()?;
    if !arguments.local {
        return run_on(arguments, options, started, None, &mut interrupts).await;
    }
    progress("Starting three members.");
    let directory = tempfile::Builder::new().prefix("keelmq-drill-").tempdir()?;
    let mut local = LocalQueueManager::new(&std::env::current_exe()?, "QM.LOCAL", directory.path(), free_addresses(3)?);
    interrupts.or(local.start_all()).await?;
    let options = local.options()?;
    let (report, cleaned) = run_on(arguments, options, started, Some(&mut local), &mut interrupts).await?;
    if report.messages.faults().next().is_some() {
        progress(format_args!("The members' data and logs are kept in {}", directory.keep().display()));
    }
    Ok((report, cleaned))
}

async fn run_on(
    arguments: &Arguments,
    options: Options,
    started: String,
    local: Option<&mut LocalQueueManager>,
    interrupts: &mut Interrupts,
) -> Result<(Report, Result<()>)> {
    let dialer = options.dialer()?;
    let mut status = interrupts.or(async { Ok(dialer.ask_status(options.addresses()).await?.1) }).await?;
    if arguments.watch.is_none() && faults::check_fit(&status).is_err() {
        let fit = interrupts.or(faults::await_fit(&dialer, options.addresses(), Duration::from_secs(2))).await;
        status = fit.context("not starting the drill")?.1;
    }
    let waiting = || format!("not starting the drill: the queue manager is waiting for {}", status.awaiting);
    let first = faults::active(&status).with_context(waiting)?;

    let prefix = format!("KEELMQ.DRILL.{:012X}", fastrand::u64(..1 << 48));
    let queues = ["IN", "OUT"].map(|suffix| format!("{prefix}.{suffix}"));
    let options = options.application("keelmq drill").reconnect_deadline(None);
    let setting = Setting::new(arguments, &status, started, queues.clone());
    progress(format_args!("Drilling {} on queues {prefix}.*; {} is active.", status.queue_manager, first.name));

    let report = async {
        let defined = interrupts.or_in_time(administer(&options, &queues, "DEFINE", "")).await;
        defined.context("cannot define the drill's queues")?;
        measure(arguments, &options, setting, &status, local, interrupts).await
    };
    let report = report.await;
    let cleaned = if arguments.local {
        Ok(())
    } else {
        let deleted = interrupts.or_in_time(administer(&options, &queues, "DELETE", "PURGE IGNSTATE(YES)")).await;
        deleted.with_context(|| format!("cannot delete the queues {} and {}", queues[0], queues[1]))
    };
    match (report, cleaned) {
        (Err(error), Err(also)) => bail!("{error:#}; {also:#}"),
        (report, cleaned) => Ok((report?, cleaned)),
    }
}

async fn administer(options: &Options, queues: &[String], verb: &str, parameters: &str) -> Result<()> {
    let session = options.clone().connect().await?;
    for queue in queues {
        let command = keelmq_mqsc::command(&format!("{verb} QLOCAL({queue}) {parameters}"))?;
        while let Err(refusal) = session.command(command.clone()).await {
            // The clients' sessions may still be closing.
            if refusal.reason() != Reason::OBJECT_IN_USE {
                return Err(refusal.into());
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(session.close().await?)
}

async fn measure(
    arguments: &Arguments,
    options: &Options,
    setting: Setting,
    status: &StatusResponse,
    local: Option<&mut LocalQueueManager>,
    interrupts: &mut Interrupts,
) -> Result<Report> {
    let first = &faults::active(status).context("no member is active")?.name;
    // A list that names only the member whose plug is pulled must not blind the observer.
    let mut addresses = options.addresses().to_vec();
    if addresses.iter().all(|address| status.members.iter().any(|member| member.address == *address)) {
        addresses = status.members.iter().map(|member| member.address.clone()).collect();
    }
    // Made once the clients are connected, so that connecting is not taken for a gap.
    let shared = Arc::new(OnceLock::<Drill>::new());
    let listener = shared.clone();
    let options = options.clone().on_event(move |event| {
        if let Some(drill) = listener.get() {
            drill.recorder.lock().connection(drill.now(), matches!(event, Event::Reconnected { .. }));
        }
    });
    let connect = || options.clone().connect();
    let connected = async { Ok(tokio::try_join!(connect(), connect(), connect())?) };
    let sessions: [Session; 3] = interrupts.or_in_time(connected).await?.into();
    let recorder = Mutex::new(Recorder::new(first, setting.max_gap_ms, announce)?);
    let dialer = options.dialer()?;
    let drill =
        shared.get_or_init(|| Drill { began: Instant::now(), dialer, addresses, recorder, ledger: Mutex::default() });

    let script = async {
        if let Some(duration) = arguments.watch {
            progress(format_args!("Watching for {}. Ctrl-C ends it early.", humantime::format_duration(duration)));
            sleep(duration).await;
            return Ok(());
        }
        faults::switch_through_all(drill, status).await?;
        if let Some(local) = local {
            faults::break_members(drill, local).await?;
        }
        Ok(())
    };
    let queues = setting.queues.clone();
    let mut load = pin!(load::run(drill, &sessions, &queues, arguments.rate));
    let mut load_result = None;
    let scripted: Result<()> = tokio::select! {
        result = script => result,
        () = interrupts.next() => if setting.mode == Mode::Watch { Ok(()) } else { Err(anyhow!("it was interrupted")) },
        result = &mut load => { load_result = Some(result); Ok(()) }
        never = observe(drill) => match never {},
        never = narrate(drill) => match never {},
    };
    drill.recorder.lock().stop(drill.now());
    let drained = match load_result {
        Some(result) => result,
        None => {
            progress("Counting the messages.");
            interrupts.or_in_time(load).await.context("the queues could not be read to their end")
        }
    };
    let account = drill.ledger.lock().account(drained.is_ok());
    let recorder = drill.recorder.lock();
    if setting.mode == Mode::Switchover && recorder.timeline.active() != first {
        progress(format_args!("{first} was active at first; `keelmq switchover --to {first}` makes it so again."));
    }
    let errors = [scripted, drained].into_iter().filter_map(Result::err).map(|error| format!("{error:#}"));
    Ok(Report::new(setting, &recorder, account, errors.collect()))
}

/// Tells the recorder who is active.
async fn observe(drill: &Drill) -> Infallible {
    loop {
        let asked = drill.now();
        if let Ok((_, status)) = drill.dialer.ask_status(&drill.addresses).await
            && let Some(active) = faults::active(&status).filter(|_| status.awaiting.is_empty())
        {
            drill.recorder.lock().observe(asked, drill.now(), &active.name, active.term);
        }
        sleep(STATUS_INTERVAL).await;
    }
}

fn announce(event: &crate::recorder::Event) {
    let (at, gap) = (clock(event.at_ms), span(event.gap_ms()));
    let takeovers: String = event.active.iter().skip(1).map(|member| format!(", {member} took over")).collect();
    progress(format_args!("{at:>8}  {}: gap {gap}{takeovers}", event.describe()));
}

async fn narrate(drill: &Drill) -> Infallible {
    loop {
        sleep(PROGRESS_INTERVAL).await;
        let (now, received) = (drill.now(), count(drill.ledger.lock().account(false).received));
        let recorder = drill.recorder.lock();
        let state = match now - recorder.last_commit() {
            silence if silence > 1000.0 => format!("no commit for {}", span(silence)),
            _ => format!("longest gap {}", span(recorder.longest_gap_ms)),
        };
        progress(format_args!("{:>8}  {received} messages so far, {state}", clock(now)));
    }
}

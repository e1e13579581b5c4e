//! `keelmq file receive`. Transfers run side by side: one that waited its turn could fill the queue, and stop the rest.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::Write;
use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail};
use keelmq_client::blocking::Session;
use keelmq_client::{Browse, GetOptions, Message, OpenOptions, Options};

use super::format::{self, OFFER, Offer};
use super::staging::{self, Progress, Staging};
use super::{meter, publish, transfer};

const MOST_AT_ONCE: usize = 64;
/// The least time that a transfer waits for its next message.
const PATIENCE: Duration = Duration::from_secs(10);
/// The time between passes over the offers while transfers are running, and the longest while none is.
const LOOKS: [Duration; 2] = [Duration::from_millis(25), Duration::from_secs(5)];

#[derive(clap::Args)]
pub(super) struct Arguments {
    queue: String,
    /// Where the files go. It is made if need be
    directory: PathBuf,
    /// Stop once nothing has come for this long, such as 30s or 1h. A transfer that has begun gets at least 10s
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// Stop after this many transfers
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Replace files that exist, and merge into directories that do
    #[arg(long)]
    overwrite: bool,
}

struct Running {
    transfer: u128,
    offer: Offer,
    thread: JoinHandle<(Staging, Result<()>)>,
}

struct Receiver<'a> {
    arguments: &'a Arguments,
    options: Options,
    queue_manager: String,
    /// In the order in which they began.
    running: Vec<Running>,
    /// Transfers that this run has failed at, and leaves alone from then on.
    failed: HashSet<u128>,
    /// By name, where the first of them is that a later run may yet finish.
    kept: HashMap<Vec<u8>, PathBuf>,
    received: usize,
}

pub(super) fn run(arguments: &Arguments, options: Options) -> Result<()> {
    let Arguments { queue, directory, wait, .. } = arguments;
    let session = Session::connect_with(options.clone())?;
    let mut offers = session.open_with(queue, OpenOptions::default().browse_only())?;
    let offer = GetOptions::from(Duration::ZERO).correlation_id(OFFER);
    std::fs::create_dir_all(directory).with_context(|| format!("cannot make the directory {directory:?}"))?;
    let queue_manager = session.queue_manager();
    let options = options.stay_at(&queue_manager);
    let (running, failed, kept) = Default::default();
    let mut receiver = Receiver { arguments, options, queue_manager, running, failed, kept, received: 0 };
    let mut unfinished = receiver.unfinished().with_context(|| format!("cannot read {directory:?}"))?;
    let mut busy_at = Instant::now();
    loop {
        let was_busy = !receiver.running.is_empty();
        receiver.finish_those_done()?;
        while let Some(staging) = unfinished.pop_front_if(|_| receiver.has_room()) {
            receiver.start(staging)?;
        }
        // Each pass starts at the front, where the offer of a receiver that died returns.
        let mut next = if receiver.has_room() { offers.browse(Browse::First, offer)? } else { None };
        while let Some(message) = next.take().filter(|_| receiver.has_room()) {
            receiver.consider(&message)?;
            next = offers.browse(Browse::Next, offer)?;
        }
        if was_busy || !receiver.running.is_empty() {
            busy_at = Instant::now();
        }
        let left = wait.saturating_sub(busy_at.elapsed());
        if !receiver.running.is_empty() {
            std::thread::sleep(LOOKS[0]);
        } else if left.is_zero() || !receiver.has_room() {
            break;
        } else {
            offers.browse(Browse::Next, offer.wait(left.min(LOOKS[1])))?;
        }
    }
    session.close()?;
    match (receiver.failed.len(), receiver.received) {
        (0, 0) => eprintln!("No file came on {queue}."),
        (0, _) => {}
        (failed, received) => bail!("{failed} of {} transfers did not finish", failed + received),
    }
    Ok(())
}

impl Receiver<'_> {
    fn queue(&self) -> String {
        format!("{}@{}", self.arguments.queue, self.queue_manager)
    }

    fn has_room(&self) -> bool {
        let wanted = self.arguments.count.unwrap_or(usize::MAX) - self.received;
        self.running.len() < wanted.min(MOST_AT_ONCE)
    }

    /// What earlier runs began from this queue, oldest first.
    fn unfinished(&self) -> Result<VecDeque<Staging>> {
        let mut unfinished = Vec::new();
        for transfer in staging::transfers(&self.arguments.directory)? {
            match Staging::open(&self.arguments.directory, transfer)? {
                Some(staging) if staging.progress.written == 0 => staging.remove()?,
                Some(staging) if staging.progress.queue == self.queue() => unfinished.push(staging),
                _ => {}
            }
        }
        unfinished.sort_by_key(|staging| staging.progress.begun_ns);
        Ok(unfinished.into())
    }

    fn consider(&mut self, message: &Message) -> Result<()> {
        let Arguments { directory, overwrite, .. } = self.arguments;
        let transfer = format::transfer_of(message);
        if self.failed.contains(&transfer) || self.running.iter().any(|running| running.transfer == transfer) {
            return Ok(());
        }
        let offer =
            match Offer::of(message).and_then(|offer| publish::check(directory, &offer, *overwrite).map(|()| offer)) {
                Ok(offer) => offer,
                Err(error) => {
                    eprintln!("keelmq: {error:#}; group {} stays on the queue", format::message_id(transfer, 0));
                    self.failed.insert(transfer);
                    return Ok(());
                }
            };
        // Whether the name is free depends on how the other one ends.
        if !overwrite && self.running.iter().any(|running| running.offer.name == offer.name) {
            return Ok(());
        }
        let Some(mut staging) = Staging::open(directory, transfer)? else { return Ok(()) };
        if staging.progress.written == 0 {
            staging.progress = Progress::new(offer, self.queue(), UNIX_EPOCH.elapsed()?.as_nanos() as u64);
        }
        self.start(staging)
    }

    fn start(&mut self, mut staging: Staging) -> Result<()> {
        let session = Session::connect_with(self.options.clone())?;
        let (queue, patience) = (self.arguments.queue.clone(), self.arguments.wait.max(PATIENCE));
        let (transfer, offer) = (staging.transfer, staging.progress.offer.clone());
        let thread = std::thread::Builder::new().spawn(move || {
            let outcome = transfer::receive(&session, &queue, &mut staging, patience);
            (staging, outcome)
        })?;
        self.running.push(Running { transfer, offer, thread });
        Ok(())
    }

    /// Of two transfers with one name, the earlier is published first.
    fn finish_those_done(&mut self) -> Result<()> {
        let next = |running: &[Running]| {
            (0..running.len()).find(|index| {
                let Running { offer, thread, .. } = &running[*index];
                thread.is_finished() && running[..*index].iter().all(|earlier| earlier.offer.name != offer.name)
            })
        };
        while let Some(index) = next(&self.running) {
            let Running { transfer, offer, thread } = self.running.remove(index);
            let (staging, outcome) = thread.join().map_err(|_| anyhow!("a transfer's thread failed"))?;
            let path = staging.path.clone();
            if let Err(error) = self.finish(staging, outcome) {
                if path.exists() {
                    self.kept.entry(offer.name.clone()).or_insert(path);
                }
                eprintln!("keelmq: {:?}: {error:#}", offer.name());
                self.failed.insert(transfer);
            }
        }
        Ok(())
    }

    fn finish(&mut self, staging: Staging, outcome: Result<()>) -> Result<()> {
        let Arguments { directory, overwrite, .. } = self.arguments;
        let kept = |error| anyhow!("{error:#}; what has come is kept in {:?}, for the next run", staging.path);
        outcome.map_err(kept)?;
        let Progress { offer, written, is_withdrawn, fault, sha256, .. } = staging.progress.clone();
        if is_withdrawn {
            eprintln!("keelmq: {:?} changed while it was being sent, and its sender withdrew it", offer.name());
        }
        if is_withdrawn || written == 0 {
            return staging.remove();
        }
        if let Some(fault) = fault.or_else(|| (!staging.is_whole()).then(|| "it is not all that was offered".into())) {
            staging.remove()?;
            bail!("{fault}; it is discarded, and must be sent again");
        }
        // Otherwise the older would replace the newer, once it is finished.
        if let Some(earlier) = self.kept.get(&offer.name).filter(|_| *overwrite) {
            return Err(kept(anyhow!("it waits for an earlier transfer of that name, in {earlier:?}")));
        }
        publish::publish(&staging, directory, *overwrite).map_err(kept)?;
        staging.remove()?;
        self.received += 1;
        meter::finish("Received", &offer, &sha256);
        let path = directory.join(offer.name());
        // A name must not be able to drive a terminal, or pass for two lines.
        match path.to_str().filter(|text| !text.contains(char::is_control)) {
            Some(text) => writeln!(std::io::stdout(), "{text}")?,
            None => writeln!(std::io::stdout(), "{path:?}")?,
        }
        Ok(())
    }
}

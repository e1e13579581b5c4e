//! `keelmq file send`. Each commit also replaces a checkpoint on the queue manager, so a later run knows exactly what
//! was sent, however long ago that was.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use keelmq_client::blocking::{Input, Output, Pending, Session};
use keelmq_client::{Destination, Error, GetOptions, Id, Message, OpenOptions, Options, Reason};
use keelmq_model::attributes::FILE_STATE_QUEUE;
use prost::Message as _;
use sha2::{Digest, Sha256};

use super::format::{self, Offer, Part};
use super::meter::{self, Meter};
use super::source::{Changed, Cursor, Reader, survey};

/// What one unit of work puts, at most. It is also what is kept in memory.
const UNIT_BYTES: usize = 16 << 20;
const UNIT_MESSAGES: usize = 256;
const SMALLEST_CHUNK: u32 = 512;
/// Between tries at a full queue.
const PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(500)];

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// QUEUE, or QUEUE@QMGR for a queue on another queue manager
    queue: String,
    /// A file or a directory
    path: PathBuf,
    /// The name that the receiver gives it [default: its own]
    #[arg(long)]
    name: Option<OsString>,
    /// The longest message. It is halved for as long as this queue manager finds it too long
    #[arg(long, value_name = "BYTES", default_value_t = 1_000_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(i64::from(SMALLEST_CHUNK)..=UNIT_BYTES as i64))]
    chunk_size: u32,
}

/// What has been committed of a transfer. The message's id is that of the last message committed.
#[derive(Clone, PartialEq, prost::Message)]
struct Checkpoint {
    #[prost(uint32, tag = "1")]
    sequence: u32,
    #[prost(message, required, tag = "2")]
    cursor: Cursor,
    #[prost(bytes = "vec", tag = "3")]
    fingerprint: Vec<u8>,
    /// The instance of a cluster queue that has the earlier messages.
    #[prost(string, tag = "4")]
    bound_to: String,
}

struct Job<'a> {
    session: Session,
    checkpoints: Input,
    destination: Destination<'a>,
    top: PathBuf,
    /// The checkpoint's correlation id, which is the same whenever this host runs this command.
    key: Id,
    offer: Offer,
    fingerprint: Vec<u8>,
    chunk_size: u32,
}

pub(super) fn run(arguments: &Arguments, options: Options) -> Result<()> {
    let Arguments { queue, path, name, chunk_size } = arguments;
    let destination = crate::put::destination(queue, None)?;
    let top = path.canonicalize().with_context(|| format!("cannot read {path:?}"))?;
    ensure!(top.is_file() || top.is_dir(), "{path:?} is neither a file nor a directory");
    let name = name.as_deref().or(path.file_name()).or(top.file_name()).context("it needs a name: give --name")?;
    let offer = Offer { name: name.as_bytes().into(), is_directory: top.is_dir(), ..Offer::default() };
    offer.check()?;
    let found = survey(&top, |path| eprintln!("keelmq: leaving out {path:?}, which is a link or a special file"))?;

    let host = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
    let key = Sha256::digest([&host, queue.as_bytes(), top.as_os_str().as_bytes(), &offer.name].join(&0));
    let session = Session::connect_with(options)?;
    let checkpoints = session.open_with(FILE_STATE_QUEUE, OpenOptions::default().shared())?;
    let mut job = Job {
        session,
        checkpoints,
        destination,
        top,
        key: Id::new(&key[..Id::LENGTH])?,
        offer: Offer { entries: found.entries, bytes: found.bytes, ..offer },
        fingerprint: found.fingerprint,
        chunk_size: *chunk_size,
    };
    job.finish()
}

impl Job<'_> {
    fn finish(&mut self) -> Result<()> {
        loop {
            let Err(error) = self.attempt() else { return Ok(()) };
            self.session.backout().ok();
            match error.downcast_ref::<Error>().map(Error::reason) {
                Some(Reason::BACKED_OUT) => {}
                Some(reason) if is_too_long(reason) && self.chunk_size > SMALLEST_CHUNK => {
                    self.chunk_size = (self.chunk_size / 2).max(SMALLEST_CHUNK);
                }
                _ if error.is::<Changed>() => {
                    self.recall()?.map(|(transfer, checkpoint)| self.withdraw(transfer, checkpoint)).transpose()?;
                    return Err(error.context("the transfer is withdrawn"));
                }
                _ => return Err(error),
            }
            eprintln!("keelmq: {error:#}; carrying on from the last commit");
        }
    }

    fn attempt(&mut self) -> Result<()> {
        let mut earlier = self.recall()?;
        if let Some((transfer, checkpoint)) = earlier.take_if(|(_, earlier)| earlier.fingerprint != self.fingerprint) {
            eprintln!("keelmq: {:?} has changed since it was partly sent, so it is sent from the start", self.top);
            self.withdraw(transfer, checkpoint)?;
        }
        let mut meter = Meter::start("Sending", &self.offer, earlier.as_ref().map(|(_, earlier)| earlier.cursor.bytes));
        let (transfer, checkpoint) = match earlier {
            Some(earlier) => earlier,
            None => (new_transfer()?, Checkpoint { fingerprint: self.fingerprint.clone(), ..Checkpoint::default() }),
        };
        let (top, offer, chunk_size) = (self.top.clone(), self.offer.clone(), self.chunk_size as usize);
        let mut reader = Reader::new(&top, checkpoint.cursor);
        let fingerprint = checkpoint.fingerprint.clone();
        self.put_all(transfer, checkpoint, |sequence| {
            if sequence == 1 {
                return Ok((format::message(transfer, sequence, false, &offer), reader.cursor));
            }
            meter.show(reader.cursor.bytes);
            let part = reader.next_part(chunk_size)?;
            ensure!(!reader.is_done() || is_unchanged(&top, &fingerprint), Changed(top.clone()));
            Ok((format::message(transfer, sequence, reader.is_done(), &part), reader.cursor))
        })?;
        meter::finish("Sent", &offer, &reader.sha256);
        Ok(())
    }

    /// The unfinished transfer of an earlier run, if there is one.
    fn recall(&mut self) -> Result<Option<(u128, Checkpoint)>> {
        let wanted = GetOptions::from(Duration::ZERO).correlation_id(self.key);
        let Some(message) = self.checkpoints.get_with(wanted)? else { return Ok(None) };
        let transfer = format::transfer_of(&message);
        let checkpoint = Checkpoint::decode(message.body)
            .with_context(|| format!("the checkpoint {} on {FILE_STATE_QUEUE} is not valid", self.key))?;
        self.remember(transfer, &checkpoint)?;
        self.session.commit()?;
        Ok(Some((transfer, checkpoint)))
    }

    fn remember(&self, transfer: u128, checkpoint: &Checkpoint) -> Result<()> {
        let message = Message::new(checkpoint.encode_to_vec()).with_correlation_id(self.key).with(|descriptor| {
            descriptor.message_id = format::message_id(transfer, checkpoint.sequence).into();
            descriptor.persistent = Some(true);
        });
        Ok(self.session.put(FILE_STATE_QUEUE, message).map(drop)?)
    }

    /// Ends a transfer with a message that tells the receiver to discard it.
    fn withdraw(&mut self, transfer: u128, checkpoint: Checkpoint) -> Result<()> {
        let part = Part { withdrawn: true, ..Part::default() };
        let last = |sequence| Ok((format::message(transfer, sequence, true, &part), Cursor::default()));
        self.put_all(transfer, checkpoint, last)
    }

    fn open(&self, checkpoint: &mut Checkpoint) -> Result<Output> {
        let output = self.session.open_output_at(self.destination.clone(), &checkpoint.bound_to)?;
        checkpoint.bound_to = output.bound_to().unwrap_or_default();
        Ok(output)
    }

    /// Puts the messages that `next` makes, up to the last of the group. Each unit is read while the one before commits.
    fn put_all(
        &mut self,
        transfer: u128,
        mut checkpoint: Checkpoint,
        mut next: impl FnMut(u32) -> Result<(Message, Cursor)>,
    ) -> Result<()> {
        let output = self.open(&mut checkpoint)?;
        let longest = (UNIT_BYTES / self.chunk_size as usize).min(UNIT_MESSAGES);
        let (mut length, mut pause, mut has_waited) = (longest.min(4), PAUSES[0], false);
        let mut unsent: VecDeque<(Message, Cursor)> = VecDeque::new();
        let mut committing: Option<Pending<()>> = None;
        loop {
            let mut puts = Vec::new();
            for index in 0..length {
                if index == unsent.len() {
                    if unsent.back().is_some_and(|(message, _)| format::is_last(message)) {
                        break;
                    }
                    unsent.push_back(next(checkpoint.sequence + 1 + index as u32)?);
                }
                puts.push(output.start_put(unsent[index].0.clone()));
            }
            committing.take().map(Pending::wait).transpose()?;
            let outcomes: Vec<_> = puts.into_iter().map(Pending::wait).collect();
            let accepted = outcomes.iter().take_while(|outcome| outcome.is_ok()).count();
            if let Some(Err(refusal)) = outcomes.get(accepted) {
                if !is_full(refusal.reason()) {
                    return Err(refusal.clone().into());
                }
                if !std::mem::replace(&mut has_waited, true) {
                    eprintln!("keelmq: {refusal}; waiting for room");
                }
                length = accepted.max(1);
                // A unit must leave no gap, and a put behind the refused one may have found room.
                if outcomes[accepted..].iter().any(Result::is_ok) {
                    self.session.backout()?;
                    continue;
                }
            } else {
                length = (length * 2).min(longest);
            }
            let Some((message, cursor)) = unsent.drain(..accepted).next_back() else {
                std::thread::sleep(pause);
                pause = (pause * 2).min(PAUSES[1]);
                continue;
            };
            pause = PAUSES[0];
            self.forget(transfer, &checkpoint)?;
            if format::is_last(&message) {
                return Ok(self.session.commit()?);
            }
            checkpoint = Checkpoint { sequence: checkpoint.sequence + accepted as u32, cursor, ..checkpoint };
            self.remember(transfer, &checkpoint)?;
            committing = Some(self.session.start_commit());
        }
    }

    /// Takes the checkpoint into the unit of work, so that of two senders only one can commit what follows it.
    ///
    /// No data is in flight now. So if this process is killed, the queue manager sees that before a new run asks.
    fn forget(&mut self, transfer: u128, checkpoint: &Checkpoint) -> Result<()> {
        if checkpoint.sequence > 0 {
            let id = format::message_id(transfer, checkpoint.sequence);
            let wanted = GetOptions::from(Duration::from_secs(10)).message_id(id);
            let gone = || format!("the checkpoint has left {FILE_STATE_QUEUE}: is the same command running twice?");
            self.checkpoints.get_with(wanted)?.with_context(gone)?;
        }
        Ok(())
    }
}

fn new_transfer() -> Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot get random bytes: {error}"))?;
    Ok(u128::from_be_bytes(bytes))
}

fn is_unchanged(top: &Path, fingerprint: &[u8]) -> bool {
    survey(top, |_| {}).is_ok_and(|survey| survey.fingerprint == fingerprint)
}

fn is_full(reason: Reason) -> bool {
    [Reason::Q_FULL, Reason::Q_SPACE_NOT_AVAILABLE, Reason::RESOURCE_PROBLEM].contains(&reason)
}

fn is_too_long(reason: Reason) -> bool {
    [Reason::MSG_TOO_BIG_FOR_Q, Reason::MSG_TOO_BIG_FOR_Q_MGR, Reason::DATA_LENGTH_ERROR].contains(&reason)
}

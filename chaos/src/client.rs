//! A real session that records all that it does.

mod messaging;

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use keelmq_client::{
    Descriptor, Destination, Error, Event, GetOptions, Input, Message, OpenOptions, Options, Output, Reason, Result,
    Session,
};

use crate::history::{Item, Operation, Outcome, Queue, Tag};
use crate::messaging::Feature;

pub(crate) type Recorder = Arc<dyn Fn(Operation) + Send + Sync>;

/// A body starts with its tag and its amount.
const HEADER_BYTES: usize = 20;
/// Scenarios have deadlines of their own.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) struct Client {
    session: Session,
    options: Options,
    inputs: HashMap<Queue, Input>,
    pub(crate) read_ahead: u32,
    /// For the messages that it puts.
    pub(crate) descriptor: Option<Descriptor>,
    /// While there is one, all puts go through it.
    output: Option<Output>,
    /// That of the last message that it got.
    reply_to_manager: String,
    record: Recorder,
    last_tag: Tag,
    unit: Operation,
    /// Rises when the connection is lost and when it is back, so it is odd in between.
    events: Arc<AtomicU64>,
    events_before_unit: Option<u64>,
}

pub(crate) fn options(connection_list: &str) -> Result<Options> {
    Ok(Options::new(connection_list)?.with_dialer(crate::security::dialer()).connect_timeout(CONNECT_TIMEOUT))
}

impl Client {
    pub(crate) async fn connect(connection_list: &str, site: usize, id: u32, record: Recorder) -> Result<Self> {
        let events = Arc::new(AtomicU64::new(0));
        let counter = events.clone();
        let options = options(connection_list)?.on_event(move |event| {
            if matches!(event, Event::Reconnecting { .. } | Event::Reconnected { .. }) {
                counter.fetch_add(1, Ordering::Relaxed);
            }
        });
        Ok(Self {
            session: options.clone().connect().await?,
            options,
            inputs: HashMap::new(),
            read_ahead: 0,
            descriptor: None,
            output: None,
            reply_to_manager: String::new(),
            record,
            last_tag: Tag(id, 0),
            unit: Operation { client: id, site, ..Operation::default() },
            events,
            events_before_unit: None,
        })
    }

    pub(crate) async fn start_new_session(&mut self) -> Result<()> {
        self.inputs.clear();
        self.session = self.options.clone().connect().await?;
        Ok(())
    }

    /// The puts from now on belong together. Returns a name for them. No unit may be open.
    pub(crate) fn begin_series(&mut self) -> String {
        let series = self.unit.series.insert(self.unit.series.map_or(0, |last| last + 1));
        format!("{}.{series}", self.unit.client)
    }

    /// Begins a series on a new handle.
    pub(crate) async fn open_output(&mut self, queue: Queue) -> Result<()> {
        self.begin_series();
        match self.session.open_output(queue.name()).await {
            Ok(output) => self.output = Some(output),
            Err(error) => return Err(self.abandon(error).await),
        }
        Ok(())
    }

    /// The queue manager that the last message got wants its reply at.
    pub(crate) fn reply_to_manager(&self) -> &str {
        &self.reply_to_manager
    }

    /// How often the connection has been lost or regained.
    pub(crate) fn connection_events(&self) -> u64 {
        self.events.load(Ordering::Relaxed)
    }

    pub(crate) async fn close(self) -> Result<()> {
        self.session.close().await
    }

    async fn input(&mut self, queue: Queue) -> Result<&mut Input> {
        Ok(match self.inputs.entry(queue) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                let options = OpenOptions::default().shared().read_ahead(self.read_ahead);
                let options = if let Queue::Messaging(feature) = queue { feature.open(options) } else { options };
                slot.insert(self.session.open_with(&queue.name(), options).await?)
            }
        })
    }

    /// Gets in the unit of work. Any error of any call ends the unit, and is recorded.
    pub(crate) async fn get(&mut self, queue: Queue, options: impl Into<GetOptions>) -> Result<Option<Item>> {
        match async { self.input(queue).await?.get_with(options).await }.await {
            Ok(message) => Ok(message.map(|message| self.got(queue, &message))),
            Err(error) => Err(self.abandon(error).await),
        }
    }

    /// Adds what read-ahead has ready, up to `most` messages.
    pub(crate) fn get_ready(&mut self, queue: Queue, most: usize) {
        for _ in 0..most {
            let Some(message) = self.inputs.get_mut(&queue).and_then(Input::get_ready) else { return };
            self.got(queue, &message);
        }
    }

    fn got(&mut self, queue: Queue, message: &Message) -> Item {
        self.open_unit();
        message.reply_destination().1.clone_into(&mut self.reply_to_manager);
        let queue = if let Queue::Messaging(feature) = queue { feature.of_got(message).into() } else { queue };
        let item = describe(queue, &message.body);
        self.unit.gets.push(item);
        item
    }

    pub(crate) async fn put(&mut self, queue: Queue, amount: u64, size: usize) -> Result<()> {
        self.open_unit();
        let message = self.compose(queue, amount, size);
        let manager = if matches!(queue, Queue::Replies(_)) { self.reply_to_manager() } else { "" };
        let result = match &self.output {
            Some(output) => output.put(message).await,
            None => self.session.put(destination(queue, &queue.name(), manager), message).await,
        };
        match result {
            Ok(_) => Ok(()),
            Err(error) => Err(self.abandon(error).await),
        }
    }

    pub(crate) async fn commit(&mut self) -> Result<()> {
        (self.record)(self.unit.clone());
        let result = self.session.commit().await;
        self.note_failover();
        let unit = self.take_unit();
        self.conclude(unit, result)
    }

    pub(crate) async fn backout(&mut self) -> Result<()> {
        let unit = Operation { outcome: Outcome::Failed, ..self.take_unit() };
        let result = self.session.backout().await;
        (self.record)(Operation { error: result.as_ref().err().map(error_of), ..unit });
        result
    }

    /// Pipelined puts outside syncpoint, one of each size. No unit may be open.
    pub(crate) async fn send(&mut self, queue: Queue, sizes: &[usize]) -> Result<()> {
        let mut in_flight = Vec::new();
        for size in sizes {
            let message = self.compose(queue, 0, *size);
            let operation = self.take_unit();
            (self.record)(operation.clone());
            let pending = match &self.output {
                Some(output) => output.start_send(message).await,
                None => self.session.start_send(destination(queue, &queue.name(), ""), message).await,
            };
            in_flight.push((operation, pending));
        }
        let mut result = Ok(());
        for (operation, pending) in in_flight {
            result = result.and(self.conclude(operation, pending.await.map(drop)));
        }
        result
    }

    /// A get outside syncpoint. No unit may be open.
    pub(crate) async fn receive(&mut self, queue: Queue, wait: Duration) -> Result<()> {
        let result = async { self.input(queue).await?.receive(wait).await }.await;
        let Some(result) = result.transpose() else { return Ok(()) };
        let result = result.map(|message| _ = self.got(queue, &message));
        let operation = self.take_unit();
        self.conclude(operation, result)
    }

    fn compose(&mut self, queue: Queue, amount: u64, size: usize) -> Message {
        self.last_tag.1 += 1;
        let Tag(client, number) = self.last_tag;
        let mut body = [&client.to_le_bytes()[..], &number.to_le_bytes(), &amount.to_le_bytes()].concat();
        body.extend_from_slice(&vec![number as u8; size.saturating_sub(HEADER_BYTES)]);
        let item = describe(queue, &body);
        let message = Message { descriptor: self.descriptor.clone(), body: body.into() };
        let Queue::Messaging(feature) = queue else {
            self.unit.puts.push(item);
            return message;
        };
        self.unit.puts.extend(feature.outcomes(number).into_iter().map(|it| Item { queue: it.into(), ..item }));
        feature.dress(message, number)
    }

    fn open_unit(&mut self) {
        let events = self.connection_events();
        self.events_before_unit.get_or_insert(events);
    }

    fn note_failover(&mut self) {
        self.unit.crossed_failover = self.events_before_unit.is_some_and(|before| before != self.connection_events());
    }

    fn take_unit(&mut self) -> Operation {
        self.events_before_unit = None;
        let Operation { client, number, site, series, .. } = self.unit;
        let next = Operation { client, number: number + 1, site, series, ..Operation::default() };
        std::mem::replace(&mut self.unit, next)
    }

    fn conclude(&self, operation: Operation, result: Result<()>) -> Result<()> {
        let outcome = match &result {
            Ok(()) => Outcome::Ok,
            Err(error) if error.reason() == Reason::CALL_INTERRUPTED => Outcome::Unknown,
            Err(_) => Outcome::Failed,
        };
        (self.record)(Operation { outcome, error: result.as_ref().err().map(error_of), ..operation });
        result
    }

    pub(crate) async fn abandon(&mut self, error: Error) -> Error {
        self.note_failover();
        let unit = self.take_unit();
        (self.record)(Operation { outcome: Outcome::Failed, error: Some(error_of(&error)), ..unit });
        // It fails only if the session has ended, which the next call records.
        let _ = self.session.backout().await;
        error
    }
}

fn destination<'a>(queue: Queue, name: &'a str, manager: &'a str) -> Destination<'a> {
    if queue == Feature::Published.into() { keelmq_client::Topic::new(name).into() } else { (name, manager).into() }
}

fn error_of(error: &Error) -> (u32, String) {
    (error.reason, error.to_string())
}

/// A body that is too short gets a tag that nobody has put.
fn describe(queue: Queue, body: &[u8]) -> Item {
    let field = |start: usize, length: usize| {
        body.get(start..start + length).unwrap_or_default().iter().rfold(0, |sum, byte| sum << 8 | u64::from(*byte))
    };
    Item { queue, tag: Tag(field(0, 4) as u32, field(4, 8)), amount: field(12, 8), checksum: crc32fast::hash(body) }
}

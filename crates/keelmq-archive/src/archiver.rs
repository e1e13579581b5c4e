//! Draining a queue into the archive. SQLite commits first, so a message can only come twice, and then it is known.

use std::time::{Duration, Instant, SystemTime};

use keelmq_client::{GetOptions, Input, OpenOptions, Properties, Session};
use keelmq_model::{Message, Reason, Token};
use keelmq_tools::{BATCH_BYTES, BATCH_MESSAGES, check_opened};
use prost::Message as _;

use crate::{Archive, Result, Retention};

const AS_STORED: GetOptions = GetOptions::ANY.properties(Properties::AsStored);
/// A batch is gathered for no longer than this.
const GATHERING: Duration = Duration::from_millis(200);
/// Retention is applied at least this often.
const PRUNING: Duration = Duration::from_secs(60);

pub struct Archiver<'a> {
    session: &'a Session,
    input: Input,
    archive: Archive,
    retention: Retention,
    pub stored: u64,
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

impl<'a> Archiver<'a> {
    /// The queue is opened exclusively, since a second consumer would leave gaps in the archive.
    pub async fn open(session: &'a Session, queue: &str, archive: Archive, retention: Retention) -> Result<Self> {
        let input =
            session.open_with(queue, OpenOptions::default().exclusive().read_ahead(BATCH_MESSAGES as u32)).await?;
        check_opened(queue, &input.queue())?;
        Ok(Self { session, input, archive, retention, stored: 0 })
    }

    /// Returns at `stop`, or once no message has come for `wait`. It blocks its thread while SQLite works.
    pub async fn run(&mut self, wait: Option<Duration>, stop: impl Future<Output = ()>) -> Result<()> {
        let (mut stop, mut last_message) = (std::pin::pin!(stop), Instant::now());
        let (queue, queue_manager) = (self.input.queue(), self.session.queue_manager());
        let pruning = self.retention.time.map_or(PRUNING, |time| time.clamp(GATHERING, PRUNING));
        loop {
            let is_behind = self.archive.prune(self.retention, now_ms())?;
            let left = wait.map_or(Duration::MAX, |wait| wait.saturating_sub(last_message.elapsed()));
            let first = tokio::select! {
                biased;
                () = &mut stop => return Ok(()),
                first = self.input.get_with(AS_STORED.wait(if is_behind { Duration::ZERO } else { left.min(pruning) })) => first?,
            };
            let Some(first) = first else {
                if left.is_zero() && !is_behind {
                    return Ok(());
                }
                continue;
            };
            let batch = self.gather(first).await;
            self.stored += self.archive.add(batch, (&queue, &queue_manager), now_ms())?;
            match self.session.commit().await {
                Err(refusal) if refusal.reason() == Reason::BACKED_OUT => {}
                committed => committed?,
            }
            last_message = Instant::now();
        }
    }

    async fn gather(&mut self, first: Message) -> Vec<(Token, Message)> {
        let (started, mut batch, mut bytes, mut next) = (Instant::now(), Vec::new(), 0, Some(first));
        while let Some(message) = next.take() {
            bytes += message.encoded_len();
            batch.push((self.input.token().unwrap_or_default(), message));
            if batch.len() < BATCH_MESSAGES && bytes < BATCH_BYTES {
                next = self.input.get_ready_with(&AS_STORED);
                if next.is_none() && started.elapsed() < GATHERING {
                    // The unit of work may be full. Any other refusal comes again at the next get.
                    next = self.input.get_with(AS_STORED.wait(Duration::ZERO)).await.ok().flatten();
                }
            }
        }
        batch
    }
}

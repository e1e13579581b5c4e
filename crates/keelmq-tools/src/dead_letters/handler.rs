//! The dead-letter handler. It browses, and removes a letter only in the unit of work that puts it elsewhere.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::select_all;
use keelmq_client::{Browse, GetOptions, Input, OpenOptions, Result, Session};
use keelmq_content::headers::DeadLetterHeader;
use keelmq_model::storage::LANES;
use keelmq_model::{Id, Message, Reason, Refusal, Token};
use prost::Message as _;
use tokio::time::{Instant, timeout_at};

use super::Table;
use super::rules::Action;
use crate::scan::AS_STORED;
use crate::{BATCH_BYTES, BATCH_MESSAGES, Taker};

/// The letters whose attempts are remembered. Others start at the first rule in each sweep.
const MOST_REMEMBERED: usize = 1_000_000;
/// A sweep also finds letters that somebody held as the handler passed them.
const LONGEST_GAP: Duration = Duration::from_secs(60);
const SHORTEST_GAP: Duration = Duration::from_millis(100);

/// What the handler has done.
pub enum Notice<'a> {
    /// The rule on this line has moved or discarded so many letters.
    Handled { line: usize, count: u64 },
    /// Its last attempt has failed for so many, which go on to the next rule. This was the first.
    Failed { line: usize, count: u64, id: Id, refusal: &'a Refusal },
    /// So many messages have no dead-letter header, and stay.
    Headless(u64),
}

/// Where a letter stands that no action has succeeded for.
#[derive(Clone, Copy)]
struct Standing {
    /// The first rule that it has not used up.
    rule: usize,
    attempts: u32,
    due: Option<Instant>,
    /// The last one that saw it.
    sweep: u64,
}

struct Letter {
    token: Token,
    message: Message,
    header: DeadLetterHeader,
    standing: Standing,
}

/// A cursor misses what lands ahead of it, so each priority has its own.
struct Lane {
    input: Input,
    next: Browse,
}

impl Lane {
    async fn browse(&mut self, options: GetOptions) -> Result<Option<(Token, Message)>> {
        let found = self.input.browse(self.next, options).await?;
        Ok(found.map(|message| {
            self.next = Browse::Next;
            (self.input.token().unwrap_or_default(), message)
        }))
    }
}

pub struct Handler<'a> {
    table: &'a Table,
    /// The queue, and its queue manager.
    home: (String, String),
    lanes: Vec<Lane>,
    taker: Taker<'a>,
    /// By position.
    standings: BTreeMap<u64, Standing>,
    sweep: u64,
    /// The earliest attempt that this sweep has put off.
    due: Option<Instant>,
    last_work: Instant,
}

impl<'a> Handler<'a> {
    pub async fn open(session: &'a Session, queue: &str, table: &'a Table) -> Result<Self> {
        let (taker, mut lanes) = (Taker::open(session, queue).await?, Vec::new());
        for priority in (0..LANES).rev() {
            let test = if priority == 0 {
                "<="
            } else if priority == LANES - 1 {
                ">="
            } else {
                "="
            };
            let open = OpenOptions::default().browse_only().read_ahead(BATCH_MESSAGES as u32);
            let input = session.open_with(queue, open.selector(format!("JMSPriority {test} {priority}"))).await?;
            lanes.push(Lane { input, next: Browse::First });
        }
        let home = (queue.into(), session.queue_manager());
        Ok(Self {
            table,
            home,
            lanes,
            taker,
            standings: BTreeMap::new(),
            sweep: 0,
            due: None,
            last_work: Instant::now(),
        })
    }

    /// Returns when the table's `WAIT` has passed with nothing to do. `stop` is heeded between units of work.
    pub async fn run(&mut self, stop: impl Future<Output = ()>, mut notify: impl FnMut(Notice<'_>)) -> Result<()> {
        let mut stop = std::pin::pin!(stop);
        let (mut swept_at, mut is_sweeping, mut turn) = (Instant::now(), true, 0);
        loop {
            let earliest = swept_at + (self.table.retry_interval / 4).clamp(SHORTEST_GAP, LONGEST_GAP);
            let next_sweep = self.due.map_or(swept_at + LONGEST_GAP, |due| due.clamp(earliest, swept_at + LONGEST_GAP));
            let end = self.table.wait.filter(|_| self.due.is_none()).map(|wait| self.last_work + wait);
            if !is_sweeping && Instant::now() >= next_sweep {
                self.lanes.iter_mut().for_each(|lane| lane.next = Browse::First);
                (self.sweep, self.due, is_sweeping) = (self.sweep + 1, None, true);
            }
            let wait_until = (!is_sweeping).then(|| end.map_or(next_sweep, |end| end.min(next_sweep)));
            let batch = tokio::select! {
                biased;
                () = &mut stop => return Ok(()),
                batch = next_batch(&mut self.lanes, &mut turn, wait_until) => batch?,
            };
            match () {
                () if !batch.is_empty() => self.handle(batch, &mut notify).await?,
                () if is_sweeping => {
                    self.standings.retain(|_, standing| standing.sweep == self.sweep);
                    (swept_at, is_sweeping) = (Instant::now(), false);
                }
                () if end.is_some_and(|end| Instant::now() >= end) => return Ok(()),
                () => {}
            }
        }
    }

    async fn handle(&mut self, batch: Vec<(Token, Message)>, notify: &mut impl FnMut(Notice<'_>)) -> Result<()> {
        let (now, mut letters, mut headless) = (Instant::now(), Vec::new(), 0);
        for (token, message) in batch {
            let known = self.standings.remove(&token.position);
            let standing = known.unwrap_or(Standing { rule: 0, attempts: 0, due: None, sweep: 0 });
            match DeadLetterHeader::unwrap(&message) {
                Ok((header, _)) if standing.due.is_none_or(|due| due <= now) => {
                    letters.push(Letter { token, message, header, standing: Standing { due: None, ..standing } });
                }
                Ok(_) => _ = self.remember(token, standing),
                Err(_) => headless += u64::from(self.remember(token, standing) && known.is_none()),
            }
        }
        if headless > 0 {
            notify(Notice::Headless(headless));
        }
        while !letters.is_empty() {
            letters = self.attempt(letters, notify).await?;
        }
        Ok(())
    }

    /// Makes one attempt for each letter, and returns those that go on to another rule.
    async fn attempt(&mut self, letters: Vec<Letter>, notify: &mut impl FnMut(Notice<'_>)) -> Result<Vec<Letter>> {
        let (table, mut acted) = (self.table, BTreeMap::new());
        for mut letter in letters {
            match table.matching(letter.standing.rule, letter.message.descriptor(), &letter.header) {
                Some(rule) if table.rules[rule].action != Action::Ignore => {
                    letter.standing.rule = rule;
                    acted.insert(letter.token.position, letter);
                }
                // The same rules will say the same next time.
                _ if letter.standing.rule == 0 => {}
                _ => _ = self.remember(letter.token, letter.standing),
            }
        }
        let home = &self.home;
        let plan = |token: Token, message| {
            let rule = &table.rules[acted.get(&token.position).ok_or(Reason::UNEXPECTED_ERROR)?.standing.rule];
            match rule.delivery(message)? {
                Some((queue, manager, _)) if queue == home.0 && (manager.is_empty() || manager == home.1) => {
                    Err(Reason::OPTION_NOT_VALID_FOR_TYPE
                        .because("it would come back to the dead-letter queue, for ever"))
                }
                delivery => Ok(delivery),
            }
        };
        let tokens: Vec<_> = acted.values().map(|letter| letter.token).collect();
        let outcome = self.taker.deliver(&tokens, &plan).await?;
        let (mut again, mut failed, mut handled) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for rule in outcome.removed.iter().filter_map(|token| Some(acted.get(&token.position)?.standing.rule)) {
            *handled.entry(table.rules[rule].line).or_default() += 1;
            self.last_work = Instant::now();
        }
        for (token, refusal) in &outcome.refused {
            let Some(mut letter) = acted.remove(&token.position) else { continue };
            let (rule, attempts) = (&table.rules[letter.standing.rule], letter.standing.attempts + 1);
            if attempts < rule.attempts {
                let due = Some(Instant::now() + table.retry_interval);
                self.remember(*token, Standing { attempts, due, ..letter.standing });
            } else {
                failed.entry(rule.line).or_insert((0, letter.message.id(), refusal)).0 += 1;
                (letter.standing.rule, letter.standing.attempts) = (letter.standing.rule + 1, 0);
                again.push(letter);
            }
        }
        handled.into_iter().for_each(|(line, count)| notify(Notice::Handled { line, count }));
        failed.into_iter().for_each(|(line, (count, id, refusal))| notify(Notice::Failed { line, count, id, refusal }));
        Ok(again)
    }

    /// Returns whether there was room.
    fn remember(&mut self, token: Token, standing: Standing) -> bool {
        let has_room = self.standings.len() < MOST_REMEMBERED;
        if has_room {
            self.standings.insert(token.position, Standing { sweep: self.sweep, ..standing });
            self.due = self.due.into_iter().chain(standing.due).min();
        }
        has_room
    }
}

/// Letters of one priority, in turn. There are none if none has come by `wait_until`.
async fn next_batch(
    lanes: &mut [Lane],
    turn: &mut usize,
    wait_until: Option<Instant>,
) -> Result<Vec<(Token, Message)>> {
    let mut found = None;
    for index in (0..LANES).map(|step| (*turn + step) % LANES) {
        if let Some(first) = lanes[index].browse(AS_STORED).await? {
            found = Some((first, index));
            break;
        }
    }
    if let (None, Some(deadline)) = (&found, wait_until) {
        let waits = lanes.iter_mut().map(|lane| Box::pin(lane.browse(GetOptions { wait: None, ..AS_STORED })));
        if let Ok((first, index, _)) = timeout_at(deadline, select_all(waits)).await {
            found = first?.map(|first| (first, index));
        }
    }
    let Some((first, index)) = found else { return Ok(Vec::new()) };
    let (mut bytes, mut batch) = (first.1.encoded_len(), vec![first]);
    while batch.len() < BATCH_MESSAGES
        && bytes < BATCH_BYTES
        && let Some(next) = lanes[index].browse(AS_STORED).await?
    {
        bytes += next.1.encoded_len();
        batch.push(next);
    }
    *turn = index + 1;
    Ok(batch)
}

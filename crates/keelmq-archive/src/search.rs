//! Finding messages, in the order of their times. No read stays open, so a slow reader holds no archiver up.

use keelmq_content::selector::Selector;
use keelmq_model::{Id, Token};
use keelmq_tools::{Found, Progress, Source};
use rusqlite::params_from_iter;
use rusqlite::types::Value;

use crate::store::signed;
use crate::{Archive, Condition, Entry, Result};

const KEYS_AT_ONCE: usize = 65_536;

/// A message must meet every condition. An empty list is no condition.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub since_ms: Option<u64>,
    pub until_ms: Option<u64>,
    /// Any of these.
    pub numbers: Vec<u64>,
    pub queues: Vec<String>,
    /// Any of these, as its message id or as its correlation id.
    pub ids: Vec<Id>,
    pub selector: Option<Selector>,
    /// Names, and their values as text.
    pub properties: Vec<(String, String)>,
    pub fields: Vec<Condition>,
}

/// A time, and a number.
pub(crate) type Key = (u64, u64);

pub struct Search<'a> {
    archive: &'a Archive,
    query: &'a Query,
    /// Messages that are archived after it begins are left out, so that a replay cannot find its own.
    last_number: u64,
    after: Key,
    /// The next ones, last first.
    keys: Vec<Key>,
    has_more: bool,
}

impl Archive {
    pub fn search<'a>(&'a self, query: &'a Query) -> Result<Search<'a>> {
        let (last_number, after) = (self.last_number()?, (query.since_ms.unwrap_or(0), 0));
        Ok(Search { archive: self, query, last_number, after, keys: Vec::new(), has_more: true })
    }
}

impl Search<'_> {
    /// Carries on with a replay, or notes in `progress` where a new one ends.
    pub fn resume(self, progress: &mut Progress) -> Self {
        match progress.after {
            Some(token) => Self { after: (token.queue, token.position), last_number: progress.until, ..self },
            None => {
                progress.until = self.last_number;
                self
            }
        }
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        loop {
            if self.keys.is_empty() && self.has_more {
                self.read_keys()?;
            }
            let Some(key) = self.keys.pop() else { return Ok(None) };
            self.after = key;
            if let Some(entry) = self.archive.entry(key.1)?.filter(|entry| self.accepts(entry)) {
                return Ok(Some(entry));
            }
        }
    }

    fn accepts(&self, Entry { message, .. }: &Entry) -> bool {
        let Query { selector, properties, fields, .. } = self.query;
        selector.as_ref().is_none_or(|selector| selector.matches(message.descriptor()))
            && properties.iter().all(|(name, value)| message.property(name).is_some_and(|it| it.to_string() == *value))
            && fields.iter().all(|condition| condition.accepts(message))
    }

    fn read_keys(&mut self) -> Result<()> {
        let Query { until_ms, numbers, queues, ids, .. } = self.query;
        let bounds = [self.after.0, self.after.1, until_ms.unwrap_or(u64::MAX), self.last_number];
        let mut values: Vec<_> = bounds.map(|bound| Value::Integer(signed(bound))).into();
        // The sign keeps SQLite off the index of times, where a narrower one will do.
        let time = if numbers.is_empty() && ids.is_empty() { "time_ms" } else { "+time_ms" };
        let mut sql = format!(
            "SELECT time_ms, number FROM messages WHERE ({time}, +number) > (?1, ?2) AND {time} >= ?1 AND {time} < ?3 AND +number <= ?4"
        );
        let mut any_of = |columns: &[&str], list: Vec<Value>| {
            let places: Vec<_> = (1..=list.len()).map(|index| format!("?{}", values.len() + index)).collect();
            let tests: Vec<_> = columns.iter().map(|column| format!("{column} IN ({})", places.join(", "))).collect();
            if !list.is_empty() {
                sql += &format!(" AND ({})", tests.join(" OR "));
                values.extend(list);
            }
        };
        any_of(&["number"], numbers.iter().map(|number| signed(*number).into()).collect());
        any_of(&["queue"], queues.iter().map(|queue| queue.clone().into()).collect());
        any_of(&["message_id", "correlation_id"], ids.iter().map(|id| id.0.to_vec().into()).collect());
        let mut select =
            self.archive.0.prepare_cached(&format!("{sql} ORDER BY {time}, number LIMIT {KEYS_AT_ONCE}"))?;
        let keys = select.query_map(params_from_iter(values), |row| <(i64, i64)>::try_from(row))?;
        let keys = keys.map(|key| key.map(|(time_ms, number)| (time_ms.cast_unsigned(), number.cast_unsigned())));
        self.keys = keys.collect::<Result<_, _>>()?;
        self.keys.reverse();
        self.has_more = self.keys.len() == KEYS_AT_ONCE;
        Ok(())
    }
}

impl Source for Search<'_> {
    async fn next(&mut self) -> keelmq_tools::Result<Option<Found>> {
        let entry = self.next_entry().map_err(|error| keelmq_tools::Error::Source(error.into()))?;
        Ok(entry.map(|Entry { number, time_ms, queue, queue_manager, message }| Found {
            token: Token { queue: time_ms, position: number },
            ordinal: number,
            message,
            origin: Some((queue, queue_manager)),
        }))
    }
}

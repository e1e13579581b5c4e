//! The flags that find messages in an archive.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use keelmq_archive::{Archive, Condition, Query};
use keelmq_client::Id;
use keelmq_content::selector::Selector;

use super::cannot_open;
use crate::messages::Moment;
use crate::put::parse_id;

#[derive(clap::Args)]
#[command(next_help_heading = "Which messages")]
pub(crate) struct Find {
    /// The archive
    #[arg(long, value_name = "FILE", env = "KEELMQ_ARCHIVE")]
    database: PathBuf,
    /// From this time on: in UTC, such as 2025-04-22T09:00:00, or an age, such as 2h
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// Those that passed through any of these queues
    #[arg(long, value_name = "QUEUE,...", value_delimiter = ',')]
    queue: Vec<String>,
    /// Those with any of these as their message id or correlation id
    #[arg(long, value_name = "ID,...", value_delimiter = ',', value_parser = parse_id)]
    id: Vec<Id>,
    /// Those with any of these numbers in the archive
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    number: Vec<u64>,
    /// Those with this property, whatever its type
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_property)]
    property: Vec<(String, String)>,
    /// Those that this selects, such as "region = 'EU' AND total > 100"
    #[arg(long, value_name = "CONDITION")]
    selector: Option<String>,
    /// Those whose JSON or XML body has such a field: order.id=42, 'total>100', or 'name~smith' for a part
    #[arg(long, value_name = "CONDITION")]
    field: Vec<Condition>,
}

fn parse_property(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

impl Find {
    pub(super) fn open(&self) -> Result<Archive> {
        Archive::open(&self.database).with_context(cannot_open(&self.database))
    }

    pub(super) fn query(&self) -> Result<Query> {
        ensure!(self.selector.as_ref().is_none_or(|selector| !selector.trim().is_empty()), "the selector is blank");
        Ok(Query {
            since_ms: self.since.as_ref().map(|moment| moment.time_ms),
            until_ms: self.until.as_ref().map(|moment| moment.time_ms),
            numbers: self.number.clone(),
            queues: self.queue.clone(),
            ids: self.id.clone(),
            selector: self.selector.as_deref().map(Selector::parse).transpose()?,
            properties: self.property.clone(),
            fields: self.field.clone(),
        })
    }

    pub(super) fn is_everything(&self) -> bool {
        let lengths = [self.queue.len(), self.id.len(), self.number.len(), self.property.len(), self.field.len()];
        lengths == [0; 5] && self.since.is_none() && self.until.is_none() && self.selector.is_none()
    }

    /// Its part in the key of a job.
    pub(super) fn key(&self) -> Result<String> {
        let Self { database, since, until, queue, id, number, property, selector, field } = self;
        let (database, times) = (database.canonicalize()?, [since, until].map(Moment::key));
        Ok(format!("{:?}", (database, times, queue, id, number, property, selector, field)))
    }
}

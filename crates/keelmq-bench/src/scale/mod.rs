//! `make bench-scale`: what a member costs at the largest sizes, beside the goals.

mod backlog;
mod clients;
mod flow;
mod hogs;
mod idle;
mod large;
mod mixture;
mod overload;
mod rig;
mod soak;
mod table;
mod usage;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum, value_parser};

use crate::arguments::name;
use crate::{progress, until_interrupted};
use table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Case {
    Idle,
    Queues,
    Clients,
    Large,
    Overload,
    Backlog,
    Soak,
}

/// Runs each case on three throwaway members. Fails if a goal is missed, or a message is not accounted for.
#[derive(Clone, Debug, Parser)]
pub struct Settings {
    /// A release build of `keelmq`
    program: PathBuf,
    /// The cases to run [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Case>,
    /// How long each load, and each look at idle members, lasts
    #[arg(long, default_value = "10s", value_parser = parse_time)]
    period: Duration,
    /// idle, backlog: how long memory and disk space may take to come back
    #[arg(long, default_value = "60s", value_parser = parse_time)]
    rest: Duration,
    /// backlog: the greater depth, which is compared with a tenth of it. Each million takes 3.5 GB of disk
    #[arg(long, default_value_t = 10_000_000, value_parser = value_parser!(u64).range(10..))]
    messages: u64,
    /// clients: how many
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=100_000))]
    clients: u32,
    /// queues: how many
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=400_000))]
    queues: u32,
    /// large: the size of the large messages
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..=100))]
    large_mib: u32,
    /// large, soak: small messages offered each second
    #[arg(long, default_value_t = 2000, value_parser = value_parser!(u32).range(20..=1_000_000))]
    rate: u32,
    /// overload: the most that is put in each part
    #[arg(long, default_value_t = 3072, value_parser = value_parser!(u32).range(1..))]
    volume_mib: u32,
    /// overload: the parts to run [default: all]
    #[arg(long, value_delimiter = ',')]
    hogs: Vec<hogs::Hog>,
    /// large, overload: the most resident memory that counts as bounded
    #[arg(long, default_value_t = 1024)]
    bound_mib: u32,
    /// Members and clients use mutual TLS
    #[arg(long)]
    tls: bool,
    /// soak: how long
    #[arg(long, default_value = "30m", value_parser = parse_time)]
    duration: Duration,
}

fn parse_time(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!((1..=7 * 24 * 3600).contains(&time.as_secs()), "expected a time from a second to a week");
    Ok(time)
}

/// All of them, if none was named.
fn chosen<T: ValueEnum>(named: &[T]) -> &[T] {
    if named.is_empty() { T::value_variants() } else { named }
}

pub async fn check(settings: Settings) -> Result<()> {
    let mut table = Table::default();
    let cases = async {
        for case in chosen(&settings.only) {
            progress(format_args!("case {}", name(case)));
            table.begin(name(case));
            let result = match case {
                Case::Idle => idle::idle(&settings, &mut table).await,
                Case::Queues => idle::queues(&settings, &mut table).await,
                Case::Clients => clients::check(&settings, &mut table).await,
                Case::Large => large::check(&settings, &mut table).await,
                Case::Overload => overload::check(&settings, &mut table).await,
                Case::Backlog => backlog::check(&settings, &mut table).await,
                Case::Soak => soak::check(&settings, &mut table).await,
            };
            table.failure(result);
        }
        Ok(())
    };
    let ending = until_interrupted(cases).await;
    write!(std::io::stdout(), "{table}")?;
    ending?;
    ensure!(table.missed() == 0, "goals missed: {}", table.missed());
    Ok(())
}

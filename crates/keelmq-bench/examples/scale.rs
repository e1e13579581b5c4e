//! Checks that KeelMQ's costs stay flat as the work grows, and prints each figure beside its goal.

use std::process::ExitCode;

use clap::Parser;
use keelmq_bench::scale::{Settings, check};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = check(Settings::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("keelmq-scale: {error:#}");
    ExitCode::FAILURE
}

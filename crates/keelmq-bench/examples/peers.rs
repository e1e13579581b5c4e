//! Runs the same workloads on KeelMQ, RabbitMQ and NATS, and prints the ratios.

use std::process::ExitCode;

use clap::Parser;
use keelmq_bench::peers::{Comparison, compare};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = compare(Comparison::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("keelmq-peers: {error:#}");
    ExitCode::FAILURE
}

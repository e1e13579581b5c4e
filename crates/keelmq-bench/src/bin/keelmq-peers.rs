//! Runs the same workloads on KeelMQ, RabbitMQ and NATS, and prints the ratios.

use clap::Parser;
use keelmq_bench::peers::{Comparison, compare};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    compare(Comparison::parse()).await
}

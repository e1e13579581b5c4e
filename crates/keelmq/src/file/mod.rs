//! `keelmq file`: moves a file or a directory as one message group. docs/files.md has the design.

mod format;
mod meter;
mod publish;
mod receive;
mod send;
mod source;
mod staging;
mod transfer;

use std::fs::File;
use std::io::{self, Read};

use anyhow::Result;
use digest_io::IoWrapper;
use sha2::{Digest, Sha256};

use crate::Connect;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Send a file or a directory. After an interruption, the same command carries on
    Send(send::Arguments),
    /// Receive what was sent to a queue. After an interruption, the same command carries on
    Receive(receive::Arguments),
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    // Checkpoints and half-received transfers are at one queue manager.
    let options = arguments.connect.reporting_options()?.stay_at("");
    match &arguments.command {
        Command::Send(arguments) => send::run(arguments, options),
        Command::Receive(arguments) => receive::run(arguments, options),
    }
}

/// Reads the part of a file that an earlier run dealt with, so that the checksum covers all of it.
fn hash_start(file: &File, length: u64) -> io::Result<Sha256> {
    let mut hash = IoWrapper(Sha256::new());
    if length > 0 {
        io::copy(&mut io::BufReader::with_capacity(1 << 20, file.take(length)), &mut hash)?;
    }
    Ok(hash.0)
}

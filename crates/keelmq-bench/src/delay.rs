//! A TCP proxy that makes a member seem far away.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::alarm::Alarm;

const READ_BYTES: usize = 256 << 10;
/// Reads on their way in one direction: more than a connection's window can fill.
const READS_IN_FLIGHT: usize = 4096;

/// Dropping it breaks its connections.
pub(crate) struct DelayProxy {
    pub(crate) address: String,
    carried: Arc<AtomicU64>,
    _task: JoinSet<()>,
}

impl DelayProxy {
    pub(crate) async fn to(target: String, round_trip: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, mut task) = (listener.local_addr()?.to_string(), JoinSet::new());
        let carried = Arc::<AtomicU64>::default();
        let count = carried.clone();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                connections.spawn(carry(caller, target.clone(), round_trip / 2, count.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, carried, _task: task })
    }

    /// In both directions together.
    pub(crate) fn carried_bytes(&self) -> u64 {
        self.carried.load(Relaxed)
    }
}

async fn carry(mut caller: TcpStream, target: String, delay: Duration, count: Arc<AtomicU64>) -> io::Result<()> {
    let mut member = TcpStream::connect(target).await?;
    caller.set_nodelay(true)?;
    member.set_nodelay(true)?;
    let ((from_caller, to_caller), (from_member, to_member)) = (caller.split(), member.split());
    tokio::try_join!(pass_late(from_caller, to_member, delay, &count), pass_late(from_member, to_caller, delay, &count))
        .map(drop)
}

async fn pass_late(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    delay: Duration,
    count: &AtomicU64,
) -> io::Result<()> {
    let (sender, mut in_flight) = mpsc::channel(READS_IN_FLIGHT);
    let read = async move {
        let mut buffer = BytesMut::new();
        loop {
            if buffer.capacity() < READ_BYTES / 4 {
                buffer.reserve(READ_BYTES);
            }
            if from.read_buf(&mut buffer).await? == 0 {
                return Ok(());
            }
            sender.send((Instant::now() + delay, buffer.split())).await.map_err(io::Error::other)?;
        }
    };
    let write = async {
        let mut alarm = Alarm::new()?;
        while let Some((due, bytes)) = in_flight.recv().await {
            alarm.until(due).await?;
            count.fetch_add(bytes.len() as u64, Relaxed);
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_round_trip_takes_the_delay_and_changes_nothing() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let delay = Duration::from_millis(40);
        let proxy = DelayProxy::to(listener.local_addr().unwrap().to_string(), delay).await.unwrap();
        tokio::spawn(async move {
            let (mut from, mut to) = listener.accept().await.unwrap().0.into_split();
            tokio::io::copy(&mut from, &mut to).await
        });
        let (mut from, mut to) = TcpStream::connect(&proxy.address).await.unwrap().into_split();
        let (sent, started): (Vec<u8>, _) = ((0..=250).cycle().take(1 << 20).collect(), Instant::now());
        to.write_all(&sent).await.unwrap();
        drop(to);
        let mut echoed = Vec::new();
        from.read_to_end(&mut echoed).await.unwrap();
        assert!(echoed == sent && started.elapsed() >= delay);
        assert_eq!(proxy.carried_bytes(), 2 << 20);
    }
}

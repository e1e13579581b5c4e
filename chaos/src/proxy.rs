//! A TCP proxy on loopback that delays bytes, falls silent, or keeps a request back to deliver it later.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_IN_FLIGHT: usize = 1024;
const HTTP2_PREFACE_BYTES: usize = 24;
const HTTP2_HEADER_BYTES: usize = 9;
const HTTP2_DATA: u8 = 0;

#[derive(Clone, Copy, Default)]
struct State {
    is_silent: bool,
    traps: usize,
    trapped: usize,
    is_released: bool,
}

pub(crate) struct Proxy {
    pub(crate) address: String,
    state: Arc<watch::Sender<State>>,
    _listener: JoinSet<()>,
}

impl Proxy {
    /// With a `delay` each way it only delays; without one it obeys the other methods.
    pub(crate) async fn start(target: String, delay: Option<Duration>) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, state) = (listener.local_addr()?.to_string(), Arc::new(watch::Sender::new(State::default())));
        let (shared, mut tasks) = (state.clone(), JoinSet::new());
        tasks.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(connect(client, target.clone(), delay, shared.clone()));
            }
        });
        Ok(Self { address, state, _listener: tasks })
    }

    /// While silent it passes nothing on, not even a close.
    pub(crate) fn set_silent(&self, is_silent: bool) {
        self.state.send_modify(|state| state.is_silent = is_silent);
    }

    /// Keeps back each of the next `count` request frames, and hangs up on the client that sent it.
    pub(crate) fn trap(&self, count: usize) {
        self.state.send_modify(|state| state.traps = count);
    }

    /// Delivers the trapped frames on their old connections, and says how many there were.
    pub(crate) fn release(&self) -> usize {
        self.state.send_modify(|state| state.is_released = true);
        self.state.borrow().trapped
    }
}

async fn connect(
    client: TcpStream,
    to: String,
    delay: Option<Duration>,
    state: Arc<watch::Sender<State>>,
) -> Result<()> {
    let member = TcpStream::connect(to).await?;
    client.set_nodelay(true)?;
    member.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_member, mut to_member)) =
        (client.into_split(), member.into_split());
    if let Some(delay) = delay {
        return tokio::try_join!(delayed(from_client, to_member, delay), delayed(from_member, to_client, delay))
            .map(drop);
    }
    let replies = async {
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            let length = from_member.read(&mut chunk).await?;
            state.subscribe().wait_for(|state| !state.is_silent).await?;
            anyhow::ensure!(length > 0, "the member hung up");
            to_client.write_all(&chunk[..length]).await?;
        }
    };
    let trapped = tokio::select! {
        ended = replies => ended,
        trapped = until_trapped(&mut from_client, &mut to_member, &state) => trapped,
    };
    drop((from_client, to_client));
    state.subscribe().wait_for(|state| !state.is_silent).await?;
    let trapped = trapped?;
    state.subscribe().wait_for(|state| state.is_released).await?;
    to_member.write_all(&trapped).await?;
    tokio::io::copy(&mut from_member, &mut tokio::io::sink()).await?;
    Ok(())
}

async fn until_trapped(
    from: &mut OwnedReadHalf,
    to: &mut OwnedWriteHalf,
    state: &watch::Sender<State>,
) -> Result<Vec<u8>> {
    let mut frame = vec![0; HTTP2_PREFACE_BYTES];
    from.read_exact(&mut frame).await?;
    loop {
        state.subscribe().wait_for(|state| !state.is_silent).await?;
        to.write_all(&frame).await?;
        frame.resize(HTTP2_HEADER_BYTES, 0);
        from.read_exact(&mut frame).await?;
        frame.resize(HTTP2_HEADER_BYTES + u32::from_be_bytes([0, frame[0], frame[1], frame[2]]) as usize, 0);
        from.read_exact(&mut frame[HTTP2_HEADER_BYTES..]).await?;
        let spring = |state: &mut State| {
            let is_set = state.trapped < state.traps;
            state.trapped += usize::from(is_set);
            is_set
        };
        if frame[3] == HTTP2_DATA && state.send_if_modified(spring) {
            return Ok(frame);
        }
    }
}

async fn delayed(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) -> Result<()> {
    let (sender, mut receiver) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let read = async move {
        let mut chunk = vec![0; CHUNK_BYTES];
        while let length @ 1.. = from.read(&mut chunk).await? {
            sender.send((Instant::now() + delay, chunk[..length].to_vec())).await?;
        }
        anyhow::Ok(())
    };
    let write = async move {
        while let Some((due, chunk)) = receiver.recv().await {
            sleep_until(due).await;
            to.write_all(&chunk).await?;
        }
        Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}

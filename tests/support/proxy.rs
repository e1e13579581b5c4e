//! A TCP proxy in front of one member, which can lose answers, break connections and shut a client out.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub(crate) struct Proxy {
    pub(crate) address: String,
    state: Arc<State>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct State {
    holding: AtomicBool,
    refusing_next: AtomicBool,
    cut: Notify,
    turned_away: AtomicUsize,
    /// Of requests, or 0 for no limit.
    bytes_per_second: AtomicUsize,
}

impl Proxy {
    /// An application with this name cannot connect through a proxy, but a member that relays for it can.
    pub(crate) const OUTSIDER: &str = "behind-a-firewall";

    pub(crate) async fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (state, target) = (Arc::<State>::default(), target.to_owned());
        let (mut task, shared) = (JoinSet::new(), state.clone());
        task.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, target.clone(), shared.clone()));
            }
        });
        Self { address, state, _task: task }
    }

    /// Until the next cut, open connections carry requests but no answers, and new ones are closed.
    pub(crate) fn lose_answers(&self) {
        self.state.holding.store(true, SeqCst);
    }

    /// Breaks the open connections, and closes new ones until the next cut.
    pub(crate) fn go_down(&self) {
        self.lose_answers();
        self.state.cut.notify_waiters();
    }

    pub(crate) fn throttle(&self, bytes_per_second: usize) {
        self.state.bytes_per_second.store(bytes_per_second, SeqCst);
    }

    pub(crate) fn refuse_next(&self) {
        self.state.refusing_next.store(true, SeqCst);
    }

    pub(crate) fn cut(&self) {
        self.state.cut.notify_waiters();
        self.state.holding.store(false, SeqCst);
    }

    pub(crate) fn turned_away(&self) -> usize {
        self.state.turned_away.load(SeqCst)
    }
}

async fn carry(mut client: TcpStream, target: String, state: Arc<State>) -> io::Result<()> {
    if state.holding.load(SeqCst) {
        return Ok(());
    }
    if state.refusing_next.swap(false, SeqCst) {
        state.turned_away.fetch_add(1, SeqCst);
        return Ok(());
    }
    let cut = state.cut.notified();
    let mut member = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    member.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_member, mut to_member)) = (client.split(), member.split());
    let requests = async {
        // HTTP/2: a preface, then frames whose header has the length first and the stream last.
        let mut frame = vec![0; 24];
        from_client.read_exact(&mut frame).await?;
        loop {
            if let Some(micros) = (frame.len() * 1_000_000).checked_div(state.bytes_per_second.load(SeqCst)) {
                tokio::time::sleep(std::time::Duration::from_micros(micros as u64)).await;
            }
            to_member.write_all(&frame).await?;
            frame.resize(9, 0);
            from_client.read_exact(&mut frame).await?;
            frame.resize(9 + u32::from_be_bytes([0, frame[0], frame[1], frame[2]]) as usize, 0);
            from_client.read_exact(&mut frame[9..]).await?;
            // A client's session is the first call on its connection. A relay makes another call before it.
            if frame[5..9] == [0, 0, 0, 1] && String::from_utf8_lossy(&frame).contains(Proxy::OUTSIDER) {
                state.turned_away.fetch_add(1, SeqCst);
                return Ok(());
            }
        }
    };
    let answers = async {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = from_member.read(&mut buffer).await? {
            if !state.holding.load(SeqCst) {
                to_client.write_all(&buffer[..length]).await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        biased;
        () = cut => Ok(()),
        ended = requests => ended,
        ended = answers => ended,
    }
}

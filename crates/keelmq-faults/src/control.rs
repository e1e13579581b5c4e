//! Takes orders, from the environment and from the control socket.

use std::fmt::Debug;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::str::FromStr;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};
use std::{env, fs, thread};

use crate::{Mutant, ORDERS_VARIABLE, Point, SOCKET_VARIABLE};

/// The most that one connection may send.
const MAX_ORDER_BYTES: u64 = 4096;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) is_controlled: bool,
    pub(crate) points: AtomicU32,
    pub(crate) mutants: AtomicU32,
    pub(crate) clock_ms: AtomicI64,
    /// `u64::MAX` for the real figure.
    pub(crate) free_bytes: AtomicU64,
    pub(crate) volatile_writes: AtomicBool,
    pub(crate) sync_ms: AtomicU64,
    pub(crate) hang: AtomicBool,
    pub(crate) fail_sync: AtomicBool,
    pub(crate) fail_read: AtomicBool,
    /// 0 for none.
    pub(crate) tear: AtomicU64,
}

pub(crate) static STATE: LazyLock<State> = LazyLock::new(|| {
    let orders = env::var(ORDERS_VARIABLE).unwrap_or_default();
    let is_controlled = !orders.is_empty() || env::var_os(SOCKET_VARIABLE).is_some();
    let state = State { is_controlled, free_bytes: u64::MAX.into(), ..State::default() };
    for order in orders.split_whitespace() {
        state.obey(order).unwrap_or_else(|error| refuse_to_run(ORDERS_VARIABLE, &error));
    }
    state
});

/// A run without the faults that were asked for would pass for the wrong reason.
fn refuse_to_run(variable: &str, error: &str) -> ! {
    eprintln!("keelmq: {variable}: {error}");
    std::process::exit(2)
}

impl State {
    fn obey(&self, order: &str) -> Result<(), String> {
        match order.split_once('=').unwrap_or((order, "")) {
            ("arm", name) => {
                _ = self
                    .points
                    .fetch_or(1 << named(Point::ALL, name).or_else(|_| named(Point::CHANNEL, name))? as u32, SeqCst)
            }
            ("disarm", "") => self.points.store(0, SeqCst),
            ("mutant", name) => _ = self.mutants.fetch_or(1 << named(Mutant::ALL, name)? as u32, SeqCst),
            ("clock-ms", offset) => self.clock_ms.store(number(offset)?, SeqCst),
            ("free-bytes", "real") => self.free_bytes.store(u64::MAX, SeqCst),
            ("free-bytes", bytes) => self.free_bytes.store(number(bytes)?, SeqCst),
            ("volatile-writes", "") => self.volatile_writes.store(true, SeqCst),
            ("sync-ms", delay) => self.sync_ms.store(number(delay)?, SeqCst),
            ("hang", "") => self.hang.store(true, SeqCst),
            ("unhang", "") => self.hang.store(false, SeqCst),
            ("fail-sync", "") => self.fail_sync.store(true, SeqCst),
            ("fail-read", "") => self.fail_read.store(true, SeqCst),
            ("tear", seed) => self.tear.store(number::<u64>(seed)?.max(1), SeqCst),
            _ => return Err(format!("{order:?} is not an order")),
        }
        Ok(())
    }
}

fn named<T: Debug + Copy, const N: usize>(all: [T; N], name: &str) -> Result<T, String> {
    all.into_iter().find(|each| format!("{each:?}") == name).ok_or_else(|| format!("{name:?} is none of {all:?}"))
}

fn number<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{text:?} is not a number in range"))
}

pub(crate) fn listen() {
    LazyLock::force(&STATE);
    let Some(path) = env::var_os(SOCKET_VARIABLE) else { return };
    // A killed predecessor leaves its socket behind.
    if fs::metadata(&path).is_ok_and(|found| std::os::unix::fs::FileTypeExt::is_socket(&found.file_type())) {
        let _ = fs::remove_file(&path);
    }
    let listener = UnixListener::bind(&path).unwrap_or_else(|error| refuse_to_run(SOCKET_VARIABLE, &error.to_string()));
    // An error concerns only the one who connected.
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(&stream)));
}

fn serve(mut stream: &UnixStream) -> io::Result<()> {
    for order in BufReader::new(stream.take(MAX_ORDER_BYTES)).lines() {
        writeln!(stream, "{}", STATE.obey(&order?).err().as_deref().unwrap_or("ok"))?;
    }
    Ok(())
}

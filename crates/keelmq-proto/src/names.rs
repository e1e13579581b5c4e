//! Looking names up on threads of their own. A lookup cannot be cancelled, and takes many seconds while DNS is silent,
//! so on a runtime's blocking pool those of one missing member would soon hold up every checkpoint.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

/// Callers share a lookup this young. An older one has probably lost a packet, and a new one may be answered first.
const SHARED_FOR: Duration = Duration::from_millis(250);
/// Beyond this many at once, callers share the newest.
const MOST_FOR_ONE_NAME: usize = 8;
const MOST_NAMES: usize = 1024;

static LOOKUPS: Lookups = Lookups(Mutex::new(BTreeMap::new()));

type Answer = Result<Vec<SocketAddr>, (io::ErrorKind, String)>;
type Awaited = watch::Receiver<Option<Answer>>;

/// Those that have begun, by name, oldest first.
struct Lookups(Mutex<BTreeMap<String, Vec<(Instant, Awaited)>>>);

/// The addresses of `host:port`.
pub(crate) async fn resolve(address: &str) -> io::Result<Vec<SocketAddr>> {
    if let Ok(literal) = address.parse() {
        return Ok(vec![literal]);
    }
    let mut awaited = LOOKUPS.join(address, Instant::now(), |name| name.to_socket_addrs().map(Vec::from_iter))?;
    let answer = awaited.wait_for(Option::is_some).await.ok().and_then(|answer| answer.clone());
    let answer = answer.ok_or_else(|| io::Error::other("the lookup ended without an answer"))?;
    answer.map_err(|(kind, cause)| io::Error::new(kind, cause))
}

impl Lookups {
    fn join(
        &self,
        address: &str,
        now: Instant,
        look_up: impl FnOnce(&str) -> io::Result<Vec<SocketAddr>> + Send + 'static,
    ) -> io::Result<Awaited> {
        let mut all = self.0.lock();
        // No answer is kept, since a member may come back at another address.
        all.retain(|_, lookups| {
            lookups.retain(|(_, awaited)| awaited.borrow().is_none());
            !lookups.is_empty()
        });
        if all.len() >= MOST_NAMES && !all.contains_key(address) {
            return Err(io::Error::other("too many names are waiting for DNS"));
        }
        let lookups = all.entry(address.to_owned()).or_default();
        if let Some((began, awaited)) = lookups.last()
            && (now.duration_since(*began) < SHARED_FOR || lookups.len() >= MOST_FOR_ONE_NAME)
        {
            return Ok(awaited.clone());
        }
        let ((sender, awaited), address) = (watch::channel(None), address.to_owned());
        let work = move || {
            sender.send_replace(Some(look_up(&address).map_err(|error| (error.kind(), error.to_string()))));
        };
        std::thread::Builder::new().name("lookup".into()).spawn(work)?;
        lookups.push((now, awaited.clone()));
        Ok(awaited)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_name_resolves_while_the_blocking_pool_is_busy() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().max_blocking_threads(1).build();
        runtime.unwrap().block_on(async {
            let (_release, held) = mpsc::channel::<()>();
            tokio::task::spawn_blocking(move || held.recv());
            let found = tokio::time::timeout(Duration::from_secs(20), resolve("localhost:7")).await.unwrap().unwrap();
            assert!(found[0].ip().is_loopback() && found[0].port() == 7);
        });
    }

    #[tokio::test]
    async fn a_silent_name_takes_few_threads_and_holds_up_no_other() {
        let (lookups, start) = (Lookups(Mutex::default()), Instant::now());
        let mut releases = Vec::new();
        let mut ask = |rounds: u32| {
            let (release, held) = mpsc::channel::<()>();
            releases.push(release);
            let silent = move |_: &str| held.recv().map(|()| Vec::new()).map_err(io::Error::other);
            lookups.join("silent:1", start + SHARED_FOR * rounds, silent).unwrap();
            lookups.0.lock()["silent:1"].len()
        };
        assert_eq!([ask(0), ask(0), ask(1)], [1, 1, 2]);
        assert_eq!((2..100).map(ask).max(), Some(MOST_FOR_ONE_NAME));
        // Each answer is a new one.
        for port in [1, 2] {
            let found = vec![SocketAddr::from(([127, 0, 0, 1], port))];
            let expected = Some(Ok(found.clone()));
            let mut awaited = lookups.join("other:1", start, move |_| Ok(found)).unwrap();
            assert_eq!(*awaited.wait_for(Option::is_some).await.unwrap(), expected);
        }
    }
}

//! The connections that have not signed in. When it is full, the address with the most of them gives up its oldest.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

pub(super) struct Lobby {
    capacity: usize,
    /// One that is expelled keeps its descriptor until its task next runs, so there are a few more than places.
    descriptors: Arc<Semaphore>,
    register: Mutex<Register>,
}

#[derive(Default)]
struct Register {
    parties: HashMap<IpAddr, Party>,
    by_size: BTreeSet<(usize, IpAddr)>,
    present: usize,
    arrivals: u64,
}

/// The connections from one address.
#[derive(Default)]
struct Party {
    /// By arrival. Dropping one's sender expels it.
    places: BTreeMap<u64, oneshot::Sender<()>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// Dropping it leaves the lobby.
pub(super) struct Place {
    lobby: Arc<Lobby>,
    address: IpAddr,
    arrival: u64,
    kept: oneshot::Receiver<()>,
    turn: Arc<tokio::sync::Mutex<()>>,
    _descriptor: Option<OwnedSemaphorePermit>,
}

/// One host can have any address in an IPv6 network.
pub(crate) fn origin(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Lobby {
    pub(super) fn new(capacity: usize) -> Arc<Self> {
        let descriptors = Arc::new(Semaphore::new(capacity + capacity / 64 + 2));
        Arc::new(Self { capacity, descriptors, register: Mutex::default() })
    }

    /// Also says from which address another connection was expelled to make room.
    pub(super) async fn enter(self: &Arc<Self>, address: IpAddr) -> (Place, Option<IpAddr>) {
        let _descriptor = self.descriptors.clone().acquire_owned().await.ok();
        let (mut register, address) = (self.register.lock(), origin(address));
        let largest = register.by_size.last().filter(|_| register.present >= self.capacity).map(|(_, it)| *it);
        if let Some(largest) = largest {
            register.change(largest, |party| party.places.pop_first());
        }
        register.arrivals += 1;
        let (arrival, (keeper, kept)) = (register.arrivals, oneshot::channel());
        let turn = register.change(address, |party| {
            party.places.insert(arrival, keeper);
            party.turn.clone()
        });
        (Place { lobby: self.clone(), address, arrival, kept, turn, _descriptor }, largest)
    }
}

impl Register {
    fn change<T>(&mut self, address: IpAddr, change: impl FnOnce(&mut Party) -> T) -> T {
        let party = self.parties.entry(address).or_default();
        let before = party.places.len();
        let result = change(party);
        let after = party.places.len();
        self.present = self.present + after - before;
        self.by_size.remove(&(before, address));
        if after == 0 {
            self.parties.remove(&address);
        } else {
            self.by_size.insert((after, address));
        }
        result
    }
}

impl Place {
    /// Runs the work, unless the connection is expelled first.
    pub(super) async fn during<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            _ = &mut self.kept => None,
        }
    }

    /// Lets one connection of each address go in each round of the scheduler, so a crowd delays only itself.
    pub(super) fn turn(&self) -> impl Future<Output = ()> + use<> {
        let turn = self.turn.clone();
        async move {
            let _turn = turn.lock().await;
            tokio::task::yield_now().await;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.lobby.register.lock().change(self.address, |party| party.places.remove(&self.arrival));
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_flood_from_one_network_expels_only_its_own_oldest() {
        let lobby = Lobby::new(4);
        let enter = |address: &str| lobby.enter(address.parse().unwrap()).now_or_never().unwrap().0;
        let mut places =
            ["192.0.2.1", "2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8::4", "192.0.2.2"].map(enter);
        let is_expelled = places.each_mut().map(|it| it.during(std::future::pending::<()>()).now_or_never().is_some());
        assert_eq!(is_expelled, [false, true, true, false, false, false]);
        assert!(lobby.enter([192, 0, 2, 3].into()).now_or_never().is_none(), "the expelled have yet to go");
        drop(places);
        let register = lobby.register.lock();
        assert_eq!((register.present, register.parties.len(), register.by_size.len()), (0, 0, 0));
    }
}

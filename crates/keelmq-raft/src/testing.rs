//! openraft's storage suites, run on the recovery log and a [`Machine`]. They panic when a check fails.

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use keelmq_log::{Log, Options};
use openraft::testing::log::{ApplicationStoreBuilder, ApplicationSuite, StoreBuilder, Suite};
use openraft::{EntryPayload, StorageError};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::log_store::LogStore;
use crate::snapshot::Scratch;
use crate::state_machine::StateMachine;
use crate::types::{Entry, Payload, Types};
use crate::{Machine, Tuning, wire};

/// Checks the contracts of the log, of checkpoints and of snapshots. `make` is given a state directory that does not
/// exist yet. No payload is applied.
pub async fn run_storage_suites<M: Machine>(make: impl Fn(&Path) -> M + Send + Sync) {
    let stores = Stores { make, latest: Mutex::default(), workload: () };
    Suite::test_all(stores).await.expect("the storage suite failed");
}

/// Checks that applying `payloads` leaves the state that `read` finds `expected`, however they are batched.
pub async fn run_application_suite<M: Machine, S: Clone + Debug + Eq + Send + Sync>(
    make: impl Fn(&Path) -> M + Send + Sync,
    payloads: Vec<Bytes>,
    read: impl Fn(&M) -> S + Send + Sync,
    expected: S,
) {
    let stores = Stores { make, latest: Mutex::default(), workload: Workload { payloads, read, expected } };
    ApplicationSuite::test_all(&stores).await.expect("the application suite failed");
}

struct Stores<F, M, W> {
    make: F,
    latest: Mutex<Option<Arc<M>>>,
    workload: W,
}

struct Workload<R, S> {
    payloads: Vec<Bytes>,
    read: R,
    expected: S,
}

impl<F, M, W> StoreBuilder<Types, LogStore, StateMachine, TempDir> for Stores<F, M, W>
where
    F: Fn(&Path) -> M + Send + Sync,
    M: Machine,
    W: Send + Sync,
{
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<Types>> {
        let directory = TempDir::new().expect("a temporary directory");
        let options = Options { segment_bytes: 1 << 20, ..Options::default() };
        let log = LogStore::new(Log::open(&directory.path().join("log"), options).expect("a new log"));
        let transfers = directory.path().join("transfers");
        Scratch::sweep(&transfers).expect("a directory for transfers");
        let machine = Arc::new((self.make)(&directory.path().join("state")));
        *self.latest.lock() = Some(machine.clone());
        let state = StateMachine::open(machine, log.clone(), transfers, &Tuning::default()).await;
        Ok((directory, log, state.expect("the mark of a new machine")))
    }
}

impl<F, M, R, S> ApplicationStoreBuilder<Types, LogStore, StateMachine, TempDir> for Stores<F, M, Workload<R, S>>
where
    F: Fn(&Path) -> M + Send + Sync,
    M: Machine,
    R: Fn(&M) -> S + Send + Sync,
    S: Clone + Debug + Eq + Send + Sync,
{
    type State = S;

    fn entries(&self) -> Vec<Entry> {
        let payloads =
            self.workload.payloads.iter().map(|payload| EntryPayload::Normal(Payload::Loaded(payload.clone())));
        (0..).zip(payloads).map(|(index, payload)| Entry { log_id: wire::log_id(1, 1, index), payload }).collect()
    }

    fn expected_responses(&self) -> Vec<()> {
        vec![(); self.workload.payloads.len()]
    }

    fn expected_state(&self) -> S {
        self.workload.expected.clone()
    }

    async fn read_state(&self, _: &mut StateMachine) -> io::Result<S> {
        self.latest.lock().as_deref().map(&self.workload.read).ok_or_else(|| io::Error::other("no machine was built"))
    }
}

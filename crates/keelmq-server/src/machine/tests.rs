//! openraft's storage suites, on the real driver, engine and store.

use std::path::Path;

use keelmq_engine::Engine;
use keelmq_raft::testing;
use prost::Message;
use tokio::sync::watch;

use super::*;
use crate::driver::Driver;

fn machine(state: &Path) -> EngineMachine {
    let store = Arc::new(RocksStore::open(state).unwrap());
    let (machine, orders) = EngineMachine::new(store.clone());
    let (engine, data) = (Engine::load("QM1", Vec::new()).unwrap(), state.parent().unwrap());
    let (mut driver, _) = Driver::new(
        engine,
        store,
        orders,
        crate::Scripts::new(None, None).0,
        data,
        watch::channel(u64::MAX).1,
        crate::link::Network { dialer: Default::default(), runtime: tokio::runtime::Handle::current() },
    );
    tokio::spawn(async move { panic!("{}", driver.recover().await) });
    machine
}

#[tokio::test]
async fn passes_openraft_storage_suite() {
    testing::run_storage_suites(machine).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn passes_openraft_application_suite() {
    let batch =
        |number| keelmq_model::records::Batch { incarnation: 7, number, ..<_>::default() }.encode_to_vec().into();
    let payloads: Vec<Bytes> = (0..20).map(batch).collect();
    let rows = |machine: &EngineMachine| {
        let written = async { machine.checkpoint("mark".into()).await.unwrap().await.unwrap().unwrap() };
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(written));
        machine.store.load().unwrap().rows
    };
    let directory = tempfile::tempdir().unwrap();
    let plain = machine(&directory.path().join("state"));
    let before = rows(&plain);
    for payload in &payloads {
        plain.apply(payload.clone()).await.unwrap();
    }
    let expected = rows(&plain);
    assert_ne!(before, expected);
    testing::run_application_suite(machine, payloads, rows, expected).await;
}

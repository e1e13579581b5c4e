//! Server-connection channels.

use keelmq_model::{Hello, Reason};

use crate::tests::network::{Network, SESSION};
use crate::tests::world::World;

fn with_channel(attributes: &str) -> Network {
    let mut network = Network::new(1);
    network.mqsc("QM1", &format!("DEFINE QLOCAL(Q)\nDEFINE CHANNEL(APP) CHLTYPE(SVRCONN) {attributes}"));
    network
}

fn enter(world: &mut World, channel: &str, peer: &str) -> Result<usize, Reason> {
    let hello = Hello { channel: channel.into(), peer: peer.into(), application: "till".into(), ..Hello::default() };
    let client = world.add_client(hello);
    world.settle();
    ending(world, client).map_or(Ok(client), Err)
}

fn ending(world: &mut World, client: usize) -> Option<Reason> {
    world.state(client).ended().map(|refusal| refusal.reason())
}

#[test]
fn a_channel_limits_its_sessions_and_their_messages() {
    let mut network = with_channel("MAXINST(3) MAXINSTC(2) MAXMSGL(3)");
    let world = &mut network["QM1"];
    assert_eq!(enter(world, "OTHER", "a"), Err(Reason::UNKNOWN_CHANNEL_NAME));
    let entered = ["a", "a", "a", "b", "c"].map(|peer| enter(world, "APP", peer));
    assert_eq!(entered.map(|it| it.err().map(|reason| reason.0)), [None, None, Some(2537), None, Some(2537)]);
    let first = entered[0].unwrap();
    world.fail_over(0);
    assert_eq!(world.send(first, "Q", "four"), Err(Reason::DATA_LENGTH_ERROR));
    assert_eq!(enter(world, "APP", "c"), Err(Reason::CHANNEL_NOT_AVAILABLE));
    world.state(first).close();
    world.settle();
    enter(world, "APP", "c").unwrap();
    assert_eq!(network.show("QM1", "CHSTATUS(APP)", "STATUS RAPPLTAG"), ["RUNNING till"; 3].join(", "));
}

#[test]
fn a_stop_ends_the_sessions_from_one_address_or_all_and_keeps_new_ones_out() {
    let mut network = with_channel("");
    let world = &mut network["QM1"];
    let clients = ["10.0.0.1", "fd00::2", "10.0.0.3"].map(|peer| enter(world, "APP", peer).unwrap());
    assert_eq!(world.mqsc(SESSION, "DELETE CHANNEL(APP)"), Err(Reason::OBJECT_IN_USE));
    for (stop, ended) in
        [("CONNAME('10.0.0.1')", [true, false, false]), ("CONNAME('fd00::2')", [true, true, false]), ("", [true; 3])]
    {
        world.mqsc(SESSION, &format!("STOP CHANNEL(APP) {stop}")).unwrap();
        assert_eq!(clients.map(|client| ending(world, client).is_some()), ended);
    }
    world.fail_over(0);
    assert_eq!(enter(world, "APP", "a"), Err(Reason::CHANNEL_NOT_AVAILABLE));
    world.mqsc(SESSION, "START CHANNEL(APP)").unwrap();
    enter(world, "APP", "a").unwrap();
}

#[test]
fn a_session_that_is_idle_for_discint_ends_unless_it_waits_for_a_message() {
    let mut network = with_channel("DISCINT(10)");
    let clients @ [_, busy, waiting] = [(); 3].map(|()| enter(&mut network["QM1"], "APP", "a").unwrap());
    let input = network["QM1"].open(waiting, "SYSTEM.DEAD.LETTER.QUEUE");
    let wait = keelmq_client::GetOptions::default().wait(std::time::Duration::from_secs(60));
    assert!(network["QM1"].try_get(input, wait, true).is_pending());
    network.wait(9000);
    network["QM1"].fill(busy, "Q", "a");
    network.wait(9000);
    let endings = clients.map(|client| ending(&mut network["QM1"], client));
    assert_eq!(endings, [Some(Reason::CONNECTION_BROKEN), None, None]);
}

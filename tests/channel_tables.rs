//! Clients with several queue managers to choose from: channel tables, groups, moving and rebalancing.

mod balancer;

use std::path::{Path, PathBuf};

use keelmq_client::{Event, Options, Reason, Session};
use keelmq_local::{LocalQueueManager, free_addresses};
use keelmq_model::operation::Action;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc;

use crate::support::*;
use balancer::Balancer;

/// QM1 and QM2, each of one member, with the queues `IN` and `OUT` and a session that never moves.
struct Pair {
    managers: Vec<LocalQueueManager>,
    observers: Vec<Session>,
    directory: TempDir,
}

impl Pair {
    async fn started() -> Self {
        let mut pair = Self { managers: Vec::new(), observers: Vec::new(), directory: TempDir::new().unwrap() };
        for name in ["QM1", "QM2"] {
            let data = pair.directory.path().join(name);
            let mut manager = LocalQueueManager::new(Path::new(PROGRAM), name, &data, free_addresses(1).unwrap());
            manager.start_all().await.unwrap();
            let observer = options(&manager.connection_list()).connect().await.unwrap();
            define_queues(&observer).await;
            pair.managers.push(manager);
            pair.observers.push(observer);
        }
        pair
    }

    fn address(&self, index: usize) -> &str {
        &self.managers[index].members[0].address
    }

    fn table(&self, entries: &[Value]) -> PathBuf {
        let path = self.directory.path().join("ccdt.json");
        std::fs::write(&path, json!({"channel": entries}).to_string()).unwrap();
        path
    }

    /// Options for the group `G`, which has these addresses in this order.
    fn group(&self, addresses: [&str; 2]) -> Options {
        asking(&self.table(&addresses.map(|address| entry("G", address, json!({})))), "*G")
    }
}

fn entry(queue_manager: &str, address: &str, management: Value) -> Value {
    let (host, port) = address.split_once(':').unwrap();
    json!({
        "name": "SYSTEM.DEF.SVRCONN",
        "type": "clientConnection",
        "clientConnection": {"queueManager": queue_manager, "connection": [{"host": host, "port": port}]},
        "connectionManagement": management,
    })
}

fn asking(table: &Path, name: &str) -> Options {
    let options = Options::channel_table(table).unwrap().queue_manager(name);
    options.connect_timeout(PATIENCE).reconnect_deadline(Some(PATIENCE)).close_timeout(PATIENCE)
}

async fn reached(options: &Options) -> String {
    options.clone().connect().await.unwrap().queue_manager()
}

/// A session, and its moves: from where, to where, and whether it was asked to.
async fn watched(options: Options) -> (Session, mpsc::UnboundedReceiver<(String, String, bool)>) {
    let (sender, moves) = mpsc::unbounded_channel();
    let options = options.on_event(move |event| {
        if let Event::Moved { from, to, rebalanced, .. } = event {
            let _ = sender.send((from, to, rebalanced));
        }
    });
    (options.connect().await.unwrap(), moves)
}

#[tokio::test]
async fn names_groups_and_weights_choose_the_queue_manager() {
    let pair = Pair::started().await;
    let (one, two, dead) = (pair.address(0), pair.address(1), &free_addresses(1).unwrap()[0]);
    let weight = |weight| json!({"clientWeight": weight, "affinity": "none"});
    let table = pair.table(&[
        entry("G", dead, json!({})),
        entry("G", one, json!({})),
        entry("G", two, json!({})),
        entry("QM2", one, json!({})),
        entry("QM2", two, json!({})),
        entry("", two, json!({})),
        entry("W", one, weight(80)),
        entry("W", two, weight(20)),
    ]);
    for (name, expected) in [("*G", "QM1"), ("QM2", "QM2"), ("", "QM2"), ("*", "QM2")] {
        assert_eq!(reached(&asking(&table, name)).await, expected, "{name}");
    }
    for name in ["G", "*NONE"] {
        assert_eq!(reason(asking(&table, name).connect().await), Reason::Q_MGR_NAME_ERROR, "{name}");
    }
    assert_eq!(reached(&asking(&table, "*G").stay_at("QM2")).await, "QM2");
    let (weighted, mut at_one) = (asking(&table, "*W"), 0);
    for _ in 0..100 {
        at_one += usize::from(reached(&weighted).await == "QM1");
    }
    // Each bound is passed by chance less than once in a hundred million runs.
    assert!((52..100).contains(&at_one), "{at_one}");

    let group = asking(&table, "*G");
    for (quiesced, expected) in pair.observers.iter().zip([Ok("QM2".into()), Err(Reason::Q_MGR_QUIESCING)]) {
        quiesced.operate(Action::SetQuiescing(true)).await.unwrap();
        let session = group.clone().connect().await;
        assert_eq!(session.map(|session| session.queue_manager()).map_err(|error| error.reason()), expected);
    }
    pair.table(&[entry("G", two, json!({}))]);
    assert_eq!(reached(&group.administrative()).await, "QM2", "the changed file is read");
}

#[tokio::test]
async fn a_triggered_program_is_led_to_its_own_queue_manager() {
    let pair = Pair::started().await;
    let list = format!("{},{}", pair.address(0), pair.address(1));
    pair.observers[1].send("IN", "work").await.unwrap();
    let mut monitor = keelmq(["trigger-monitor", "--conn", &list, "--qmgr", "QM2", "--batch", "IN", "--depth", "1"]);
    monitor.arg("--allow").arg(Path::new(PROGRAM).parent().unwrap()).args(["--", "keelmq", "get", "IN"]);
    let mut monitor = Process::start(monitor);
    monitor.says("Finished").await;
    assert_eq!(monitor.stop().await.succeeds(), "work\n");
}

#[tokio::test]
async fn commands_find_their_table() {
    let pair = Pair::started().await;
    let (one, two) = (pair.address(0), pair.address(1));
    let mut secure = entry("SAFE", one, json!({}));
    secure["transmissionSecurity"] = json!({"cipherSpecification": "ANY_TLS13"});
    let table = pair.table(&[entry("", two, json!({})), entry("G", one, json!({})), secure]);
    let (table, directory) = (table.to_str().unwrap(), pair.directory.path().to_str().unwrap());
    let put = async |flags: &[&str], variables: &[(&str, &str)], body: &str| {
        let mut command = keelmq(["put", "IN"].iter().chain(flags));
        command.envs(variables.iter().copied());
        run(command, body).await
    };
    let (url, server) = (format!("file://{table}"), format!("SYSTEM.DEF.SVRCONN/TCP/{one}"));
    put(&[], &[("MQCCDTURL", &url), ("MQCHLTAB", "other"), ("MQAPPLNAME", "billing")], "url").await.succeeds();
    put(&[], &[("MQCHLLIB", directory), ("MQCHLTAB", "ccdt.json")], "library").await.succeeds();
    put(&[], &[("MQCCDTURL", &url), ("MQSERVER", &server)], "server").await.succeeds();
    put(&["--ccdt", table, "--qmgr", "*G", "--group", "g"], &[("KEELMQ_CONN", two)], "a\nb").await.succeeds();
    put(&["--ccdt", table, "--qmgr", "*SAFE"], &[], "secret").await.fails(1, "it does not use TLS");
    put(&["--conn", one, "--qmgr", "QM2"], &[], "astray").await.fails(1, "2058");

    let got = async |address, key: &str| -> Vec<Value> {
        let lines = run(keelmq(["get", "IN", "--json", "--conn", address]), "").await.succeeds();
        let messages = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        messages.map(|message| json!([message["body"], message["sequence_number"], message[key]])).collect()
    };
    assert_eq!(got(one, "flags").await, [json!(["server", 1, 0]), json!(["a", 1, 8]), json!(["b", 2, 24])]);
    assert_eq!(got(two, "put_application").await, [json!(["url", 1, "billing"]), json!(["library", 1, "keelmq"])]);
}

#[tokio::test]
async fn a_script_has_its_inserts_replaced() {
    let (fixture, session) = Fixture::started(1).await;
    let list = fixture.connection_list();
    let command = async |name, input| run(keelmq([name, "--conn", &list]), input).await;
    command("ccdt", "").await.fails(1, "no client channels");
    let unset = command("mqsc", "DEFINE QLOCAL('+AUTOCL+')").await;
    assert!(unset.code != 0 && unset.output.contains("UNICLUS"), "{unset:?}");
    let script = "ALTER QMGR UNICLUS(UNI)\n\
        DEFINE CHANNEL(TO_+QMNAME+) +\n* The partner's name stays open.\n\
        CHLTYPE(CLUSSDR) CONNAME(+CONNAME+) CLUSTER(+AUTOCL+)\n\
        DEFINE QLOCAL(+AUTOCL+.+QMNAME+)";
    let transcript = command("mqsc", script).await.succeeds();
    assert_contains(&transcript, "TO_+QMNAME+");
    assert_contains(&transcript, &format!("CONNAME('{})')", list.replace(':', "(")));
    assert_empty(&session, "UNI.QM1").await;
}

#[tokio::test]
async fn client_channels_make_a_table() {
    let (fixture, session) = Fixture::started(1).await;
    let list = fixture.connection_list();
    let command = async |name, input| run(keelmq([name, "--conn", &list]), input).await;
    let script = "DEFINE CHANNEL(SYSTEM.DEF.SVRCONN) CHLTYPE(CLNTCONN) CONNAME('+CONNAME+') QMNAME(UNI) CLNTWGHT(3)\n\
        DEFINE CHANNEL(SAFE) CHLTYPE(CLNTCONN) CONNAME('+CONNAME+') QMNAME(QM1) SSLCIPH(ANY)";
    command("mqsc", script).await.succeeds();
    let table = fixture.directory.path().join("ccdt.json");
    std::fs::write(&table, command("ccdt", "").await.succeeds()).unwrap();
    assert_eq!(reached(&asking(&table, "*UNI")).await, session.queue_manager());
    assert_eq!(reason(asking(&table, "QM1").connect().await), Reason::SSL_INITIALIZATION_ERROR);
}

#[tokio::test]
async fn only_a_session_that_takes_any_queue_manager_moves() {
    let mut pair = Pair::started().await;
    let list = format!("{},{}", pair.address(0), pair.address(1));
    let (session, mut moves) = watched(pair.group([pair.address(0), pair.address(1)])).await;
    let (any, listed) =
        (options(&list).queue_manager("*").connect().await.unwrap(), options(&list).connect().await.unwrap());
    let restricted = async |reconnect| {
        let entries = [0, 1].map(|index| entry("G", pair.address(index), json!({"defaultReconnect": reconnect})));
        let path = pair.directory.path().join(reconnect);
        std::fs::write(&path, json!({"channel": entries}).to_string()).unwrap();
        asking(&path, "*G").connect().await.unwrap()
    };
    let (same, disabled) = (restricted("queueManager").await, restricted("disabled").await);
    pair.observers[0].send("IN", "at one").await.unwrap();
    pair.observers[1].send("IN", "at two").await.unwrap();
    let mut input = session.consume("IN").await.unwrap();
    assert_eq!(text(&next(&mut input).await), "at one");
    session.put("OUT", "first half").await.unwrap();

    pair.managers[0].kill_all();
    assert_eq!(soon("a move", moves.recv()).await, Some(("QM1".into(), "QM2".into(), false)));
    session.put("OUT", "second half").await.unwrap();
    assert_eq!(reason(session.commit().await), Reason::BACKED_OUT);
    assert_eq!(text(&next(&mut input).await), "at two");
    session.put("OUT", "whole").await.unwrap();
    session.commit().await.unwrap();
    any.send("OUT", "any").await.unwrap();
    assert_eq!(reason(disabled.send("OUT", "disabled").await), Reason::CONNECTION_BROKEN);
    assert_waits(listed.send("OUT", "stayed")).await;
    assert_waits(same.send("OUT", "stayed")).await;

    pair.managers[0].start_all().await.unwrap();
    assert_drains(&pair.observers[0], "OUT", ["stayed", "stayed"]).await;
    assert_drains(&pair.observers[1], "OUT", ["whole", "any"]).await;
}

#[tokio::test]
async fn an_outcome_that_only_the_lost_one_knows_is_unknown_and_not_repeated() {
    let pair = Pair::started().await;
    let proxy = Proxy::to(pair.address(0)).await;
    let session = pair.group([&proxy.address, pair.address(1)]).connect().await.unwrap();
    session.put("OUT", "committed").await.unwrap();
    proxy.lose_answers();
    let (commit, send) = (session.start_commit().await, session.start_send("OUT", "sent").await);
    until("the puts", async || attribute(&pair.observers[0], "OUT", "CURDEPTH").await == 2).await;
    proxy.cut();
    proxy.lose_answers();
    assert_eq!(reason(soon("the commit", commit).await), Reason::CALL_INTERRUPTED);
    assert_eq!(reason(send.await), Reason::CALL_INTERRUPTED);
    session.send("OUT", "afterwards").await.unwrap();
    assert_drains(&pair.observers[0], "OUT", ["committed", "sent"]).await;
    assert_drains(&pair.observers[1], "OUT", ["afterwards"]).await;
}

#[tokio::test]
async fn a_failover_is_no_reason_to_move() {
    let ((mut three, observer), pair) = (Fixture::started(3).await, Pair::started().await);
    let list = format!("{},{}", three.connection_list(), pair.address(1));
    let (session, mut moves) = watched(options(&list).queue_manager("*")).await;
    session.put("OUT", "carried over").await.unwrap();
    three.kill_active().await;
    session.commit().await.unwrap();
    assert!(moves.try_recv().is_err());
    assert_drains(&observer, "OUT", ["carried over"]).await;
}

#[tokio::test]
async fn a_busy_consumer_is_rebalanced_without_an_error_or_a_backout() {
    let pair = Pair::started().await;
    let balancer = Balancer::before(pair.address(0)).await;
    let table = pair.table(&[entry("G", &balancer.address, json!({})), entry("QM2", pair.address(1), json!({}))]);
    let (session, mut moves) = watched(asking(&table, "*G")).await;
    let dead = &free_addresses(1).unwrap()[0];
    let mut input = session.consume("IN").await.unwrap();
    let (first, ()) = tokio::join!(next(&mut input), async {
        balancer.ask("QM3", dead);
        assert_eq!(soon("the way back", moves.recv()).await, Some(("QM1".into(), "QM1".into(), true)));
        send_all(&pair.observers[0], "IN", numbers(0..200)).await;
    });
    pair.observers[1].send("IN", "at two").await.unwrap();

    let (mut message, mut handled) = (first, 0);
    while text(&message) != "at two" {
        session.put("OUT", text(&message)).await.unwrap();
        session.commit().await.unwrap();
        handled += 1;
        if handled == 10 {
            balancer.ask("QM2", dead);
        }
        message = next(&mut input).await;
    }
    assert_eq!(soon("the move", moves.recv()).await, Some(("QM1".into(), "QM2".into(), true)));
    assert_drains(&pair.observers[0], "OUT", numbers(0..handled)).await;
    let mut left_behind = pair.observers[0].consume("IN").await.unwrap();
    for number in numbers(handled..200) {
        let message = next(&mut left_behind).await;
        assert_eq!((text(&message), message.backout_count()), (number, 0));
    }
}

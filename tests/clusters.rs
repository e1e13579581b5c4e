//! Clusters of three queue managers.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use keelmq_client::{Options, Session};
use keelmq_local::LocalCluster;
use tempfile::TempDir;

use crate::files::{Ends, kill_when_full};
use crate::support::*;

const BALANCED: &str = "DEFINE QLOCAL(WORK) CLUSTER(SHOP) DEFBIND(NOTFIXED)";

/// The uniform cluster SHOP, whose queue managers have one member each. QM1 and QM2 are its full repositories.
struct Shop {
    cluster: LocalCluster,
    sessions: Vec<Session>,
    directory: TempDir,
}

impl Shop {
    async fn started(count: usize) -> Self {
        Self::started_with(count, |cluster, _| cluster.make_uniform("SHOP")).await
    }

    async fn started_with(count: usize, prepare: impl FnOnce(&mut LocalCluster, &Path)) -> Self {
        let directory = TempDir::new().unwrap();
        let mut cluster = LocalCluster::at_free_addresses(Path::new(PROGRAM), directory.path(), count, 1).unwrap();
        prepare(&mut cluster, directory.path());
        let mut shop = Self { cluster, sessions: Vec::new(), directory };
        shop.cluster.start_all().await.unwrap();
        shop.cluster.await_acquaintance().await.unwrap();
        for local in &shop.cluster.queue_managers {
            shop.sessions.push(options(&local.connection_list()).connect().await.unwrap());
        }
        shop
    }

    /// Defines `WORK` on the hosts, and waits until the one that will put to it knows them all.
    async fn host_work(&self, hosts: &[usize], putter: usize) {
        for host in hosts {
            mqsc(&self.sessions[*host], BALANCED).await;
        }
        let session = &self.sessions[putter];
        until("the instances to be known", async || {
            // A partial repository learns only what it uses.
            session.open_output("WORK").await.is_ok()
                && show(session, "DISPLAY QCLUSTER(WORK) CLUSQMGR", "CLUSQMGR").await.len() == hosts.len()
        })
        .await;
    }

    /// Waits until the hosts have `total` messages between them, and returns how many each has.
    async fn await_shares<const N: usize>(&self, hosts: [usize; N], total: i64) -> [i64; N] {
        let mut shares = [0; N];
        until("the messages", async || {
            for (share, host) in shares.iter_mut().zip(hosts) {
                *share = attribute(&self.sessions[host], "WORK", "CURDEPTH").await;
            }
            shares.iter().sum::<i64>() >= total
        })
        .await;
        assert_eq!(shares.iter().sum::<i64>(), total);
        shares
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        self.cluster.queue_managers.iter().for_each(show_logs_of_a_failure);
    }
}

#[tokio::test]
async fn an_ini_file_and_one_script_make_a_uniform_cluster() {
    let shop = Shop::started_with(3, |cluster, directory| {
        let (ini, script) = (directory.join("qm.ini"), directory.join("all.mqsc"));
        let [first, second] = [0, 1].map(|index| cluster.queue_managers[index].connection_name());
        let stanzas = format!(
            "\u{feff}AutoCluster:\r\n  Type=Uniform\r\n  ClusterName=SHOP\r\n  Repository1Name=QM1\r\n  \
             Repository1Conname={first}\r\n  Repository2Name=QM2\r\n  Repository2Conname={second}\r\n\
             Variables:\r\n  SITE=north\r\n"
        );
        fs::write(&ini, stanzas).unwrap();
        let commands = "DEFINE CHANNEL(TO.+QMNAME+) CHLTYPE(CLUSRCVR) CLUSTER(+AUTOCL+) CONNAME(+CONNAME+)\n\
                        DEFINE QLOCAL(+QMNAME+.IN) CLUSTER(+AUTOCL+) DESCR('+SITE+')\nEND\n";
        fs::write(&script, commands).unwrap();
        for local in &mut cluster.queue_managers {
            local.flags.extend([format!("--ini={}", ini.display()), format!("--mqsc={}", script.display())]);
        }
    })
    .await;
    for (session, repository) in shop.sessions.iter().zip(["SHOP", "SHOP", ""]) {
        assert_eq!(show(session, "DISPLAY QMGR REPOS", "REPOS").await, [repository]);
        assert_eq!(show(session, "DISPLAY QMGR UNICLUS", "UNICLUS").await, ["SHOP"]);
    }
    assert_eq!(
        show(&shop.sessions[2], "DISPLAY CHANNEL(TO.*) CHLTYPE", "CHLTYPE").await,
        ["CLUSSDR", "CLUSSDR", "CLUSRCVR"]
    );
    assert_eq!(show(&shop.sessions[2], "DISPLAY QLOCAL(QM3.IN) DESCR", "DESCR").await, ["north"]);
    shop.sessions[2].send("QM2.IN", "hello").await.unwrap();
    assert_drains(&shop.sessions[1], "QM2.IN", ["hello"]).await;
}

#[tokio::test]
async fn weights_share_out_messages() {
    let shop = Shop::started(3).await;
    for (host, weight) in [(0, 75), (1, 25)] {
        let alter = format!("ALTER CHANNEL(SHOP.QM{}) CHLTYPE(CLUSRCVR) CLWLWGHT({weight})", host + 1);
        mqsc(&shop.sessions[host], &alter).await;
        let display = format!("DISPLAY CLUSQMGR(QM{}) CLWLWGHT", host + 1);
        until("the weight", async || show(&shop.sessions[2], &display, "CLWLWGHT").await == [weight.to_string()]).await;
    }
    shop.host_work(&[0, 1], 2).await;
    // A channel that is still starting is passed over, whatever its weight.
    for display in ["DISPLAY CHSTATUS(SHOP.QM1) STATUS", "DISPLAY CHSTATUS(SHOP.QM2) STATUS"] {
        until("the channel", async || show(&shop.sessions[2], display, "STATUS").await == ["RUNNING"]).await;
    }
    send_all(&shop.sessions[2], "WORK", numbers(0..10_000)).await;
    let [heavy, _] = shop.await_shares([0, 1], 10_000).await;
    assert!((7300..=7700).contains(&heavy), "{heavy}");
}

#[tokio::test]
async fn work_goes_round_a_target_that_dies_and_returns_to_it() {
    let mut shop = Shop::started(3).await;
    shop.host_work(&[1, 2], 0).await;
    send_all(&shop.sessions[0], "WORK", numbers(0..100)).await;
    let before = shop.await_shares([1, 2], 100).await;
    await_depth(&shop.sessions[0], "SYSTEM.CLUSTER.TRANSMIT.QUEUE", 0).await;

    shop.cluster.queue_managers[2].kill_all();
    let display = "DISPLAY CHSTATUS(SHOP.QM3) STATUS";
    until("the loss", async || show(&shop.sessions[0], display, "STATUS").await != ["RUNNING"]).await;
    send_all(&shop.sessions[0], "WORK", numbers(100..200)).await;
    shop.sessions[0].send(("WORK", "QM3"), "bound").await.unwrap();
    shop.await_shares([1], before[0] + 100).await;

    shop.cluster.start_all().await.unwrap();
    assert_eq!(shop.await_shares([1, 2], 201).await, [before[0] + 100, before[1] + 1]);
    send_all(&shop.sessions[0], "WORK", numbers(200..300)).await;
    let after = shop.await_shares([1, 2], 301).await;
    assert!(after[1] >= before[1] + 40, "{before:?}, then {after:?}");
}

#[tokio::test]
async fn messages_that_wait_for_a_dead_target_are_rerouted() {
    let mut shop = Shop::started(3).await;
    shop.host_work(&[2], 0).await;
    shop.cluster.queue_managers[2].kill_all();
    let display = "DISPLAY CHSTATUS(SHOP.QM3) STATUS";
    until("the loss", async || show(&shop.sessions[0], display, "STATUS").await != ["RUNNING"]).await;
    send_all(&shop.sessions[0], "WORK", numbers(0..100)).await;
    mqsc(&shop.sessions[1], BALANCED).await;
    let started = Instant::now();
    shop.await_shares([1], 100).await;
    assert!(started.elapsed() < Duration::from_secs(5), "it took {:?}", started.elapsed());
}

#[tokio::test]
async fn partial_repositories_work_from_their_caches_with_the_full_ones_down() {
    let mut shop = Shop::started(4).await;
    shop.host_work(&[3], 2).await;
    for queue_manager in &mut shop.cluster.queue_managers[..3] {
        queue_manager.kill_all();
    }
    shop.cluster.queue_managers[2].start_all().await.unwrap();
    let session = options(&shop.cluster.queue_managers[2].connection_list()).connect().await.unwrap();
    send_all(&session, "WORK", numbers(0..100)).await;
    assert_drains(&shop.sessions[3], "WORK", numbers(0..100)).await;
}

#[tokio::test]
async fn instances_of_an_application_spread_out_as_queue_managers_leave_and_return() {
    let mut shop = Shop::started(3).await;
    let table = shop.directory.path().join("ccdt.json");
    fs::write(&table, shop.cluster.channel_table("ANY", "SYSTEM.DEF.SVRCONN")).unwrap();
    shop.cluster.queue_managers[1..].iter_mut().for_each(|local| local.kill_all());
    let mut instances = Vec::new();
    for _ in 0..6 {
        let options = Options::channel_table(&table).unwrap().queue_manager("*ANY").application("till");
        instances.push(options.connect_timeout(PATIENCE).connect().await.unwrap());
    }
    let spread = || ["QM1", "QM2", "QM3"].map(|name| instances.iter().filter(|it| it.queue_manager() == name).count());
    assert_eq!(spread(), [6, 0, 0]);
    shop.cluster.start_all().await.unwrap();
    until("an even spread", async || spread() == [2, 2, 2]).await;
    let display = "DISPLAY APSTATUS('till') BALANCED";
    until("the status", async || show(&shop.sessions[0], display, "BALANCED").await == ["YES"]).await;
    shop.cluster.queue_managers[0].kill_all();
    until("an even spread over two", async || spread() == [0, 3, 3]).await;
    shop.cluster.start_all().await.unwrap();
    until("an even spread again", async || spread() == [2, 2, 2]).await;
}

#[tokio::test]
async fn dev_starts_a_cluster_with_a_balanced_queue_and_a_channel_table() {
    let (directory, port) = (TempDir::new().unwrap(), free_ports(3));
    let mut dev = keelmq(["dev", "--qmgrs", "3", "--members", "1", "--port", &port.to_string(), "--data"]);
    dev.arg(directory.path());
    let mut running = Process::start(dev);
    running.says("Ready").await;
    let address = |index: u16| format!("127.0.0.1:{}", port + index);
    run(keelmq(["put", "DEV.BALANCED", "--conn", &address(2)]), numbers(0..9).join("\n")).await.succeeds();
    for name in ["QM1", "QM2", "QM3"] {
        let mut get = keelmq(["get", "DEV.BALANCED", "--count", "3", "--wait", "60s", "--qmgr", name]);
        get.env("MQCCDTURL", format!("file://{}/ccdt.json", directory.path().display()));
        assert_eq!(run(get, "").await.succeeds().lines().count(), 3, "{name}");
    }
    running.stop().await.succeeds();
}

#[tokio::test]
async fn a_file_goes_to_one_instance_even_when_its_sender_is_killed() {
    let shop = Shop::started(3).await;
    shop.host_work(&[1, 2], 0).await;
    let list = |index: usize| shop.cluster.queue_managers[index].connection_list();
    let mut ends = Ends::new(list(0));
    ends.write("file", 200_000);
    let channels = async |verb: &str| {
        for host in ["QM2", "QM3"] {
            mqsc(&shop.sessions[0], &format!("{verb} CHANNEL(SHOP.{host})")).await;
        }
    };
    channels("STOP").await;
    let display = keelmq_mqsc::command("DISPLAY QLOCAL(SYSTEM.CLUSTER.TRANSMIT.*)").unwrap();
    for queue in shop.sessions[0].command(display).await.unwrap() {
        mqsc(&shop.sessions[0], &format!("ALTER QLOCAL({}) MAXDEPTH(10)", queue.name)).await;
    }
    mqsc(&shop.sessions[0], "DEFINE QALIAS(KNOWN.ONLY.HERE) TARGET(WORK)").await;
    kill_when_full(ends.send_to("KNOWN.ONLY.HERE", "file")).await;
    channels("START").await;
    let sent = run(ends.send_to("KNOWN.ONLY.HERE", "file"), "").await;
    assert_contains(&sent.errors, "resuming at");
    sent.succeeds();

    let shares = shop.await_shares([1, 2], 26).await;
    let host = 1 + shares.iter().position(|share| *share == 26).unwrap();
    mqsc(&shop.sessions[host], "DEFINE QALIAS(IN) TARGET(WORK)").await;
    ends.receiver = list(host);
    run(ends.receive(&[]), "").await.succeeds();
    ends.assert_same();
}

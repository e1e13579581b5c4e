//! What each queue manager knows of its clusters, and how that changes.

use keelmq_model::operation::Action;
use keelmq_model::{Binding, Reason};
use keelmq_store::MemoryStore;

use super::{cluster, two_instances};
use crate::tests::network::{Fault, Network, SESSION};

#[test]
fn a_full_repository_knows_everything_and_a_partial_one_what_it_has_used() {
    let mut network = cluster(4);
    network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C) DEFPRTY(4)\nDEFINE QALIAS(UNUSED) CLUSTER(C)");
    assert_eq!(
        network.show("QM2", "QCLUSTER(*)", "NAME CLUSQMGR CLUSQT CLUSTER"),
        "Q QM4 QLOCAL C, UNUSED QM4 QALIAS C"
    );
    assert_eq!(network.show("QM3", "QCLUSTER(*)", "NAME"), "");
    assert_eq!(
        network.show("QM3", "CLUSQMGR(*)", "NAME QMTYPE DEFTYPE STATUS"),
        "QM1 REPOS CLUSSDRB RUNNING, QM2 REPOS CLUSSDRA RUNNING, QM3 NORMAL CLUSRCVR RUNNING"
    );
    network.send("QM3", "Q", "a");
    assert_eq!(network.take_all("QM4", "Q")[0].descriptor().priority, Some(4));
    assert_eq!(network.show("QM3", "QCLUSTER(*)", "NAME"), "Q");
    assert_eq!(network.show("QM3", "CHSTATUS(TO.QM4)", "CHLTYPE RQMNAME MSGS"), "CLUSSDR QM4 1");
    assert_eq!(network.try_send("QM3", "MISSING", "x"), Err(Reason::UNKNOWN_OBJECT_NAME));
    assert_eq!(network.try_send("QM3", "Q@QM9", "x"), Err(Reason::UNKNOWN_REMOTE_Q_MGR));
    assert_eq!(network["QM3"].open_with(SESSION, "Q", Default::default()), Err(Reason::UNKNOWN_OBJECT_NAME));

    // A reply needs only the queue manager's name.
    network.mqsc("QM3", "DEFINE QLOCAL(REPLIES)");
    network.send("QM4", "REPLIES@QM3", "b");
    assert_eq!(network.drain("QM3", "REPLIES"), "b");
}

#[test]
fn later_requests_wait_behind_a_first_use_even_across_a_failover() {
    let mut network = cluster(4);
    network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C)");
    network.mqsc("QM3", "DEFINE QLOCAL(HERE)");
    network.isolate("QM3", Fault::Frozen);
    let numbers = [("Q", "a"), ("HERE", "b"), ("Q", "c")].map(|(queue, word)| network.start_send("QM3", queue, word));
    network.wait(5000);
    network["QM3"].fail_over(0);
    network.wait(5000);
    assert!(numbers.iter().all(|number| network["QM3"].state(SESSION).poll_outcome(*number).is_pending()));
    assert_eq!(network["QM3"].drain("HERE"), "");
    network.heal();
    network.wait(100);
    assert_eq!(numbers.map(|number| network["QM3"].outcome(SESSION, number)), [Ok(()); 3]);
    assert_eq!([network.drain("QM4", "Q"), network.drain("QM3", "HERE")], ["a c", "b"]);
}

#[test]
fn with_every_full_repository_down_the_cache_serves_and_a_new_name_gets_2189() {
    let mut network = cluster(4);
    network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C)\nDEFINE QLOCAL(NEW) CLUSTER(C)");
    network.send("QM3", "Q", "a");
    network.isolate("QM1", Fault::Cut);
    network.isolate("QM2", Fault::Frozen);
    network["QM3"].checkpoint_all();
    let next = (network["QM3"].active + 1) % 3;
    network["QM3"].restart(next);
    network["QM3"].fail_over(0);
    network.send("QM3", "Q", "b");
    let numbers = ["NEW", "NEW", "Q"].map(|queue| network.start_send("QM3", queue, "c"));
    network.wait(10_000);
    let unknown = Err(Reason::CLUSTER_RESOLUTION_ERROR);
    assert_eq!(numbers.map(|number| network["QM3"].outcome(SESSION, number)), [unknown, unknown, Ok(())]);
    assert_eq!(network.drain("QM4", "Q"), "a b c");
}

#[test]
fn changes_made_in_a_partition_spread_within_a_second_of_its_end_and_deletions_stay() {
    let mut network = two_instances("");
    network.isolate("QM2", Fault::Cut);
    network.mqsc("QM2", "DELETE QLOCAL(Q)");
    network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C)");
    network.mqsc("QM1", "ALTER QLOCAL(Q) CLWLPRTY(3)");
    network.wait(60_000);
    network.heal();
    for failing in 0..4 {
        network.wait(1000);
        for at in ["QM1", "QM2", "QM3"] {
            assert_eq!(network.show(at, "QCLUSTER(Q)", "CLUSQMGR CLWLPRTY"), "QM1 3, QM4 0", "{at}");
        }
        network.worlds[failing].fail_over(0);
    }
}

/// QM1 is the full repository of A, which has QM3; QM2 is that of B, which has QM4; QM5 is in both.
fn overlapping() -> Network {
    let mut network = Network::new(5);
    for (repository, partial, name) in [("QM1", "QM3", "A"), ("QM2", "QM4", "B")] {
        let host = repository.to_lowercase();
        let channel =
            |kind| format!("DEFINE CHANNEL(TO.{repository}) CHLTYPE({kind}) CONNAME('{host}') CLUSTER({name})");
        network.mqsc(repository, &format!("DEFINE NAMELIST(MINE) NAMES({name})\nALTER QMGR REPOSNL(MINE)"));
        network.mqsc(repository, &channel("CLUSRCVR"));
        network.enter(partial, &format!("CLUSTER({name})"), repository);
        network.mqsc("QM5", &channel("CLUSSDR"));
    }
    network.mqsc("QM5", "DEFINE NAMELIST(BOTH) NAMES(A,B)");
    // Without CONNAME, its members' addresses serve.
    network.mqsc("QM5", "DEFINE CHANNEL(TO.QM5) CHLTYPE(CLUSRCVR) CLUSNL(BOTH)");
    network.wait(1000);
    network
}

#[test]
fn a_queue_is_known_in_just_the_clusters_that_its_namelist_names() {
    let mut network = overlapping();
    network.mqsc("QM5", "DEFINE NAMELIST(SOME) NAMES(A,B)\nDEFINE QLOCAL(Q) CLUSNL(SOME)");
    ["QM3", "QM4"].into_iter().for_each(|at| network.send(at, "Q", at));
    assert_eq!(network.drain("QM5", "Q"), "QM3 QM4");
    network.mqsc("QM5", "ALTER NAMELIST(SOME) NAMES(B)");
    assert_eq!(["QM3", "QM4"].map(|at| network.try_send(at, "Q", "x")), [Err(Reason::UNKNOWN_OBJECT_NAME), Ok(())]);
}

#[test]
fn a_gateway_leads_from_one_cluster_into_another() {
    let mut network = overlapping();
    ["QM2", "QM4"].into_iter().for_each(|at| network.mqsc(at, "DEFINE QLOCAL(Q) CLUSTER(B) DEFBIND(NOTFIXED)"));
    assert_eq!(network.try_send("QM3", "Q", "x"), Err(Reason::UNKNOWN_OBJECT_NAME));
    network.mqsc(
        "QM5",
        "DEFINE QALIAS(ALIAS) TARGET(Q) CLUSTER(A) DEFBIND(NOTFIXED)
         DEFINE QREMOTE(ANY.B) CLUSTER(A) DEFBIND(NOTFIXED)
         DEFINE QREMOTE(QM4) RQMNAME(QM4) CLUSTER(A)
         DEFINE QREMOTE(REMOTE) RNAME(Q) RQMNAME(QM2) CLUSTER(A)",
    );
    for (address, depths) in
        [("ALIAS", "- 2 - 2 -"), ("Q@ANY.B", "- 2 - 2 -"), ("Q@QM4", "- 0 - 4 -"), ("REMOTE", "- 4 - 0 -")]
    {
        network.send("QM3", address, "a b c d");
        network.wait(100);
        assert_eq!(network.clear_all(), depths, "{address}");
    }
}

#[test]
fn a_gateway_balances_what_comes_from_outside_the_cluster() {
    let mut network = cluster(4);
    network.mqsc("QM4", "ALTER CHANNEL(TO.QM4) CHLTYPE(CLUSRCVR) CLUSTER(' ')");
    ["QM1", "QM2"].into_iter().for_each(|at| network.mqsc(at, "DEFINE QLOCAL(Q) CLUSTER(C) DEFBIND(NOTFIXED)"));
    network.join("QM4", "QM3", "", "");
    network.mqsc("QM3", "DEFINE QREMOTE(ANY)");
    network.mqsc("QM4", "DEFINE QREMOTE(Q) RNAME(Q) RQMNAME(ANY) XMITQ(QM3)");
    network.send("QM4", "Q", "a b c d");
    network.wait(100);
    assert_eq!(network.clear_all(), "2 2 - -");
}

#[test]
fn a_manual_sender_need_not_know_the_name_of_its_full_repository() {
    let mut network = Network::new(2);
    network.mqsc("QM2", "DEFINE CHANNEL(TO.QM2) CHLTYPE(CLUSRCVR) CONNAME('qm2') CLUSTER(C)");
    network.mqsc("QM2", "DEFINE CHANNEL('TO.+QMNAME+') CHLTYPE(CLUSSDR) CONNAME('qm1') CLUSTER(C)");
    assert_eq!(network.show("QM2", "CLUSQMGR(*)", "NAME"), "QM2, SYSTEM.TEMPQMGR.qm1");
    network.mqsc("QM1", "ALTER QMGR REPOS(C)\nDEFINE QLOCAL(Q) CLUSTER(C)");
    network.mqsc("QM1", "DEFINE CHANNEL(TO.QM1) CHLTYPE(CLUSRCVR) CONNAME('qm1') CLUSTER(C)");
    network.wait(1000);
    assert_eq!(network.spread("QM2", 1), "1 -");
    assert_eq!(network.show("QM2", "CLUSQMGR(*)", "NAME CHANNEL"), "QM1 TO.QM1, QM2 TO.QM2");
}

#[test]
fn a_queue_manager_that_leaves_or_is_removed_is_forgotten_with_its_queues_and_channels() {
    for leave in ["ALTER CHANNEL(TO.QM4) CHLTYPE(CLUSRCVR) CLUSTER(' ')", "DELETE CHANNEL(TO.QM4)", ""] {
        let mut network = two_instances("");
        network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C)");
        assert_eq!(network.spread("QM3", 3), "1 1 - 1");
        network.mqsc("QM4", leave);
        if leave.is_empty() {
            network.isolate("QM4", Fault::Cut);
            let reset = "RESET CLUSTER(C) QMNAME(QM4) ACTION(FORCEREMOVE) QUEUES(YES)";
            assert!(network.try_mqsc("QM3", reset).is_err());
            network.mqsc("QM1", reset);
        }
        network.wait(1000);
        assert_eq!(network.spread("QM3", 4), "2 2 - 0", "{leave}");
        for at in ["QM1", "QM2", "QM3"] {
            let traces =
                ["CLUSQMGR(QM4)", "CHSTATUS(TO.QM4) CHLTYPE(CLUSSDR)", "QLOCAL(SYSTEM.CLUSTER.TRANSMIT.TO.QM4)"];
            assert_eq!(traces.map(|what| network.show(at, what, "NAME")), [""; 3], "{at} after {leave}");
        }
    }
}

#[test]
fn a_refresh_disturbs_no_put_not_even_a_bound_one() {
    for repositories in ["NO", "YES"] {
        let mut network = two_instances("");
        network.mqsc("QM3", "DEFINE QLOCAL(Q) CLUSTER(C) CLWLUSEQ(ANY)");
        network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C) CLWLPRTY(1)");
        let (handle, bound_to) = network.open_output("QM3", Binding::Open);
        assert_eq!(bound_to, "QM4");
        network.isolate("QM3", Fault::Frozen);
        network.mqsc("QM3", &format!("REFRESH CLUSTER(C) REPOS({repositories})"));
        assert_eq!(network.show("QM3", "QCLUSTER(Q) WHERE(CLUSQMGR EQ QM4)", "NAME"), "");
        let number = network["QM3"].state(SESSION).put_through(handle, "a".into(), false, None).0;
        network.settle();
        network.heal();
        network.wait(1000);
        assert_eq!(network["QM3"].outcome(SESSION, number), Ok(()));
        assert_eq!(network.drain("QM4", "Q"), "a");
    }
}

#[test]
fn a_cluster_takes_back_a_queue_manager_that_was_restored_or_made_anew_and_says_so() {
    for is_restored in [true, false] {
        let mut network = cluster(4);
        network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C)");
        let backup = if is_restored { network["QM4"].backup() } else { MemoryStore::default() };
        assert_eq!(network.spread("QM3", 3), "- - - 3");
        network.replace("QM4", &backup);
        if !is_restored {
            network.enter("QM4", "CLUSTER(C)", "QM1");
            network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C)");
        }
        network["QM4"].operate(SESSION, Action::SetDeliveryHeld(false));
        network.wait(2000);
        assert_eq!(network.spread("QM3", 2), "- - - 2");
        assert_eq!(network.show("QM1", "CLUSQMGR(QM4)", "QMID"), network.show("QM4", "QMGR", "QMID"));
        assert!(network["QM3"].warnings.iter().any(|warning| warning.contains("QM4 was restored from a backup")));
    }
}

#[test]
fn a_local_channel_hides_a_cluster_receiver_of_its_name_only_while_it_exists() {
    let mut network = cluster(4);
    network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C)");
    network.mqsc("QM3", "DEFINE CHANNEL(TO.QM4) CHLTYPE(RCVR)");
    assert_eq!(network.try_send("QM3", "Q", "x"), Err(Reason::UNKNOWN_OBJECT_NAME));
    network.mqsc("QM3", "DELETE CHANNEL(TO.QM4)");
    assert_eq!(network.spread("QM3", 1), "- - - 1");
    assert_eq!(network.try_mqsc("QM3", "DEFINE CHANNEL(TO.QM4) CHLTYPE(RCVR)"), Err(Reason::OBJECT_IN_USE));

    // A sender that was defined by mistake can be replaced in one script.
    let script = ["DEFINE CHANNEL(X) CHLTYPE(CLUSSDR) CONNAME('qm9') CLUSTER(C)", "START CHANNEL(X)"];
    let script = script.into_iter().chain(["DELETE CHANNEL(X)", "DEFINE CHANNEL(X) CHLTYPE(RCVR)"]);
    let commands: Vec<_> = script.map(|text| keelmq_mqsc::command(text).unwrap()).collect();
    assert_eq!(network["QM3"].engine().run_script("digest".into(), &commands), Some(vec![Ok(()); 4]));
}

#[test]
fn a_running_sender_follows_its_name_to_another_queue_manager() {
    let mut network = cluster(5);
    network.mqsc("QM5", "DEFINE QLOCAL(Q) CLUSTER(C)");
    assert_eq!(network.spread("QM3", 1), "- - - - 1");
    network.mqsc("QM4", "DELETE CHANNEL(TO.QM4)\nDEFINE QLOCAL(Q) CLUSTER(C)");
    network.isolate("QM3", Fault::Frozen);
    network.mqsc("QM5", "DELETE CHANNEL(TO.QM5)");
    network.mqsc("QM4", "DEFINE CHANNEL(TO.QM5) CHLTYPE(CLUSRCVR) CONNAME('qm4') CLUSTER(C)");
    network.heal();
    network.wait(1000);
    assert_eq!(network.spread("QM3", 1), "- - - 1 0");
}

#[test]
fn puts_that_wait_for_a_repository_have_a_limit_together() {
    let mut network = cluster(3);
    network.isolate("QM3", Fault::Frozen);
    let (world, body) = (&mut network["QM3"], bytes::Bytes::from(vec![0; 50 << 20]));
    let waiting = [(); 3].map(|()| {
        let client = world.connect();
        let number = world.start_send(client, "Q", body.clone());
        world.settle();
        world.state(client).poll_outcome(number).is_pending()
    });
    assert_eq!(waiting, [true, true, false]);
}

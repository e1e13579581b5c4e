//! Bad frames and damaged rows.

use bytes::Bytes;
use keelmq_model::Object;
use prost::Message;

use super::network::{Network, role};
use crate::wire::{Entry, Gossip, Open, Stamp, Update, gossip::Body};
use crate::{Kind, Repository};

fn frame(cluster: &str, body: Body) -> Bytes {
    Gossip { cluster: cluster.into(), serial: 1, body: Some(body) }.encode_length_delimited_to_vec().into()
}

/// A full repository of `C`, at which `PEER` has subscribed over link 1.
fn full_repository() -> Repository {
    let mut repository = Repository::load("FULL", 1, [], 0);
    repository.set_roles([("C".into(), role(true, &[]))].into());
    repository.link_up(1, "PEER", 2, None);
    repository.receive(1, frame("C", Body::Open(Open::default()))).unwrap();
    repository
}

fn publication(cluster: &str, alter: impl FnOnce(&mut Update)) -> Bytes {
    let entry =
        Entry { kind: Kind::Queue.into(), name: "Q".into(), version: 1, object: Some(Object::default()), full: false };
    let stamp = Some(Stamp { epoch: 0, identity: 2, generation: 1, version: 1 });
    let mut update = Update { owner: "PEER".into(), stamp, whole: true, base: 0, entries: vec![entry] };
    alter(&mut update);
    frame(cluster, Body::Publication(update))
}

#[test]
fn bad_frames_are_refused_with_their_cause() {
    for (bad, cause) in [
        (Bytes::from(vec![0; (1 << 20) + 1]), "longer than 1 MiB"),
        (Bytes::from_static(&[0xff, 0xff, 0xff, 0xff, 0x07]), "longer than 96 MiB"),
        (Bytes::from_static(&[0xff; 12]), "varint"),
        (Bytes::from_static(&[0]), "unknown kind"),
        (frame("C", Body::Open(Open { scope: 9, ..Open::default() })), "unknown scope"),
        (frame("C", Body::Open(Open { names: vec!["N".repeat(49)], ..Open::default() })), "too long"),
        (publication("C", |update| update.owner = "OTHER".into()), "another's records"),
        (publication("C", |update| update.stamp = None), "no stamp"),
        (publication("C", |update| update.entries[0].kind = 9), "unknown kind"),
        (publication("C", |update| update.entries[0].name.clear()), "empty"),
        (publication("C", |update| update.entries[0].version = 2), "newer than"),
    ] {
        let mut repository = full_repository();
        let refusal = repository.receive(1, bad).unwrap_err();
        assert!(refusal.detail.contains(cause), "{refusal}");
        assert_eq!(repository.all(Kind::Queue, "").count(), 0);
        assert!(repository.poll(0).frames.is_empty());
    }
}

#[test]
fn other_clusters_are_ignored_and_a_message_may_be_cut_anywhere() {
    let mut repository = full_repository();
    for (cluster, expected) in [("D", 0), ("C", 1)] {
        let whole = publication(cluster, |update| update.entries[0].object.as_mut().unwrap().name = "N".repeat(200));
        (0..whole.len()).for_each(|index| repository.receive(1, whole.slice(index..=index)).unwrap());
        assert_eq!(repository.records(Kind::Queue, "Q").count(), expected);
    }
}

#[test]
fn mangled_frames_never_panic_and_leave_rows_that_load() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut mangled = publication("C", |_| {}).to_vec();
        for _ in 0..random.u8(1..3) {
            let index = random.usize(..mangled.len());
            mangled[index] = if random.bool() { random.u8(..) } else { mangled[index] ^ 8 };
        }
        let mut repository = full_repository();
        let _ = repository.receive(1, mangled.into());
        let rows = repository.poll(0).rows.into_iter().filter_map(|(key, value)| Some((key, value?)));
        assert_eq!(Repository::load("FULL", 1, rows, 0).poll(0).warnings, [""; 0]);
    }
}

#[test]
fn any_damaged_row_is_skipped_with_a_warning_and_mended() {
    let build = || {
        let mut network = Network::cluster(4);
        network.define(2, "Q");
        network.define(3, "Q");
        network.settle();
        network
    };
    for index in [0, 3] {
        for key in build().nodes[index].rows.keys() {
            let mut network = build();
            network.nodes[index].rows.insert(key.clone(), Bytes::from_static(&[0xff]));
            for _ in 0..2 {
                network.reload(index);
                network.settle();
            }
            assert_eq!(network.nodes[index].warned("cannot be read"), 1, "{key:?}");
            network.assert_converged(|_| Vec::new());
        }
    }
}

#[test]
fn a_name_that_peers_would_refuse_is_not_advertised() {
    let mut network = Network::cluster(3);
    network.define(2, &"Q".repeat(49));
    network.settle();
    assert_eq!(network.nodes[2].warned("too long"), 1);
    assert_eq!(network.nodes[0].repository.all(Kind::Queue, "").count(), 0);
}

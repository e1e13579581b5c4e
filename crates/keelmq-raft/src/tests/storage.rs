use std::fs;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use openraft::{EntryPayload, RaftLogReader};
use tempfile::TempDir;

use super::group::{Group, until_true};
use super::machine::Checksums;
use crate::proto::snapshot_part::{Chunk, Part, Start};
use crate::proto::{self, SnapshotPart};
use crate::types::{Payload, Position};
use crate::{snapshot, testing, wire};

#[tokio::test]
async fn passes_openraft_storage_suite() {
    testing::run_storage_suites(Checksums::open).await;
}

#[tokio::test]
async fn passes_openraft_application_suite() {
    let payloads: Vec<_> = (0..20).map(|number| Bytes::from(vec![number; 9])).collect();
    let expected = payloads.iter().map(|payload| crc32fast::hash(payload)).collect();
    testing::run_application_suite(Checksums::open, payloads, Checksums::contents, expected).await;
}

#[tokio::test]
async fn reads_are_bounded_in_bytes() {
    let mut group = Group::new(1).started().await;
    group.write(40, 100_000).await;
    let mut log = group[0].replica.member.log.clone();
    let request = log.limited_get_log_entries(2, 42).await.unwrap();
    assert_eq!(request.len(), (2 << 20) / 100_000);
    let waiting: Vec<_> = log.entries_stream(2..42).await.map(Result::unwrap).collect().await;
    assert!(waiting.iter().map(|entry| entry.log_id.index).eq(2..42));
    assert!(waiting.iter().all(|entry| matches!(entry.payload, EntryPayload::Normal(Payload::InLog { .. }))));
}

#[tokio::test]
async fn a_faulty_snapshot_is_refused_and_leaves_nothing() {
    let (source, transfers) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let contents: Vec<u8> = (0..2_500_000).map(|number| (number % 251) as u8).collect();
    fs::write(source.path().join("table"), &contents).unwrap();
    let mark = wire::encode_mark(&Position { last_log_id: Some(wire::log_id(2, 1, 9)), ..Position::default() });
    let start = Start { ballot: Some(proto::Ballot { term: 2, leader: 1, committed: true }), mark };
    let mut sound = Vec::new();
    let collect = |part| {
        sound.push(part);
        true
    };
    snapshot::read_parts(source.path(), start, collect).unwrap();
    let receive = async |parts: Vec<Part>| {
        let parts = stream::iter(parts).map(|part| Ok(SnapshotPart { part: Some(part) }));
        snapshot::receive(transfers.path(), parts).await
    };
    fn chunk(part: &mut Part) -> &mut Chunk {
        let Part::Chunk(chunk) = part else { panic!("not a chunk") };
        chunk
    }
    type Fault = fn(&mut Vec<Part>);
    let faults: [(Fault, &str); 7] = [
        (|parts| parts.truncate(4), "ended early"),
        (|parts| drop(parts.remove(0)), "no snapshot start"),
        (|parts| drop(parts.remove(2)), "a gap"),
        (|parts| drop(parts.remove(3)), "parts missing"),
        (|parts| chunk(&mut parts[2]).data.truncate(9), "wrong checksum"),
        (|parts| chunk(&mut parts[1]).file = "below/table".to_owned(), "file name"),
        (
            |parts| {
                let Part::Start(Start { ballot: Some(ballot), .. }) = &mut parts[0] else { panic!("not a start") };
                ballot.term = 1;
            },
            "newer than its sender's term",
        ),
    ];
    for (fault, expected) in faults {
        let mut parts = sound.clone();
        fault(&mut parts);
        let refusal = receive(parts).await.err().unwrap();
        assert!(refusal.message().contains(expected), "{refusal}");
        until_true("cleaning up", || fs::read_dir(transfers.path()).unwrap().count() == 0).await;
    }
    let (_, snapshot) = receive(sound).await.unwrap();
    let (directory, _) = snapshot.snapshot.into_files(snapshot.meta).await.unwrap();
    assert!(fs::read(directory.path().join("table")).unwrap() == contents);
}

//! `keelmq backup` and `keelmq restore`.

use std::fs;
use std::path::Path;

use keelmq_client::Reason;

use crate::membership::{awaits, command, under_load};
use crate::support::*;

async fn restore(file: &Path, data: &Path) -> Finished {
    run(keelmq(["restore", file.to_str().unwrap(), "--data", data.to_str().unwrap()]), "").await
}

#[tokio::test]
async fn a_backup_under_load_is_restored_as_a_new_queue_manager_that_can_grow() {
    let (mut fixture, session) = Fixture::started(3).await;
    let file = fixture.directory.path().join("backup");
    send_all(&session, "OUT", numbers(0..100)).await;
    let sent = under_load(&session, async {
        command(&fixture, &format!("backup {}", file.display())).await.succeeds();
    })
    .await;
    assert_drains(&session, "OUT", numbers(0..100)).await;

    // b is left of the original, where the new queue manager will want a member.
    fixture.kill_all();
    restore(&file, &fixture.members[0].data).await.fails(1, "is not empty");
    [0, 2].into_iter().for_each(|member| fs::remove_dir_all(&fixture.members[member].data).unwrap());
    restore(&file, &fixture.members[0].data).await.succeeds();
    (0..3).for_each(|member| fixture.start(member).unwrap());
    assert_eq!(reason(session.send("IN", "late").await), Reason::RECONNECT_QMID_MISMATCH);
    awaits(&fixture, 1, "a belongs to another queue manager").await;
    let add = |member: usize| format!("member add {}", fixture.members[member].entry());
    let adds = [add(1), add(2)];
    command(&fixture, &adds[0]).await.fails(1, "holds the data of another queue manager");
    assert!(!fixture.members[1].data.join("set-aside").exists());
    fixture.members[1].kill();
    fs::remove_dir_all(&fixture.members[1].data).unwrap();
    fixture.start(1).unwrap();
    for add in adds {
        command(&fixture, &add).await.succeeds();
    }
    command(&fixture, "verify").await.succeeds();
    fixture.members[0].kill();

    let session = fixture.connect().await;
    let got = async { session.consume("OUT").await?.get().await };
    assert_eq!(reason(soon("a refusal", got).await), Reason::GET_INHIBITED);
    session.close().await.unwrap();
    command(&fixture, "delivery release").await.succeeds();
    let session = fixture.connect().await;
    assert_drains(&session, "OUT", numbers(0..100)).await;
    let depth = attribute(&session, "IN", "CURDEPTH").await as usize;
    assert_drains(&session, "IN", &sent[..depth]).await;
}

#[tokio::test]
async fn a_backup_that_is_damaged_or_cut_short_is_refused() {
    let (fixture, session) = Fixture::started(1).await;
    send_all(&session, "IN", vec!["x".repeat(1000); 10]).await;
    let (file, data) = (fixture.directory.path().join("backup"), fixture.directory.path().join("restored"));
    let backup = format!("backup {}", file.display());
    command(&fixture, &backup).await.succeeds();
    // The audit trail is messages too.
    let depths = show(&session, "DISPLAY QLOCAL(*) CURDEPTH", "CURDEPTH").await;
    let messages: u64 = depths.iter().map(|depth| depth.parse::<u64>().unwrap()).sum();
    command(&fixture, &backup).await.fails(1, "--force");
    let verify = format!("{backup} --verify");
    assert_contains(&command(&fixture, &verify).await.succeeds(), &format!("with {messages} messages"));
    let sound = fs::read(&file).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.windows(8).position(|window| window == b"xxxxxxxx").unwrap()] ^= 1;
    for (contents, cause) in [(&flipped[..], "is damaged"), (&sound[..sound.len() - 1], "is cut short")] {
        fs::write(&file, contents).unwrap();
        command(&fixture, &verify).await.fails(1, cause);
        restore(&file, &data).await.fails(1, cause);
        assert!(!data.exists());
    }

    // A restore that fails half way leaves a directory that does not serve, and can be restored into.
    assert!(keelmq_server::offline::restore(&flipped[..], "QM1", "a", &data).is_err());
    let listen = keelmq_local::free_addresses(1).unwrap().remove(0);
    let serve = keelmq(["serve", "--qmgr", "QM1", "--listen", &listen, "--data", data.to_str().unwrap()]);
    run(serve, "").await.fails(1, "did not finish");
    fs::write(&file, sound).unwrap();
    restore(&file, &data).await.succeeds();
}

#[tokio::test]
async fn the_last_member_gives_a_way_back_from_a_lost_majority() {
    let (mut fixture, session) = Fixture::started_with(3, &crate::membership::SHORT_LOG).await;
    let large: Vec<_> = (0..8).map(|number| number.to_string().repeat(200_000)).collect();
    send_all(&session, "OUT", large.clone()).await;
    send_all(&session, "IN", numbers(0..50)).await;
    command(&fixture, "verify").await.succeeds();
    let file = fixture.directory.path().join("backup");
    let backup = format!("backup {} --data {}", file.display(), fixture.members[2].data.display());
    command(&fixture, &backup).await.fails(1, "in use by another process");
    fixture.kill_all();
    command(&fixture, &backup).await.succeeds();

    let mut restored = Fixture::new(1);
    restore(&file, &restored.members[0].data).await.succeeds();
    restored.start_all().await.unwrap();
    command(&restored, "delivery release").await.succeeds();
    let session = restored.connect().await;
    assert_drains(&session, "IN", numbers(0..50)).await;
    assert_drains(&session, "OUT", large).await;

    // The copy has done the member no harm.
    fixture.start_all().await.unwrap();
    command(&fixture, "verify").await.succeeds();
}

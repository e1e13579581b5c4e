//! Members that lose their data, come, go and move, and the preferred one.

use std::fs;
use std::path::{Path, PathBuf};

use keelmq_client::{Message, Session};
use keelmq_local::free_addresses;
use keelmq_model::StatusResponse;

use crate::support::*;

/// Small enough that a few MiB reach the store and trim the log.
pub(crate) const SHORT_LOG: [&str; 2] = ["--checkpoint-mib=1", "--keep-log-mib=0"];

pub(crate) async fn command(fixture: &Fixture, words: &str) -> Finished {
    run(keelmq(words.split(' ').chain(["--conn", &fixture.connection_list()])), "").await
}

/// Runs `work` while numbered messages go to `IN`, and returns them.
pub(crate) async fn under_load(session: &Session, work: impl Future<Output = ()>) -> Vec<String> {
    let (mut count, is_done) = (0, std::cell::Cell::new(false));
    let load = async {
        while !is_done.get() && count < 20_000 {
            session.send("IN", count.to_string()).await.unwrap();
            count += 1;
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::join!(load, async {
        work.await;
        is_done.set(true);
    });
    numbers(0..count)
}

async fn whole(fixture: &mut Fixture) -> StatusResponse {
    let count = fixture.addresses().len();
    let is_whole = |it: &StatusResponse| it.members.len() == count && it.members.iter().all(|it| it.in_sync);
    fixture.await_status(is_whole).await.unwrap()
}

async fn status_at(fixture: &Fixture, member: usize) -> Option<StatusResponse> {
    Some(keelmq_proto::Dialer::default().ask_status(&[fixture.members[member].address.clone()]).await.ok()?.1)
}

pub(crate) async fn awaits(fixture: &Fixture, member: usize, words: &str) {
    until(words, async || status_at(fixture, member).await.is_some_and(|it| it.awaiting.contains(words))).await;
}

async fn id(fixture: &mut Fixture, member: usize) -> u64 {
    let name = fixture.members[member].name.clone();
    whole(fixture).await.members.iter().find(|it| it.name == name).unwrap().id
}

async fn await_rebuilt(fixture: &mut Fixture, member: usize, old: u64) {
    until("a new id", async || id(fixture, member).await != old).await;
    until("the old files to go", async || !fixture.members[member].data.join("set-aside").exists()).await;
    command(fixture, "verify").await.succeeds();
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| !path.ends_with(keelmq_proto::OPERATOR_SOCKET));
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Flips a bit wherever the files hold `text`, and says whether any did.
fn flip(directory: &Path, text: &str) -> bool {
    let flip_in = |path: &PathBuf| {
        let contents = fs::read(path).ok()?;
        let at = contents.windows(text.len()).position(|window| window == text.as_bytes())?;
        let file = fs::OpenOptions::new().write(true).open(path).ok()?;
        std::os::unix::fs::FileExt::write_all_at(&file, &[contents[at] ^ 1], at as u64).ok()
    };
    files(directory).iter().filter_map(flip_in).count() > 0
}

/// Puts a message `needle` on `OUT`, and enough behind it that every member has it in its store alone.
async fn bury_needle(fixture: &Fixture, session: &Session) {
    session.send("OUT", "needle").await.unwrap();
    mqsc(session, "DEFINE QLOCAL(HAY)").await;
    send_all(session, "HAY", (0..12).map(|_| Message::new(vec![7; 300_000]))).await;
    for member in fixture.members.iter().filter(|member| member.pid().is_some()) {
        let stored = || files(&member.data.join("state")).iter().flat_map(fs::metadata).map(|it| it.len()).sum::<u64>();
        until("checkpoints", async || stored() > 3_600_000).await;
    }
    // A checkpoint's file is there before the checkpoint counts. Each running member finishes that before it verifies.
    assert_contains(&command(fixture, "verify").await.output, " messages");
}

#[tokio::test]
async fn a_wiped_or_damaged_member_is_rebuilt_by_itself() {
    let (mut fixture, session) = Fixture::started_with(3, &SHORT_LOG).await;
    bury_needle(&fixture, &session).await;
    let harms: [fn(&Path); 6] = [
        |data| fs::remove_dir_all(data).unwrap(),
        |data| fs::write(data.join("identity"), "format 1\n").unwrap(),
        |data| fs::remove_file(data.join("identity")).unwrap(),
        |data| fs::remove_dir_all(data.join("log")).unwrap(),
        |data| fs::remove_dir_all(data.join("state")).unwrap(),
        |data| fs::remove_file(data.join("state/current/CURRENT")).unwrap(),
    ];
    let sent = under_load(&session, async {
        for (harm, member) in harms.into_iter().zip((0..3).cycle()) {
            let old = id(&mut fixture, member).await;
            fixture.members[member].kill();
            harm(&fixture.members[member].data);
            fixture.start(member).unwrap();
            await_rebuilt(&mut fixture, member, old).await;
        }
    });
    assert_drains(&session, "IN", sent.await).await;
    assert_drains(&session, "OUT", ["needle"]).await;
}

#[tokio::test]
async fn a_damaged_member_keeps_its_files_until_a_majority_admits_it() {
    let (mut fixture, session) = Fixture::started(3).await;
    send_all(&session, "IN", ["needle", "after"]).await;
    session.send("IN", "later").await.unwrap();
    command(&fixture, "verify").await.succeeds();
    let (old, data) = (id(&mut fixture, 0).await, fixture.members[0].data.clone());
    fixture.kill_all();
    assert!(flip(&data.join("log"), "needle"));
    [0, 1].into_iter().for_each(|member| fixture.start(member).unwrap());
    awaits(&fixture, 0, "to admit and rebuild a, which is damaged (recovery log").await;
    awaits(&fixture, 1, "a majority, 2 of the 3 members: a is damaged").await;
    assert!(data.join("log/manifest").exists() && !data.join("set-aside").exists());
    fixture.start(2).unwrap();
    await_rebuilt(&mut fixture, 0, old).await;
    assert_drains(&session, "IN", ["needle", "after", "later"]).await;
}

#[tokio::test]
async fn damage_that_is_found_in_service_ends_the_member_and_is_remembered() {
    let (mut fixture, session) = Fixture::started_with(3, &SHORT_LOG).await;
    bury_needle(&fixture, &session).await;
    for is_found_by_verify in [true, false] {
        let old = id(&mut fixture, 0).await;
        fixture.members[0].kill();
        assert!(flip(&fixture.members[0].data.join("state"), "needle"));
        fixture.start_all().await.unwrap();
        if is_found_by_verify {
            command(&fixture, "verify").await.fails(1, "not every member could be checked");
        } else {
            fixture.make_active(0).await;
            assert_drains(&session, "OUT", ["needle"]).await;
        }
        assert_eq!(fixture.members[0].await_exit().await.unwrap().code(), Some(1));
        assert_contains(&fixture.members[0].last_log_line(), "the store is damaged");
        fixture.start(0).unwrap();
        await_rebuilt(&mut fixture, 0, old).await;
    }
}

#[tokio::test]
async fn a_damaged_store_does_not_spread_by_snapshot() {
    let (mut fixture, session) = Fixture::started_with(3, &SHORT_LOG).await;
    bury_needle(&fixture, &session).await;
    let active = fixture.active().await.unwrap();
    let wiped = fixture.others(active)[0];
    let old = id(&mut fixture, active).await;
    // The member that is behind keeps its vote, so the others can still elect.
    fixture.members[wiped].kill();
    send_all(&session, "HAY", (0..12).map(|_| Message::new(vec![7; 300_000]))).await;
    until("the log to be trimmed", async || {
        session.send("HAY", Message::new(vec![7; 300_000])).await.unwrap();
        tokio::time::sleep(MOMENT).await;
        attribute(&session, "HAY", "CURDEPTH").await > 45
    })
    .await;
    fixture.make_active(active).await;
    assert!(flip(&fixture.members[active].data.join("state"), "needle"));
    fixture.start(wiped).unwrap();
    assert_eq!(fixture.members[active].await_exit().await.unwrap().code(), Some(1));
    assert_contains(&fixture.log(wiped), "snapshot dropped: the store is damaged");
    fixture.start(active).unwrap();
    await_rebuilt(&mut fixture, active, old).await;
    assert_drains(&session, "OUT", ["needle"]).await;
}

#[tokio::test]
async fn an_old_disk_image_does_not_help_to_elect() {
    let (mut fixture, session) = Fixture::started(3).await;
    let (holder, reverted, behind) = (0, 1, 2);
    let old = id(&mut fixture, reverted).await;
    let (data, image) = (fixture.members[reverted].data.clone(), fixture.directory.path().join("image"));
    fixture.members[reverted].kill();
    for file in files(&data).iter().filter(|file| !file.ends_with("reserve")) {
        let copy = image.join(file.strip_prefix(&data).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    session.send("IN", "0").await.unwrap();
    fixture.start_all().await.unwrap();
    // Each change shows that the member has heard of later acknowledgements, and saved them.
    let witness = fixture.members[behind].data.join("witness");
    for _ in 0..4 {
        let before = fs::read(&witness).unwrap();
        command(&fixture, "verify").await.succeeds();
        until("news to spread", async || fs::read(&witness).unwrap() != before).await;
    }
    fixture.members[behind].kill();
    session.send("IN", "1").await.unwrap();
    fixture.kill_all();
    fs::remove_dir_all(&data).unwrap();
    fs::rename(image, data).unwrap();
    [behind, reverted].into_iter().for_each(|member| fixture.start(member).unwrap());
    awaits(&fixture, reverted, "gone back to an old disk image").await;
    awaits(&fixture, behind, "a majority").await;
    fixture.start(holder).unwrap();
    await_rebuilt(&mut fixture, reverted, old).await;
    assert_drains(&session, "IN", numbers(0..2)).await;
}

#[tokio::test]
async fn grows_to_five_and_shrinks_to_one_under_load() {
    let mut fixture = Fixture::new(5);
    fixture.members[1..].iter_mut().for_each(|member| member.is_listed = false);
    fixture.start_all().await.unwrap();
    let all: Vec<_> = fixture.members.iter().map(|member| member.address.clone()).collect();
    let session = options(&all.join(",")).connect().await.unwrap();
    define_queues(&session).await;
    let sent = under_load(&session, async {
        for member in 1..5 {
            fixture.members[member].is_listed = true;
            fixture.start(member).unwrap();
            awaits(&fixture, member, "keelmq member add").await;
            let add = format!("member add {}", fixture.members[member].entry());
            if member == 3 {
                // The command outlives the active member.
                let mut words = keelmq(add.split(' '));
                words.args(["--conn", &fixture.connection_list()]);
                let adding = Process::start(words);
                until("an admission", async || fixture.log(member).contains("has admitted")).await;
                fixture.kill_active().await;
                adding.finish().await.succeeds();
            }
            let added = command(&fixture, &add).await;
            assert_eq!(added.errors.contains("add or remove another"), member % 2 == 1, "{added:?}");
            added.succeeds();
            fixture.start_all().await.unwrap();
        }
        assert_eq!(command(&fixture, "member list").await.succeeds().lines().count(), 5);
        for _ in 0..4 {
            let status = whole(&mut fixture).await;
            let name = &status.members.iter().find(|it| it.role == "active").unwrap_or(&status.members[0]).name;
            let member = fixture.members.iter().position(|it| it.name == *name).unwrap();
            command(&fixture, &format!("member remove {name}")).await.succeeds();
            awaits(&fixture, member, "it has been removed").await;
            fixture.members[member].is_listed = false;
            command(&fixture, &format!("member remove {name}")).await.succeeds();
        }
    });
    assert_drains(&session, "IN", sent.await).await;
    let last = whole(&mut fixture).await.members.remove(0).name;
    command(&fixture, &format!("member remove {last}")).await.fails(1, "is the only member");
}

#[tokio::test]
async fn a_member_is_replaced_where_it_is_or_elsewhere() {
    let (mut fixture, session) = Fixture::started(3).await;
    send_all(&session, "IN", numbers(0..10)).await;
    fixture.make_active(0).await;
    let old = id(&mut fixture, 0).await;
    command(&fixture, "member replace a").await.succeeds();
    await_rebuilt(&mut fixture, 0, old).await;

    let (address, data) = (free_addresses(1).unwrap().remove(0), fixture.directory.path().join("elsewhere"));
    let mut serve = keelmq(["serve", "--qmgr", "QM1", "--name", "c", "--listen", &address, "--data"]);
    serve.arg(data).args(["--join", &fixture.members[0].address]);
    let _moved = Process::start(serve);
    command(&fixture, &format!("member add c={address}")).await.fails(1, "is a member already");
    command(&fixture, &format!("member replace c={address}")).await.succeeds();
    awaits(&fixture, 2, "it has been removed").await;

    // The list that a restarts with still has the old address of c, without which it has no majority.
    fixture.members[0].kill();
    fixture.members[1].kill();
    fixture.start(0).unwrap();
    assert_drains(&session, "IN", numbers(0..10)).await;
    assert_contains(&command(&fixture, "member list").await.succeeds(), &format!("c={address}"));
    for change in ["member remove a", "member replace c"] {
        command(&fixture, change).await.fails(1, "would lose the majority");
    }
    command(&fixture, "member replace z").await.fails(1, "no member named z");
}

#[tokio::test]
async fn a_member_that_moves_is_found_by_the_others() {
    let (mut fixture, session) = Fixture::started(3).await;
    let old = id(&mut fixture, 2).await;
    fixture.members[2].kill();
    fixture.members[2].address = free_addresses(1).unwrap().remove(0);
    fixture.start(2).unwrap();
    assert_eq!(id(&mut fixture, 2).await, old);
    fixture.members[1].kill();
    session.send("IN", "0").await.unwrap();
}

#[tokio::test]
async fn the_preferred_member_takes_over_unless_it_was_asked_to_leave() {
    let (mut fixture, _session) = Fixture::started_with(3, &["--preferred=b"]).await;
    until("b to be active", async || fixture.active().await.unwrap() == 1).await;
    fixture.make_active(0).await;
    let watched = fixture.await_status(|status| status.members[1].role == "active");
    assert!(tokio::time::timeout(std::time::Duration::from_secs(7), watched).await.is_err());
    fixture.members[1].kill();
    fixture.start(1).unwrap();
    until("b to be active again", async || fixture.active().await.unwrap() == 1).await;
    assert_contains(&command(&fixture, "status").await.succeeds(), "b is preferred");
}

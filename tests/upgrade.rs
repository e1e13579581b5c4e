//! Rolling upgrades to a release that reads one more format level, which only a debug build can play.
#![cfg(debug_assertions)]

use keelmq_client::{Reason, Session};
use keelmq_faults::NEXT_RELEASE_VARIABLE;
use keelmq_model::operation::Action;

use crate::support::*;

const NEWER_LEVEL: &str = "has format level 2, and this version reads only up to 1";

async fn restart(fixture: &mut Fixture, member: usize, is_next: bool) {
    fixture.members[member].stop().await.unwrap();
    let environment = is_next.then(|| (NEXT_RELEASE_VARIABLE.into(), "1".into()));
    fixture.members[member].environment = environment.into_iter().collect();
    fixture.start_all().await.unwrap();
}

/// Restarts a member in the middle of a unit of work, and has it serve the commit.
async fn roll(fixture: &mut Fixture, session: &Session, sent: &mut usize, member: usize, is_next: bool) {
    session.put("IN", sent.to_string()).await.unwrap();
    restart(fixture, member, is_next).await;
    fixture.make_active(member).await;
    session.commit().await.unwrap();
    *sent += 1;
}

#[tokio::test]
async fn an_upgrade_can_be_rolled_back_until_it_is_finalized() {
    let (mut fixture, session) = Fixture::started(3).await;
    let mut sent = 0;
    assert_contains(&fixture.call("upgrade finalize", "").await.succeeds(), "nothing to finalize");
    roll(&mut fixture, &session, &mut sent, 0, true).await;
    fixture.call("upgrade finalize", "").await.fails(1, "still to do: b, c");
    assert_eq!(reason(session.operate(Action::RaiseFormatLevel(2)).await), Reason::COMMAND_FAILED);
    for (member, is_next) in [(1, true), (2, true), (0, false), (1, false), (2, false), (0, true), (1, true), (2, true)]
    {
        roll(&mut fixture, &session, &mut sent, member, is_next).await;
    }
    assert_contains(&fixture.call("upgrade status", "").await.succeeds(), "can still be rolled back");

    fixture.members[0].stop().await.unwrap();
    fixture.call("upgrade finalize", "").await.fails(1, "every member must answer, and a at");
    fixture.start_all().await.unwrap();
    assert_contains(&fixture.call("upgrade finalize", "").await.succeeds(), "QM1 has format level 2");

    fixture.members[0].stop().await.unwrap();
    let upgraded = std::mem::take(&mut fixture.members[0].environment);
    fixture.start(0).unwrap();
    assert_eq!(fixture.members[0].await_exit().await.unwrap().code(), Some(1));
    assert_contains(&fixture.log(0), NEWER_LEVEL);
    fixture.members[0].environment = upgraded;
    fixture.start_all().await.unwrap();
    fixture.call("verify", "").await.succeeds();
    assert_drains(&session, "IN", numbers(0..sent)).await;
}

#[tokio::test]
async fn the_data_and_backups_of_a_later_level_are_refused() {
    let mut fixture = Fixture::new(1);
    fixture.members[0].environment.push((NEXT_RELEASE_VARIABLE.into(), "1".into()));
    fixture.start_all().await.unwrap();
    let [backup, restored] = ["backup", "restored"].map(|name| fixture.directory.path().join(name));
    let mut command = fixture.client("backup");
    command.arg(&backup).env(NEXT_RELEASE_VARIABLE, "1");
    run(command, "").await.succeeds();
    fixture.members[0].stop().await.unwrap();

    let restore = || keelmq(["restore".as_ref(), backup.as_os_str(), "--data".as_ref(), restored.as_os_str()]);
    run(restore(), "").await.fails(1, NEWER_LEVEL);
    let mut by_next_release = restore();
    by_next_release.env(NEXT_RELEASE_VARIABLE, "1");
    run(by_next_release, "").await.succeeds();
    // The one has the level in its log, and the other in its checkpoint.
    fixture.members[0].environment.clear();
    run(fixture.command(0), "").await.fails(1, NEWER_LEVEL);
    fixture.members[0].data = restored;
    run(fixture.command(0), "").await.fails(1, NEWER_LEVEL);
}

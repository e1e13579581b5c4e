//! Start-up scripts whose file changes.

use std::os::unix::fs::symlink;
use std::path::Path;

use keelmq_client::Session;

use crate::support::*;

/// As Kubernetes changes a ConfigMap's files.
fn swap_in(link: &Path, script: &str) {
    let [file, new_link] =
        ["mqsc", "link"].map(|ending| link.with_extension(format!("{}.{ending}", fastrand::u64(..))));
    std::fs::write(&file, script).unwrap();
    symlink(&file, &new_link).unwrap();
    std::fs::rename(new_link, link).unwrap();
}

fn script(depth: i64) -> String {
    format!("DEFINE QLOCAL(WATCHED) MAXDEPTH({depth}) REPLACE")
}

async fn await_limit(session: &Session, depth: i64) {
    until("the script to run", async || attribute(session, "WATCHED", "MAXDEPTH").await == depth).await;
}

#[tokio::test]
async fn a_script_runs_again_when_its_file_changes_and_not_at_a_failover() {
    let mut fixture = Fixture::new(3);
    let path = fixture.directory.path().join("start.mqsc");
    swap_in(&path, &script(1));
    fixture.flags = vec!["--mqsc".into(), path.display().to_string()];
    let active = fixture.start_all().await.unwrap();
    let session = fixture.connect().await;
    await_limit(&session, 1).await;

    swap_in(&path, "DEFINE QLOCAL(WATCHED) MAXDEPTH(");
    until("the complaint", async || fixture.log(active).contains("changed start-up script is not run")).await;
    for depth in [2, 1, 3] {
        swap_in(&path, &script(depth));
        await_limit(&session, depth).await;
    }

    mqsc(&session, "ALTER QLOCAL(WATCHED) MAXDEPTH(4)").await;
    fixture.kill_active().await;
    assert_eq!(attribute(&session, "WATCHED", "MAXDEPTH").await, 4);
    // Members that start with a copy that has run before do not undo what came after it.
    fixture.kill_all();
    swap_in(&path, &script(2));
    fixture.start_all().await.unwrap();
    assert_eq!(attribute(&session, "WATCHED", "MAXDEPTH").await, 4);
}

#[tokio::test]
async fn the_first_administrator_is_defined_once_and_a_script_keeps_no_password() {
    let mut fixture = Fixture::new(3);
    let path = fixture.directory.path().join("start.mqsc");
    swap_in(&path, "DEFINE USER(app) PASSWORD('in the script') GROUPS(mqm) REPLACE");
    fixture.flags = ["--administrator", "first", "--mqsc", path.to_str().unwrap()].map(String::from).into();
    fixture.start_all().await.unwrap();
    let session = fixture.options().user("app", "in the script").connect().await.unwrap();
    assert_eq!(show(&session, "DISPLAY USER(first) GROUPS", "GROUPS").await, ["mqm"]);
    mqsc(&session, "DELETE USER(first)").await;

    // Another hash would end the session.
    fixture.kill_active().await;
    assert!(show(&session, "DISPLAY USER(first) GROUPS", "GROUPS").await.is_empty());
    for file in walkdir::WalkDir::new(&fixture.members[0].data).into_iter().flatten() {
        if file.file_type().is_file() && file.file_name() != "reserve" {
            let contents = std::fs::read(file.path()).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&contents).contains("in the script"), "{file:?}");
        }
    }
}

#[tokio::test]
async fn a_script_that_takes_longer_than_an_election_is_committed() {
    let mut fixture = Fixture::new(3);
    let path = fixture.directory.path().join("start.mqsc");
    let grants = "SET AUTHREC PROFILE('APP.**') OBJTYPE(QUEUE) PRINCIPAL(a,b) AUTHADD(GET)\n".repeat(5000);
    swap_in(&path, &(grants + &script(1)));
    fixture.flags = vec!["--mqsc".into(), path.display().to_string()];
    fixture.start_all().await.unwrap();
    await_limit(&fixture.connect().await, 1).await;
}

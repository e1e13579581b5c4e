//! `keelmq init` and `keelmq certificate`, and the other commands against what they make.

use std::os::unix::fs::PermissionsExt;

use keelmq_local::free_addresses;

use super::*;

const ADMIN: &str = "--client-config qm/admin/client.toml";

#[tokio::test]
async fn init_makes_all_that_a_queue_manager_and_its_users_need() {
    let (directory, addresses) = (tempfile::tempdir().unwrap(), free_addresses(3).unwrap());
    let call = async |arguments: &str, input| keelmq_in(directory.path(), arguments, input).await;
    let init = format!("init --qmgr QM1 --members a={},b={},c={} --out qm", addresses[0], addresses[1], addresses[2]);
    assert_contains(&call(&init, "").await.succeeds(), "keelmq serve --config qm/c/keelmq.toml");
    for entry in walkdir::WalkDir::new(directory.path().join("qm")) {
        let entry = entry.unwrap();
        assert_eq!(entry.path().metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
    call(&init, "").await.fails(1, "keys are never replaced");

    let serve = |name| directory.path().join("qm").join(name).join("keelmq.toml");
    let _members =
        ["a", "b", "c"].map(|name| Process::start(keelmq(["serve", "--config", serve(name).to_str().unwrap()])));
    let script =
        "DEFINE QLOCAL(IN)\nDEFINE USER(app) GROUPS(mqm)\nDEFINE USER(clerk) PASSWORD('s3cret word') GROUPS(mqm)\n";
    until("all to be in sync", async || call(&format!("verify {ADMIN}"), "").await.code == 0).await;
    call(&format!("mqsc {ADMIN}"), script).await.succeeds();
    call(&format!("backup qm.backup {ADMIN}"), "").await.succeeds();
    assert_eq!(call(&format!("member list {ADMIN}"), "").await.succeeds().lines().count(), 3);

    let conn = format!("--conn {}", addresses.join(","));
    call(&format!("certificate issue --ca qm/ca --user app {conn} --out app"), "").await.succeeds();
    call("put IN --client-config app/client.toml", "hello\n").await.succeeds();
    fs::write(directory.path().join("password"), "s3cret word\r\n").unwrap();
    let clerk = format!("{conn} --tls-ca app/ca.crt --user clerk");
    call(&format!("get IN {clerk}"), "").await.fails(1, "2035");
    call(&format!("status {clerk}"), "").await.fails(1, "may not see the status");
    assert_eq!(call(&format!("get IN {clerk} --password-file password"), "").await.succeeds(), "hello\n");
    assert_contains(&call(&format!("status {clerk} --password-file password"), "").await.succeeds(), "QM1");
    call(&format!("status {conn}"), "").await.fails(1, "it takes only TLS");

    call("certificate revoke --ca qm/ca --user nobody", "").await.fails(1, "no such certificate");
    assert_contains(&call("certificate revoke --ca qm/ca --user APP", "").await.succeeds(), "CN=app");
    assert_eq!(call("certificate show --ca qm/ca", "").await.succeeds().matches("(revoked)").count(), 1);
    call("certificate renew --ca qm/ca app", "").await.fails(1, "is revoked");
    assert_contains(&call("certificate renew --ca qm/ca qm/a --host mq.example", "").await.succeeds(), "mq.example");
    call("certificate authority --out next", "").await.succeeds();
    call("certificate renew --ca next qm/b", "").await.fails(1, "--from");
    call("certificate renew --ca next --from qm/ca qm/b", "").await.succeeds();
}

#[tokio::test]
async fn init_writes_nothing_when_its_input_is_bad_and_looks_no_name_up() {
    let directory = tempfile::tempdir().unwrap();
    for (flags, cause) in [
        ("--members a=h1,b=h2", "1, 3 or 5"),
        ("--members a=h1,b=h2,ca=h3", "cannot be named ca"),
        ("--members ..=h1", "cannot be named .."),
        ("--members a=h1,b=h2,c=h2", "the same address"),
        ("--members a=h:1,b=h:2,c=h:3 --data /var/mq", "on one host"),
        ("--members a=0.0.0.0", "is not a host name"),
        ("--host a/b", "is not a host name"),
        ("--ca missing", "cannot be read"),
    ] {
        keelmq_in(directory.path(), &format!("init --qmgr QM1 --out qm {flags}"), "").await.fails(1, cause);
        assert!(!directory.path().join("qm").exists(), "{flags}");
    }
    keelmq_in(directory.path(), "init --qmgr QM1 --out qm --members a=mq.invalid", "").await.succeeds();
    keelmq_in(directory.path(), "serve --config qm/a/keelmq.toml --check", "").await.succeeds();
}

#[tokio::test]
async fn an_operator_at_a_standby_reaches_every_member_and_outlasts_a_failover() {
    let (mut fixture, ..) = secured(3).await;
    let active = fixture.active().await.unwrap();
    let standby = fixture.others(active)[0];
    // Longer than a socket's path may be.
    let data = fixture.directory.path().join("d".repeat(120));
    std::os::unix::fs::symlink(&fixture.members[standby].data, &data).unwrap();
    let verify = async || run(keelmq(["verify", "--operator", data.to_str().unwrap()]), "").await;
    assert_eq!(verify().await.succeeds().lines().count(), 3);

    let session = Options::operator(&data).connect().await.unwrap();
    session.put("IN", "held").await.unwrap();
    fixture.members[active].kill();
    soon("a commit", session.commit()).await.unwrap();
    assert_drains(&session, "IN", ["held"]).await;
    verify().await.fails(1, "not every member could be checked");
}

#[tokio::test]
async fn neither_help_nor_an_error_shows_a_secret_from_the_environment() {
    let key = "-----BEGIN PRIVATE KEY-----\nhidden\n-----END PRIVATE KEY-----\n";
    for (arguments, code) in [("serve --help", 0), ("put --help", 0), ("serve --check --qmgr QM1", 1), ("status", 1)] {
        let mut command = keelmq(arguments.split(' '));
        command.envs([("KEELMQ_TLS_KEY", key), ("KEELMQ_TLS_CERT", key), ("KEELMQ_TLS_CA", "missing.crt")]);
        command.envs([("KEELMQ_USER", "app"), ("KEELMQ_PASSWORD", "hidden")]);
        command.env("KEELMQ_CONN", &free_addresses(1).unwrap()[0]);
        let finished = run(command, "").await;
        assert!(finished.code == code && !format!("{finished:?}").contains("hidden"), "{finished:#?}");
    }
}

#[tokio::test]
async fn a_command_warns_that_its_own_certificate_is_about_to_expire() {
    let (fixture, authority, _) = secured(1).await;
    assert_eq!(fixture.call("status", "").await.errors, "");
    // It is dated an hour back, so this is the last fifth of its life.
    authority.renew(&tls_path(&fixture, "admin/tls.crt"), &[], std::time::Duration::from_secs(600)).unwrap();
    fixture.call("status", "").await.fails(0, "the certificate of CN=admin");
}

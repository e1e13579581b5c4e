//! Changing certificates, the CA and the revocation list, with nothing restarted.

use std::cell::Cell;

use keelmq_client::Event;
use tokio::sync::mpsc;

use super::*;

const HOLDERS: [&str; 4] = ["a", "b", "c", "admin"];

/// Waits until each member shows `dialer` a certificate that it trusts, and takes its own.
async fn await_trust(fixture: &Fixture, dialer: &Dialer) {
    for address in fixture.addresses().chunks(1) {
        until("trust", async || dialer.ask_status(address).await.is_ok()).await;
    }
}

#[tokio::test]
async fn certificates_and_their_ca_are_replaced_under_load() {
    let (mut fixture, former, session) = secured(3).await;
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(999999)").await;
    let pids: Vec<_> = fixture.members.iter().map(|member| member.pid()).collect();
    let path = |name: &str| tls_path(&fixture, name);
    let new = Authority::create(&path("new")).unwrap();
    new.issue(&Holder::user("admin").unwrap(), USUAL_LIFE, &path("only-new")).unwrap();
    let only_new = Files::in_directory(&path("only-new"));
    fs::create_dir(path("only-old")).unwrap();
    for file in ["tls.crt", "tls.key"] {
        copy(&path("admin").join(file), &path("only-old").join(file));
    }
    let is_done = Cell::new(false);
    let load = async {
        let mut count = 0;
        while !is_done.get() && count < 20_000 {
            session.send("IN", count.to_string()).await.unwrap();
            count += 1;
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        count
    };
    let rotate = async {
        let trust = |names: &[&str]| {
            for (holder, file) in HOLDERS.iter().flat_map(|holder| [(holder, "ca.crt"), (holder, "ca.crl")]) {
                let parts = names.iter().flat_map(|name| fs::read(path(name).join(file)).unwrap());
                fs::write(path(holder).join(file), parts.collect::<Vec<_>>()).unwrap();
            }
        };
        trust(&["ca", "new"]);
        await_trust(&fixture, &dialer(Files { ca: Some(path("ca/ca.crt")), ..only_new.clone() })).await;
        for holder in HOLDERS {
            new.renew_from(&former, &path(holder).join("tls.crt"), &[], USUAL_LIFE).unwrap();
        }
        await_trust(&fixture, &dialer(only_new.clone())).await;
        trust(&["new"]);
        let old = dialer(Files { ca: only_new.ca.clone(), crl: None, ..Files::in_directory(&path("only-old")) });
        for address in fixture.addresses().chunks(1) {
            let is_refused = |error: keelmq_proto::NoAnswer| error.to_string().contains("does not trust the CA");
            until("distrust", async || old.ask_status(address).await.is_err_and(is_refused)).await;
        }
        is_done.set(true);
    };
    let (count, ()) = tokio::join!(load, rotate);
    fixture.start_all().await.unwrap();
    assert_eq!(fixture.members.iter().map(|member| member.pid()).collect::<Vec<_>>(), pids);
    fixture.kill_active().await;
    assert_drains(&session, "IN", numbers(0..count)).await;
}

#[tokio::test]
async fn a_revoked_user_is_cut_off_and_nobody_else() {
    let (fixture, authority, session) = secured(1).await;
    let (events, mut heard) = mpsc::unbounded_channel::<Event>();
    let options = through(&fixture, fixture.dialer().clone()).on_event(move |event| drop(events.send(event)));
    let bystander = options.connect().await.unwrap();
    let app = add_user(&fixture, &authority, &session, "app").await;
    let revoked = through(&fixture, app.clone()).connect().await.unwrap();
    let mut input = revoked.open("IN").await.unwrap();

    authority.revoke(|it| it.subject == "CN=app").unwrap();
    copy(&authority.revocation_list(), &tls_path(&fixture, "a/ca.crl"));
    let refusal = soon("the end of the session", input.get()).await.unwrap_err();
    assert_contains(&refusal.to_string(), "our certificate is revoked");
    assert_distrust(through(&fixture, app), "our certificate is revoked").await;
    assert_contains(&fixture.log(0), "the certificate of CN=app is revoked");
    bystander.send("IN", "still here").await.unwrap();
    assert!(heard.try_recv().is_err());
}

#[tokio::test]
async fn the_others_carry_on_without_an_active_member_that_is_revoked() {
    let (mut fixture, authority, session) = secured(3).await;
    let active = fixture.active().await.unwrap();
    let (name, others) = (fixture.members[active].name.clone(), fixture.others(active));
    let revoke = format!("certificate revoke --ca ca {name}");
    keelmq_in(&tls_path(&fixture, ""), &revoke, "").await.succeeds();
    for holder in HOLDERS {
        copy(&authority.revocation_list(), &tls_path(&fixture, holder).join("ca.crl"));
    }
    let is_replaced =
        |status: &keelmq_model::StatusResponse| others.iter().any(|it| status.members[*it].role == "active");
    fixture.await_status(is_replaced).await.unwrap();
    soon("a put", session.send("IN", "after")).await.unwrap();
    until("a warning", async || fixture.log(active).contains("tls.crt\" is revoked")).await;
}

#[tokio::test]
async fn a_damaged_file_is_reported_and_the_member_serves_on() {
    let (mut fixture, ..) = secured(1).await;
    let path = tls_path(&fixture, "a/tls.crt");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..300]).unwrap();
    let status = fixture.await_status(|status| !status.members[0].warnings.is_empty()).await.unwrap();
    assert_contains(&status.members[0].warnings[0], "cut short");
    fs::write(&path, whole).unwrap();
    fixture.await_status(|status| status.members[0].warnings.is_empty()).await.unwrap();
}

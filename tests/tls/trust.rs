//! Whom clients and members believe.

use futures_util::stream;
use keelmq_model::ChannelFrame;
use serde_json::json;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Code, Request};
use tonic_prost::ProstCodec;

use super::*;

#[tokio::test]
async fn a_client_says_at_once_why_it_and_a_member_do_not_trust_each_other() {
    let (fixture, authority, _) = secured(1).await;
    let (open, _) = Fixture::started(1).await;
    let other = tls_path(&fixture, "other");
    Authority::create(&other).unwrap().issue(&Holder::user("admin").unwrap(), USUAL_LIFE, &other.join("x")).unwrap();
    let (ours, theirs) = (Files::in_directory(&tls_path(&fixture, "admin")), Files::in_directory(&other.join("x")));
    authority.revoke(|it| it.subject == "CN=qmgr:QM1").unwrap();
    for (members, dialer, cause) in [
        (&fixture, Dialer::default(), "it takes only TLS"),
        (&open, dialer(ours.clone()), "it does not use TLS"),
        (&fixture, dialer(theirs.clone()), "its certificate is not from a trusted CA"),
        (&fixture, dialer(Files { ca: ours.ca.clone(), ..theirs }), "it does not trust the CA of our certificate"),
        (&fixture, dialer(ours.clone()).server_name("mq.example"), "and not for mq.example"),
        (&fixture, dialer(Files { crl: Some(authority.revocation_list()), ..ours }), "its certificate is revoked"),
    ] {
        assert_distrust(through(members, dialer), cause).await;
    }
}

#[tokio::test]
async fn a_redirect_is_followed_only_to_a_member_with_the_right_name() {
    let (mut fixture, authority, session) = secured(3).await;
    let right = fixture.active().await.unwrap();
    let wrong = fixture.others(right)[0];
    let directory = tls_path(&fixture, "misnamed");
    authority.issue(&Holder::member("QM1", &["mq.example".into()]).unwrap(), USUAL_LIFE, &directory).unwrap();
    fixture.members[wrong].kill();
    fixture.members[wrong].tls = Some(Files::in_directory(&directory));
    fixture.start_all().await.unwrap();
    session.put("IN", "carried").await.unwrap();

    let request = keelmq_model::SwitchoverRequest { to: fixture.members[wrong].name.clone() };
    let mut client = fixture.dialer().connect(&fixture.members[right].address).await.unwrap();
    until("a switchover", async || client.switchover(request.clone()).await.is_ok()).await;
    let at_standby = options(&fixture.members[right].address).with_dialer(fixture.dialer().clone());
    assert_distrust(at_standby, "is for mq.example, and not for 127.").await;
    // One that is under way has a standby relay.
    soon("a commit", session.commit()).await.unwrap();
    assert_drains(&session, "IN", ["carried"]).await;
}

#[tokio::test]
async fn only_the_right_kind_of_certificate_speaks_replication_or_opens_a_channel() {
    let (fixture, authority, _) = secured(1).await;
    let partner = tls_path(&fixture, "QM2");
    authority.issue(&Holder::member("QM2", &["localhost".into()]).unwrap(), USUAL_LIFE, &partner).unwrap();
    let member = Files::in_directory(&tls_path(&fixture, "a"));
    let stranger = Files { ca: member.ca.clone(), ..Files::default() };
    for (dialer, may_replicate, may_open_a_channel) in [
        (dialer(stranger), false, false),
        (fixture.dialer().clone(), false, false),
        (dialer(Files::in_directory(&partner)), false, true),
        (dialer(member), true, true),
    ] {
        let connection = dialer.open(&fixture.members[0].address).await.unwrap();
        let mut grpc = tonic::client::Grpc::new(connection.clone());
        grpc.ready().await.unwrap();
        let path = PathAndQuery::from_static("/keelmq.replication.Replication/Describe");
        let described = grpc.unary(Request::new(()), path, ProstCodec::<(), ()>::default()).await;
        assert_eq!(
            described.err().map(|it| it.code()),
            (!may_replicate).then_some(Code::PermissionDenied),
            "{dialer:?}"
        );
        let opened = connection.channel(stream::iter([ChannelFrame::default()])).await;
        assert_eq!(opened.is_err_and(|it| it.code() == Code::PermissionDenied), !may_open_a_channel, "{dialer:?}");
    }
}

#[tokio::test]
async fn a_channel_table_that_asks_for_tls_or_a_peer_gets_nothing_less() {
    let (fixture, ..) = secured(1).await;
    let (open, _) = Fixture::started(1).await;
    let table = |fixture: &Fixture, security| {
        let (host, port) = keelmq_model::split_address(&fixture.members[0].address).unwrap();
        let connection = json!({"connection": [{"host": host, "port": port}]});
        let entry =
            json!({"name": "SYSTEM.DEF.SVRCONN", "clientConnection": connection, "transmissionSecurity": security});
        let path = fixture.directory.path().join("ccdt.json");
        fs::write(&path, json!({"channel": [entry]}).to_string()).unwrap();
        Options::channel_table(path).unwrap().with_dialer(fixture.dialer().clone())
    };
    let plain = table(&open, json!({"cipherSpecification": "ANY_TLS12"})).connect().await;
    assert_eq!(reason(plain), Reason::SSL_INITIALIZATION_ERROR);
    assert_distrust(table(&fixture, json!({"certificatePeerName": "CN=qmgr:QM2"})), "SSLPEER").await;
    table(&fixture, json!({"certificatePeerName": "CN=qmgr:QM*"})).connect().await.unwrap();
}

//! The HTTP port: other sites' pages, and probes.

use keelmq_local::free_addresses;
use rustix::fs::{CWD, FileType, Mode, mknodat};
use tonic::codegen::Service;

use super::*;

#[tokio::test]
async fn no_web_page_can_call_a_member_on_its_machine() {
    let [listen, http] = free_addresses(2).unwrap().try_into().unwrap();
    let mut fixture = Fixture::at("QM1", vec![listen]);
    fixture.flags = vec![format!("--http={http}"), "--http-host=mq.example, other.example".into()];
    fixture.start_all().await.unwrap();
    for (headers, code) in [
        (format!("Host: {http}\r\n"), 200),
        ("Host: other.example\r\nOrigin: http://other.example\r\n".into(), 200),
        ("Host: rebound.example\r\n".into(), 403),
        (format!("Host: {http}\r\nOrigin: http://page.example\r\n"), 403),
        (format!("Host: {http}\r\nSec-Fetch-Site: cross-site\r\n"), 403),
        ("Authorization: Bearer token\r\n".into(), 401),
    ] {
        assert_eq!(http_get(&http, "/status", &headers).await.unwrap().0, code, "{headers}");
        assert_eq!(http_get(&http, "/healthz", &headers).await.unwrap().0, 200, "{headers}");
    }
    assert_contains(&fixture.log(0), "--http-host");
    // Without TLS a browser speaks only HTTP/1.
    assert_eq!(http_get(&fixture.members[0].address, "/keelmq.v1.QueueManager/Status", "").await, None);
}

#[tokio::test]
async fn no_web_page_can_use_the_grpc_port_with_its_browsers_certificate() {
    let (secured, _admin) = Secured::started(1).await;
    let mut connection = secured.dialer().open(&secured.members[0].address).await.unwrap();
    for (kind, origin, is_refused) in [
        ("application/grpc+proto", None, false),
        ("text/plain", None, true),
        ("application/grpc", Some("https://page.example"), true),
    ] {
        let request = tonic::codegen::http::Request::post("/keelmq.v1.QueueManager/Status");
        let request = origin.into_iter().fold(request.header("content-type", kind), |it, at| it.header("origin", at));
        std::future::poll_fn(|context| connection.poll_ready(context)).await.unwrap();
        let answer = connection.call(request.body(tonic::body::Body::empty()).unwrap()).await.unwrap();
        assert_eq!(answer.headers().get(REASON_KEY).is_some_and(|it| it == "2035"), is_refused, "{kind} {origin:?}");
    }
}

async fn assert_live_but_not_ready(secured: &Secured) {
    let probe = async |path| secured.https_get(&secured.nobody(), 0, path, "").await.map(|answer| answer.0);
    until("life", async || probe("/healthz").await == Some(200)).await;
    assert_eq!([probe("/readyz").await, probe("/status").await], [Some(503); 2]);
}

#[tokio::test]
async fn a_member_is_live_while_its_disk_does_not_answer() {
    let (mut secured, admin) = Secured::started(1).await;
    admin.send("IN", "kept").await.unwrap();
    secured.members[0].stop().await.unwrap();
    // Reading a pipe takes until someone writes to it.
    let path = secured.members[0].data.join("identity");
    let (saved, pipe) = (path.with_extension("saved"), path.with_extension("pipe"));
    std::fs::rename(&path, &saved).unwrap();
    mknodat(CWD, &path, FileType::Fifo, Mode::RWXU, 0).unwrap();
    secured.start(0).unwrap();
    let mut writer = std::fs::OpenOptions::new().write(true).open(&path).unwrap();
    assert_live_but_not_ready(&secured).await;

    std::fs::rename(&path, pipe).and_then(|()| std::fs::rename(saved, &path)).unwrap();
    std::io::Write::write_all(&mut writer, &std::fs::read(path).unwrap()).unwrap();
    drop(writer);
    assert_drains(&admin, "IN", ["kept"]).await;
}

#[tokio::test]
async fn a_member_is_live_while_its_own_name_does_not_resolve() {
    let mut secured = Secured::new(1);
    // No name server can be asked about a label this long.
    secured.members[0].address = format!("{}.invalid:1414", "x".repeat(64));
    secured.start(0).unwrap();
    until("a warning", async || secured.log(0).contains("will keep trying")).await;
    assert_live_but_not_ready(&secured).await;
    assert!(secured.members[0].stop().await.unwrap().success());
}

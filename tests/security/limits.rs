//! What a connection may take before it has signed in.

use keelmq_model::{PresentedHold, StatusRequest};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::*;

#[tokio::test]
async fn strangers_are_sent_away_in_time_and_users_are_not() {
    let (secured, admin) = Secured::started(1).await;
    mqsc(&admin, "DEFINE USER(app) GROUPS(apps) PASSWORD('word')").await;
    let address = &secured.members[0].address;
    let mut stub = secured.by_password("app", "word").connect(address).await.unwrap();
    stub.status(StatusRequest {}).await.unwrap();
    let mut other = secured.by_password("app", "word").connect(address).await.unwrap();
    let get = GetRequest { queue: "IN".into(), wait_ms: 90_000, ..GetRequest::default() };
    let waiting = tokio::spawn(async move { other.get(get).await });
    until("the get", async || attribute(&admin, "IN", "IPPROCS").await == 1).await;

    let mut silent = TcpStream::connect(address).await.unwrap();
    let mut health = tonic_health::pb::health_client::HealthClient::new(secured.nobody().open(address).await.unwrap());
    let mut news = health.watch(tonic_health::pb::HealthCheckRequest::default()).await.unwrap().into_inner();
    soon("the end of a stranger's call", async { while news.message().await.is_ok_and(|it| it.is_some()) {} }).await;
    assert!(soon("the end of a silent connection", silent.read_u8()).await.is_err());
    stub.put(put_request("IN", "late")).await.unwrap();
    assert_eq!(text(&waiting.await.unwrap().unwrap().into_inner().message.unwrap()), "late");
}

#[tokio::test]
async fn more_strangers_than_descriptors_keep_out_neither_clients_nor_members_nor_probes() {
    let mut secured = Secured::new(3);
    secured.members[0].launcher.splice(..0, ["sh", "-c", "ulimit -n 400 && exec \"$@\"", "sh"].map(String::from));
    let (mut secured, admin) = secured.set_up().await;
    secured.make_active(0).await;
    let mut strangers = Vec::new();
    for address in [&secured.members[0].address, &secured.http[0]].into_iter().cycle().take(700) {
        strangers.push(TcpStream::connect(address).await.unwrap());
    }
    until("the lobby to fill", async || secured.log(0).contains("too many connections have not signed in")).await;
    secured.connect().await.send("IN", "through").await.unwrap();
    assert_eq!(secured.https_get(&secured.nobody(), 0, "/healthz", "").await.unwrap().0, 200);
    secured.members[1].kill();
    secured.start_all().await.unwrap();
    assert!(!secured.log(0).contains("limit on open files"));
    assert_drains(&admin, "IN", ["through"]).await;
}

#[tokio::test]
async fn only_those_who_have_signed_in_may_send_much() {
    let (mut secured, admin) = Secured::started(3).await;
    mqsc(&admin, "DEFINE USER(app) GROUPS(apps) PASSWORD('word')").await;
    let (nobody, app) = (secured.nobody(), secured.by_password("app", "word"));
    for address in secured.addresses() {
        let long = Hello { application: "x".repeat(3 << 20), ..hello(&nobody, "") };
        let crowded = Hello { holds: vec![PresentedHold::default(); 1025], ..hello(&nobody, "") };
        for hello in [long, crowded] {
            let frame = ClientFrame { hello: Some(Box::new(hello)), ..ClientFrame::default() };
            let answer = nobody.open(&address).await.unwrap().session(tokio_stream::once(frame)).await;
            assert_contains(answer.err().unwrap().message(), "before it has signed in");
        }
        for (dialer, expected) in [(&nobody, REFUSED), (&app, Ok(()))] {
            let put = dialer.connect(&address).await.unwrap().put(put_request("IN", vec![0; 3 << 20])).await;
            assert_eq!(put.map(drop).map_err(reason_of), expected);
        }
    }
    mqsc(&admin, "CLEAR QLOCAL(IN)").await;

    // The hello that resumes this unit is longer than a stranger's may be, and than all that a stranger may send.
    let session = secured.options_of(&app).connect().await.unwrap();
    for batch in numbers(0..9000).chunks(500) {
        send_all(&admin, "IN", batch.to_vec()).await;
    }
    let mut input = session.consume("IN").await.unwrap();
    for _ in 0..9000 {
        next(&mut input).await;
    }
    secured.kill_active().await;
    session.commit().await.unwrap();
    assert_empty(&admin, "IN").await;
}

#[tokio::test]
async fn a_large_frame_may_not_wait_for_many_hashes() {
    let (secured, _admin) = Secured::started(1).await;
    let command = Call::Command(Box::new(keelmq_mqsc::command("DEFINE USER(app) PASSWORD('word') REPLACE").unwrap()));
    let put = Call::Put(keelmq_model::Put { queue: "IN".into(), body: vec![0; 3 << 20].into(), ..Default::default() });
    let calls = std::iter::repeat_n(command, 17).chain([put]);
    let requests = calls.zip(1..).map(|(call, number)| Request { number, call: Some(call) }).collect();
    let first = ClientFrame { hello: Some(Box::new(hello(secured.dialer(), ""))), ..ClientFrame::default() };
    let frames = tokio_stream::iter([first, ClientFrame { requests, ..ClientFrame::default() }]);
    let connection = secured.dialer().open(&secured.members[0].address).await.unwrap();
    let answers = connection.session(frames.chain(tokio_stream::pending())).await.unwrap().into_stream();
    let failure = soon("a refusal", std::pin::pin!(answers.filter_map(Result::err)).next()).await.unwrap();
    assert_contains(failure.message(), "may set 16 passwords");
}

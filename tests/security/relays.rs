//! Clients that reach the active member only through a standby.

use futures_util::future::join_all;
use keelmq_model::ServerFrame;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tonic_prost::ProstCodec;

use super::*;

/// The host that clients ask for, in the clear, as they begin TLS. Members ask for none.
const SERVER_NAME: &str = "localhost";

/// Passes each connection on to the next target that takes it, and returns its own address.
async fn balance(mut targets: Vec<String>, admits_clients: bool, tasks: &mut JoinSet<()>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tasks.spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            targets.rotate_left(1);
            tokio::spawn(carry(near, targets.clone(), admits_clients));
        }
    });
    address
}

async fn carry(mut near: TcpStream, targets: Vec<String>, admits_clients: bool) -> std::io::Result<()> {
    let mut opening = [0; 2048];
    near.peek(&mut opening).await?;
    let is_admitted = admits_clients || !String::from_utf8_lossy(&opening).contains(SERVER_NAME);
    for target in targets.iter().filter(|_| is_admitted) {
        if let Ok(mut far) = TcpStream::connect(target).await {
            near.set_nodelay(true).and(far.set_nodelay(true))?;
            return tokio::io::copy_bidirectional(&mut near, &mut far).await.map(drop);
        }
    }
    Ok(())
}

#[tokio::test]
async fn one_load_balanced_address_is_enough_and_each_caller_keeps_its_own_authority() {
    let (mut secured, mut tasks) = (Secured::new(3), JoinSet::new());
    for member in &mut secured.members {
        member.advertised = Some(balance(vec![member.address.clone()], false, &mut tasks).await);
    }
    let service = balance(secured.addresses(), true, &mut tasks).await;
    let (mut secured, admin) = secured.set_up().await;
    mqsc(&admin, "DEFINE USER(app) GROUPS(apps) PASSWORD('word')").await;
    let app = secured.by_password("app", "word").server_name(SERVER_NAME);
    let mut sessions = Vec::new();
    for _ in 0..4 {
        let session = options(&service).with_dialer(app.clone()).connect().await.unwrap();
        assert_eq!(reason(session.send("OUT", "refused").await), Reason::NOT_AUTHORIZED);
        session.put("IN", "carried").await.unwrap();
        sessions.push(session);
    }
    let mut verify = keelmq(["verify", "--conn", &service, "--tls-server-name", SERVER_NAME, "--client-config"]);
    verify.args(secured.client_config());
    assert_eq!(run(verify, "").await.succeeds().lines().count(), 3);

    secured.kill_active().await;
    for session in &sessions {
        soon("a commit", session.commit()).await.unwrap();
        assert_eq!(reason(session.send("OUT", "refused").await), Reason::NOT_AUTHORIZED);
    }
    assert_drains(&admin, "IN", ["carried"; 4]).await;
}

#[tokio::test]
async fn strangers_get_few_relays_and_keep_no_user_from_one() {
    let (mut secured, admin) = Secured::started(3).await;
    mqsc(&admin, "DEFINE USER(app) GROUPS(apps) PASSWORD('word')").await;
    // An election, which a busy machine can cause, ends the relays, and so the round shows nothing.
    until("a round without an election", async || {
        let active = secured.active().await.unwrap();
        let elections = || (0..3).map(|member| secured.log(member).matches("no longer active").count()).sum::<usize>();
        let before = elections();
        let (streams, more_files, outcome) = crowd_out(&secured, active).await;
        let is_calm = elections() == before;
        assert!(!is_calm || streams > 200 && more_files < 100 && outcome.is_ok(), "{streams} {more_files} {outcome:?}");
        is_calm
    })
    .await;
}

/// Returns the streams that strangers got at a standby, the files that those took, and how a user then fared there.
async fn crowd_out(secured: &Secured, active: usize) -> (usize, usize, Outcome) {
    let (standby, active) = (&secured.members[(active + 1) % 3], &secured.members[active]);
    let app = secured.by_password("app", "word");
    until("the user", async || app.ask_status(std::slice::from_ref(&standby.address)).await.is_ok()).await;
    let files = || std::fs::read_dir(format!("/proc/{}/fd", standby.pid().unwrap())).unwrap().count();
    let before = files();

    // With no window for its answer, a stream stays until its connection's time is up.
    let (nobody, endpoint) = (secured.nobody(), Dialer::endpoint(&standby.address).unwrap());
    let channel = nobody.open_lazily(&endpoint.initial_stream_window_size(0));
    let open = async |_| {
        let frame = ClientFrame { hello: Some(Box::new(hello(&nobody, &active.address))), ..ClientFrame::default() };
        let frames = tonic::Request::new(tokio_stream::once(frame).chain(tokio_stream::pending()));
        let (mut grpc, codec) = (tonic::client::Grpc::new(channel.clone()), ProstCodec::<_, ServerFrame>::default());
        grpc.ready().await.ok()?;
        grpc.streaming(frames, keelmq_proto::SESSION_PATH.parse().unwrap(), codec).await.ok()
    };
    let streams = join_all((0..300).map(open)).await;
    let more_files = files().saturating_sub(before);
    let outcome = converse(&app, &standby.address, hello(&app, &active.address), None).await;
    (streams.iter().flatten().count(), more_files, outcome)
}

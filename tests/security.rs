//! Signing in at a secured queue manager, through every door.

mod http;
mod limits;
mod operator;
mod passwords;
mod relays;
mod table;

use bytes::Bytes;
use keelmq_client::Reason;
use keelmq_model::request::Call;
use keelmq_model::response::Event;
use keelmq_model::{
    AcknowledgeRequest, ClientFrame, GetRequest, Hello, PROTOCOL_VERSION, Proof, PutRequest, Request, Standing,
};
use keelmq_proto::{Dialer, REASON_KEY};
use keelmq_tls::Holder;
use prost::Message;
use tokio_stream::StreamExt;
use tonic::Status;
use tonic::metadata::MetadataValue;

use crate::support::*;

/// A refusal's reason, or 2393 for a connection that TLS ended.
type Outcome<T = ()> = Result<T, Reason>;

const REFUSED: Outcome = Err(Reason::NOT_AUTHORIZED);
const DISTRUSTED: Reason = Reason::SSL_INITIALIZATION_ERROR;

fn reason_of(status: Status) -> Reason {
    match status.metadata().get(REASON_KEY) {
        Some(reason) => Reason(reason.to_str().unwrap().parse().unwrap()),
        None => reason_of_failure(keelmq_proto::DialError::of(&status)),
    }
}

fn reason_of_failure(error: keelmq_proto::DialError) -> Reason {
    assert!(matches!(error, keelmq_proto::DialError::Untrusted(_)), "{error}");
    DISTRUSTED
}

/// Of a new session, which any member serves or relays.
fn hello(dialer: &Dialer, active: &str) -> Hello {
    let random = || Bytes::copy_from_slice(&fastrand::u128(..).to_be_bytes());
    Hello {
        protocol_version: PROTOCOL_VERSION,
        session: random(),
        secret: random(),
        epoch: 1,
        user: dialer.user().into(),
        password: dialer.password().into(),
        unreachable: active.into(),
        ..Hello::default()
    }
}

/// Opens a session, and makes the call if there is one.
async fn converse(dialer: &Dialer, address: &str, hello: Hello, call: Option<Call>) -> Outcome {
    let requests = Vec::from_iter(call.map(|call| Request { number: 1, call: Some(call) }));
    let answers_due = 1 + requests.len();
    let frame = ClientFrame { hello: Some(Box::new(hello)), requests, settled: 0 };
    let connection = dialer.open(address).await.map_err(reason_of_failure)?;
    let frames = connection.session(tokio_stream::once(frame).chain(tokio_stream::pending())).await;
    let (mut frames, mut answers) = (frames.map_err(reason_of)?, 0);
    while answers < answers_due {
        for response in soon("an answer", frames.message()).await.map_err(reason_of)?.unwrap().responses {
            match response.event.unwrap() {
                Event::Rejected(refusal) => return Err(refusal.reason()),
                Event::Refused(refused) => return Err(refused.refusal.unwrap().reason()),
                Event::Redirect(_) => return Err(Reason::Q_MGR_NOT_AVAILABLE),
                _ => answers += 1,
            }
        }
    }
    Ok(())
}

fn put_request(queue: &str, body: impl Into<keelmq_model::Message>) -> PutRequest {
    PutRequest { queue: queue.into(), message: Some(body.into()), ..PutRequest::default() }
}

#[tokio::test]
async fn only_a_member_is_believed_about_who_is_calling() {
    let (mut secured, admin) = Secured::started(3).await;
    mqsc(&admin, "DEFINE USER(app) GROUPS(apps)").await;
    let active = secured.active().await.unwrap();
    let active = secured.members[active].address.clone();
    let partner = secured.issued(&secured.authority, &Holder::member("QM2", &["localhost".into()]).unwrap());
    let operator = Proof { standing: Standing::Operator.into(), ..Proof::default() };
    let administrator = Proof { subject: "CN=admin".into(), ..Proof::default() };
    for dialer in [secured.nobody(), secured.by_certificate("app"), partner] {
        for (proof, address) in [&operator, &administrator]
            .into_iter()
            .flat_map(|it| secured.addresses().into_iter().map(move |at| (it, at)))
        {
            let forged = Hello { proof: Some(proof.clone()), ..hello(&dialer, &active) };
            let mut request = tonic::Request::new(put_request("OUT", "forged"));
            request.metadata_mut().insert_bin("keelmq-caller-bin", MetadataValue::from_bytes(&forged.encode_to_vec()));
            let put = dialer.connect(&address).await.unwrap().put(request).await.map(drop).map_err(reason_of);
            // A standby passes on no call that says it has been passed on.
            assert_eq!(put, if address == active { REFUSED } else { Err(Reason::Q_MGR_NOT_AVAILABLE) });
            let command = Call::Command(Box::new(keelmq_mqsc::command("DEFINE QLOCAL(FORGED)").unwrap()));
            assert_eq!(converse(&dialer, &address, forged, Some(command)).await, REFUSED);
        }
    }
    assert_empty(&admin, "OUT").await;
}

#[tokio::test]
async fn unary_callers_share_neither_sessions_nor_receipts() {
    let (secured, admin) = Secured::started(1).await;
    mqsc(&admin, "DEFINE USER(one) GROUPS(apps) PASSWORD('first')").await;
    mqsc(&admin, "DEFINE USER(two) GROUPS(apps) PASSWORD('second')").await;
    let address = &secured.members[0].address;
    let mut one = secured.by_password("one", "first").connect(address).await.unwrap();
    let mut two = secured.by_password("two", "second").connect(address).await.unwrap();
    secured.dialer().connect(address).await.unwrap().put(put_request("OUT", "allowed")).await.unwrap();
    assert_eq!(one.put(put_request("OUT", "refused")).await.map(drop).map_err(reason_of), REFUSED);

    one.put(put_request("IN", "mine")).await.unwrap();
    let get = GetRequest { queue: "IN".into(), hold_ms: 90_000, ..GetRequest::default() };
    let receipt = AcknowledgeRequest { receipt: one.get(get).await.unwrap().into_inner().receipt };
    assert_eq!(two.acknowledge(receipt.clone()).await.map(drop).map_err(reason_of), REFUSED);
    // The owner's name with no password, on a connection that has signed in.
    let mut nameless = tonic::Request::new(receipt.clone());
    nameless.metadata_mut().insert("authorization", MetadataValue::from_static("Basic b25lOg=="));
    assert_eq!(two.acknowledge(nameless).await.map(drop).map_err(reason_of), REFUSED);
    one.acknowledge(receipt).await.unwrap();
    assert_empty(&admin, "IN").await;

    mqsc(&admin, "ALTER USER(one) PASSWORD('changed')").await;
    assert_eq!(one.put(put_request("IN", "stale")).await.map(drop).map_err(reason_of), REFUSED);
    mqsc(&admin, "DEFINE CHANNEL(APPS) CHLTYPE(SVRCONN)").await;
    mqsc(&admin, "STOP CHANNEL(APPS)").await;
    let mut stopped = secured.by_password("two", "second").channel("APPS").connect(address).await.unwrap();
    let put = stopped.put(put_request("IN", "stopped")).await;
    assert_eq!(put.map(drop).map_err(reason_of), Err(Reason::CHANNEL_NOT_AVAILABLE));
}

#[tokio::test]
async fn a_secured_member_speaks_no_plain_text_and_needs_all_its_files() {
    let (secured, _admin) = Secured::started(1).await;
    assert!(Dialer::default().ask_status(&secured.addresses()).await.is_err());
    assert_eq!(http_get(&secured.http[0], "/healthz", "").await, None);
    let mut command = keelmq(["serve", "--check", "--qmgr", "QM1", "--data", "unused", "--tls-ca"]);
    command.arg(secured.members[0].tls.clone().unwrap().ca.unwrap());
    run(command, "").await.fails(1, "tls-cert is not set");
}

#[tokio::test]
async fn the_status_tells_of_every_members_expiry_and_unreadable_files() {
    let (mut secured, _admin) = Secured::started(3).await;
    let files = secured.members[2].tls.clone().unwrap();
    let day = std::time::Duration::from_secs(86_400);
    let until = secured.authority.renew(files.certificate.as_ref().unwrap(), &[], day).unwrap().until;
    let seconds = until.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs();
    secured.await_status(|status| status.members[2].tls_expires == Some(seconds)).await.unwrap();
    std::fs::write(files.key.unwrap(), "not a key").unwrap();
    secured.await_status(|status| !status.members[2].warnings.is_empty()).await.unwrap();

    let text = secured.call("status", "").await.succeeds();
    assert!(text.lines().any(|line| line.starts_with("Member c: ") && line.contains("tls.key")), "{text}");
    let json: serde_json::Value = serde_json::from_str(&secured.call("status --json", "").await.succeeds()).unwrap();
    assert_eq!(json["members"][2]["tls_expires"], seconds);
    assert_contains(&json["members"][2]["warnings"].to_string(), "tls.key");
}

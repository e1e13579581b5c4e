//! The unary calls and the standard services, as generated stubs see them.

use bytes::Bytes;
use keelmq_model::{AcknowledgeRequest, ClientFrame, GetRequest, GetResponse, Hello, Message, PutRequest};
use keelmq_proto::{QueueManagerClient, REASON_KEY};
use tonic::transport::Channel;
use tonic::{Code, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;
use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_client::ServerReflectionClient};

use crate::support::*;

async fn channel(fixture: &Fixture, member: usize) -> Channel {
    Channel::from_shared(format!("http://{}", fixture.members[member].address)).unwrap().connect().await.unwrap()
}

async fn stub(fixture: &Fixture, member: usize) -> QueueManagerClient {
    fixture.dialer().connect(&fixture.members[member].address).await.unwrap()
}

async fn put(stub: &mut QueueManagerClient, queue: &str, message: impl Into<Message>) -> Result<Bytes, Status> {
    let request = PutRequest { queue: queue.into(), message: Some(message.into()), ..PutRequest::default() };
    Ok(stub.put(request).await?.into_inner().message_id)
}

async fn get(stub: &mut QueueManagerClient, hold_ms: u32) -> (Message, Bytes) {
    let request = GetRequest { queue: "IN".into(), wait_ms: 60_000, hold_ms, ..GetRequest::default() };
    let GetResponse { message, receipt } = stub.get(request).await.unwrap().into_inner();
    (message.unwrap(), receipt)
}

async fn acknowledge(stub: &mut QueueManagerClient, receipt: &Bytes) -> Result<(), Status> {
    stub.acknowledge(AcknowledgeRequest { receipt: receipt.clone() }).await.map(drop)
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Status>, code: Code, reason: &str) {
    let status = result.map(drop).unwrap_err();
    let given = status.metadata().get(REASON_KEY).map(|value| value.to_str().unwrap());
    assert_eq!((status.code(), given), (code, Some(reason)), "{status}");
}

#[tokio::test]
async fn any_member_takes_a_put_a_get_and_a_repeated_acknowledgement() {
    let (mut fixture, session) = Fixture::started(3).await;
    let mut stubs = [stub(&fixture, 0).await, stub(&fixture, 1).await, stub(&fixture, 2).await];
    for member in 0..3 {
        let id = put(&mut stubs[member], "IN", member.to_string()).await.unwrap();
        let (message, receipt) = get(&mut stubs[(member + 1) % 3], 0).await;
        assert_eq!((text(&message), &message.descriptor().message_id), (member.to_string(), &id));
        for turn in 0..3 {
            acknowledge(&mut stubs[(member + turn) % 3], &receipt).await.unwrap();
        }
        let nothing = stubs[member].get(GetRequest { queue: "IN".into(), ..GetRequest::default() }).await;
        assert_eq!(nothing.unwrap().into_inner(), GetResponse::default());
        assert_refused(put(&mut stubs[member], "MISSING", "").await, Code::NotFound, "2085");
    }
    // A message that was only held would come back now, ahead of this one.
    fixture.crash_and_restart().await;
    session.send("IN", "last").await.unwrap();
    assert_drains(&session, "IN", ["last"]).await;
}

#[tokio::test]
async fn a_lapsed_hold_gives_the_message_back_and_voids_its_receipt() {
    let (fixture, session) = Fixture::started(1).await;
    let mut stub = stub(&fixture, 0).await;
    put(&mut stub, "IN", "order").await.unwrap();
    let (_, lapsed) = get(&mut stub, 50).await;
    let (message, receipt) = get(&mut stub, 0).await;
    assert_eq!((text(&message).as_str(), message.backout_count()), ("order", 1));
    for _ in 0..2 {
        assert_refused(acknowledge(&mut stub, &lapsed).await, Code::Aborted, "2003");
    }
    acknowledge(&mut stub, &receipt).await.unwrap();
    assert_empty(&session, "IN").await;
}

#[tokio::test]
async fn receipts_outlive_the_active_member() {
    let (mut fixture, session) = Fixture::started(3).await;
    send_all(&session, "IN", numbers(0..3)).await;
    let active = fixture.active().await.unwrap();
    let mut standby = stub(&fixture, (active + 1) % 3).await;
    let (done, held) = (get(&mut standby, 0).await.1, get(&mut standby, 0).await.1);
    get(&mut standby, 0).await;
    acknowledge(&mut standby, &done).await.unwrap();
    fixture.members[active].kill();
    acknowledge(&mut standby, &held).await.unwrap();
    acknowledge(&mut standby, &done).await.unwrap();
    assert_drains(&session, "IN", ["2"]).await;
}

#[tokio::test]
async fn health_follows_the_majority_and_reflection_lists_the_services() {
    let mut fixture = Fixture::new(3);
    fixture.start(0).unwrap();
    fixture.await_status(|_| true).await.unwrap();
    let mut health = HealthClient::new(channel(&fixture, 0).await);
    let mut check = async || health.check(HealthCheckRequest::default()).await.unwrap().into_inner().status();
    assert_eq!(check().await, ServingStatus::NotServing);
    fixture.start_all().await.unwrap();
    until("health", async || check().await == ServingStatus::Serving).await;

    let mut reflection = ServerReflectionClient::new(channel(&fixture, 0).await);
    let mut ask = async |request| {
        let request = ServerReflectionRequest { host: String::new(), message_request: Some(request) };
        let mut answers = reflection.server_reflection_info(tokio_stream::once(request)).await.unwrap().into_inner();
        answers.message().await.unwrap().unwrap().message_response.unwrap()
    };
    let services = format!("{:?}", ask(MessageRequest::ListServices(String::new())).await);
    for service in ["keelmq.v1.QueueManager", "keelmq.v1.Channels", "grpc.health.v1.Health"] {
        assert_contains(&services, service);
        let file = ask(MessageRequest::FileContainingSymbol(service.into())).await;
        assert!(matches!(file, MessageResponse::FileDescriptorResponse(_)), "{file:?}");
    }
}

#[tokio::test]
async fn bad_calls_get_errors_that_name_the_cause() {
    let (fixture, session) = Fixture::started(1).await;
    let mut stub = stub(&fixture, 0).await;
    put(&mut stub, "IN", "kept").await.unwrap();
    let oversized = put(&mut stub, "IN", vec![0; (4 << 20) + 1]).await;
    assert_contains(oversized.as_ref().unwrap_err().message(), "MAXMSGL");
    assert_refused(oversized, Code::InvalidArgument, "2030");
    assert_refused(acknowledge(&mut stub, &"nonsense".into()).await, Code::InvalidArgument, "2046");

    let no_hello = stub.session(tokio_stream::once(ClientFrame::default())).await.unwrap_err();
    assert_contains(no_hello.message(), "must begin with a hello");
    let hello = Hello { protocol_version: 99, ..Hello::default() };
    let frame = ClientFrame { hello: Some(Box::new(hello)), ..ClientFrame::default() };
    let frames = tokio_stream::StreamExt::chain(tokio_stream::once(frame), tokio_stream::pending());
    let answer = stub.session(frames).await.unwrap().into_inner().message().await.unwrap();
    assert_contains(&format!("{answer:?}"), "version 99");

    // A number, where a frame has its hello.
    let mut raw = tonic::client::Grpc::new(channel(&fixture, 0).await);
    raw.ready().await.unwrap();
    let path = "/keelmq.v1.QueueManager/Session".parse().unwrap();
    let malformed = raw.unary(tonic::Request::new(7_u32), path, tonic_prost::ProstCodec::<u32, ()>::default()).await;
    let status = malformed.unwrap_err();
    assert_eq!(status.code(), Code::InvalidArgument);
    assert_contains(status.message(), "the frame is malformed");
    assert_drains(&session, "IN", ["kept"]).await;
}

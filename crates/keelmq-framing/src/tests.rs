use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use http_body::{Body as _, Frame};
use tonic::body::Body;
use tonic::{Code, Status};

use crate::outgoing::Outgoing;
use crate::{Budget, Incoming};

#[derive(Clone, PartialEq, prost::Message)]
struct Sample {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    bodies: Vec<Bytes>,
}

fn sample(sizes: &[usize]) -> Sample {
    let body = |size: &usize| (0..*size).map(|at| (at % 251) as u8).collect::<Vec<_>>().into();
    Sample { name: "x".repeat(sizes.len()), bodies: sizes.iter().map(body).collect() }
}

struct Pieces(BoxStream<'static, Bytes>);

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        self.0.poll_next_unpin(context).map(|piece| piece.map(|piece| Ok(Frame::data(piece))))
    }
}

async fn encoded(samples: Vec<Sample>) -> Vec<Bytes> {
    let (mut body, mut pieces) = (Outgoing::request(stream::iter(samples).map(Ok).boxed()), Vec::new());
    while let Some(frame) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
        pieces.push(frame.unwrap().into_data().unwrap());
    }
    pieces
}

fn incoming(pieces: impl IntoIterator<Item = Bytes>, budget: Option<Budget>) -> Incoming<Sample> {
    Incoming::new(Body::new(Pieces(stream::iter(Vec::from_iter(pieces)).boxed())), 8 << 20, budget)
}

#[tokio::test]
async fn messages_survive_being_cut_anywhere() {
    let samples: Vec<_> = [&[][..], &[1], &[70_000, 0, 200_000, 3], &[], &[2_200_000], &[9]].map(sample).into();
    let wire = encoded(samples.clone()).await.concat();
    for size in [7, 4096, 65_535, 1 << 20, wire.len()] {
        let read = incoming(wire.chunks(size).map(Bytes::copy_from_slice), None).into_stream();
        assert!(read.try_collect::<Vec<_>>().await.unwrap() == samples, "pieces of {size}");
    }
}

#[tokio::test]
async fn a_large_field_is_not_copied_at_either_end() {
    let sent = sample(&[10, 1 << 20, 10]);
    let received = incoming(encoded(vec![sent.clone()]).await, None).message().await.unwrap().unwrap();
    assert_eq!(received.bodies[1].as_ptr(), sent.bodies[1].as_ptr());
}

#[tokio::test]
async fn a_bad_message_ends_the_stream_with_its_cause() {
    for (wire, code) in [
        (&[0, 0, 0x80, 0, 1][..], Code::OutOfRange),
        (&[1, 0, 0, 0, 0], Code::Internal),
        (&[0, 0, 0, 0, 1, 0xff], Code::Internal),
        (&[0, 0, 0, 0, 2, 0x0a], Code::Unavailable),
        (&[0, 0], Code::Unavailable),
    ] {
        let mut incoming = incoming([Bytes::from_static(wire)], None);
        assert_eq!(incoming.message().await.unwrap_err().code(), code, "{wire:?}");
        assert!(incoming.message().await.unwrap().is_none());
    }
}

#[tokio::test]
async fn a_response_ends_with_its_status() {
    let answers = stream::iter([Ok(sample(&[3])), Err(Status::aborted("why")), Ok(sample(&[4]))]);
    let mut incoming = Incoming::<Sample>::new(Body::new(Outgoing::response(answers.boxed())), 100, None);
    assert_eq!(incoming.message().await.unwrap(), Some(sample(&[3])));
    let status = incoming.message().await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::Aborted, "why"));
}

#[tokio::test]
async fn large_messages_take_turns_and_small_ones_pass() {
    let (budget, large) = (Budget::new(4 << 20), encoded(vec![sample(&[3 << 20])]).await);
    let [mut first, mut second] = [(); 2].map(|()| incoming(large.clone(), Some(budget.clone())));
    first.message().await.unwrap().unwrap();
    let share = first.take_share();
    drop(first);
    assert!(second.message().now_or_never().is_none());
    assert!(incoming(encoded(vec![sample(&[100])]).await, Some(budget)).message().now_or_never().is_some());
    drop(share);
    assert!(second.message().await.unwrap() == Some(sample(&[3 << 20])));
}

#[tokio::test]
async fn a_budget_can_refuse_instead() {
    let (budget, large) = (Budget::refusing(4 << 20, || Status::aborted("")), encoded(vec![sample(&[3 << 20])]).await);
    let [mut first, mut second] = [(); 2].map(|()| incoming(large.clone(), Some(budget.clone())));
    first.message().await.unwrap().unwrap();
    assert_eq!(second.message().await.unwrap_err().code(), Code::Aborted);
}

/// A message of 6 MiB, of which so much comes after each pause.
async fn trickling(bytes: usize, pause_seconds: u64, budget: &Budget) -> Incoming<Sample> {
    let wire = encoded(vec![sample(&[6 << 20])]).await.concat();
    let pause = Duration::from_secs(pause_seconds);
    let pieces = stream::iter(Vec::from_iter(wire.chunks(bytes).map(Bytes::copy_from_slice)));
    let pieces = pieces.then(move |piece| tokio::time::sleep(pause).map(|()| piece));
    Incoming::new(Body::new(Pieces(pieces.boxed())), 8 << 20, Some(budget.clone()))
}

#[tokio::test(start_paused = true)]
async fn a_slow_message_keeps_its_share_only_while_nobody_else_wants_it() {
    let large = encoded(vec![sample(&[3 << 20])]).await;
    for budget in [Budget::new(8 << 20), Budget::refusing(8 << 20, || Status::aborted(""))] {
        for (bytes, pause_seconds, has_rival, arrives) in
            [(10_000, 1, false, true), (10_000, 1, true, false), (200_000, 1, true, true), (200_000, 21, false, false)]
        {
            let mut slow = trickling(bytes, pause_seconds, &budget).await;
            let rival = async {
                tokio::time::sleep(Duration::from_secs(2)).await;
                while has_rival && incoming(large.clone(), Some(budget.clone())).message().await.is_err() {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            };
            let (outcome, ()) = tokio::join!(async move { slow.message().await }, rival);
            assert_eq!(outcome.is_ok(), arrives, "{bytes} bytes every {pause_seconds} s, with a rival: {has_rival}");
        }
    }
}

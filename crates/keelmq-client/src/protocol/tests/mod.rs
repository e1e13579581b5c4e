//! Moving and rebalancing. The engine's tests cover the rest of the session's logic, against the real thing.

mod logical_order;
mod moving;
mod rebalance;

use keelmq_model::{Accepted, Delivery, Descriptor, Id, Move, PackedMessage, Response, Welcome};

use super::*;
use crate::{GetOptions, OpenOptions};

fn tell(state: &mut SessionState, event: Event) {
    state.receive(ServerFrame { responses: vec![Response { event: Some(event) }], put_window: 0 });
}

fn accept(state: &mut SessionState, number: u64) {
    tell(state, Event::Accepted(Accepted { first: number, count: 1 }));
}

fn welcome(state: &mut SessionState, queue_manager: &str) {
    tell(state, Event::Welcome(Welcome { queue_manager: queue_manager.into(), identity: 7, ..Welcome::default() }));
}

fn arrive(state: &mut SessionState, id: u128, queue_manager: &str) -> Hello {
    let hello = state.hello_as(Newcomer { id, secret: !id, movable: true, ..Newcomer::default() });
    welcome(state, queue_manager);
    hello
}

/// A movable session at QM1, and a handle on `IN`.
fn session() -> (SessionState, u64) {
    let mut state = SessionState::new(0, 0, Hello::default());
    arrive(&mut state, 1, "QM1");
    let input = state.open("IN", OpenOptions::default());
    accept_all(&mut state);
    (state, input)
}

fn sent(state: &mut SessionState) -> Vec<(u64, Call)> {
    let requests = state.next_frame().unwrap_or_default().requests;
    requests.into_iter().map(|request| (request.number, request.call.unwrap())).collect()
}

fn numbers_sent(state: &mut SessionState) -> Vec<u64> {
    sent(state).into_iter().map(|(number, _)| number).collect()
}

fn accept_all(state: &mut SessionState) {
    numbers_sent(state).into_iter().for_each(|number| accept(state, number));
}

fn deliver(state: &mut SessionState, handle: u64, correlation_id: Id) {
    let message = PackedMessage::pack([Id([1; 24]), correlation_id], 0, &Descriptor::default(), &[], b"").into_bytes();
    tell(state, Event::Delivery(Delivery { handle, message, ..Delivery::default() }));
}

fn get(state: &mut SessionState, handle: u64, correlation_id: Id) {
    deliver(state, handle, correlation_id);
    state.take(handle).unwrap();
}

fn put(state: &mut SessionState, syncpoint: bool) -> u64 {
    state.put("OUT", Message::new(""), syncpoint, None).0
}

#[track_caller]
fn outcome(state: &mut SessionState, number: u64) -> Result<(), Reason> {
    let Poll::Ready(outcome) = state.poll_outcome(number) else { panic!("request {number} is unsettled") };
    outcome.map(drop).map_err(|failure| failure.refusal.reason())
}

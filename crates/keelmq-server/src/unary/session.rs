//! A session that lives inside the member, on behalf of a caller that has none.

use std::collections::VecDeque;
use std::future::poll_fn;

use bytes::Bytes;
use keelmq_model::request::Call;
use keelmq_model::response::Event;
use keelmq_model::{ClientFrame, Disconnect, Hello, PROTOCOL_VERSION, Reason, Request, Response, Welcome};

use super::Failure;
use crate::connection::{Requests, Responses};
use crate::routing::Router;

/// How long an acknowledgement can be repeated.
const RETENTION_SECONDS: u32 = 30;

pub(super) struct LocalSession {
    pub(super) id: u128,
    pub(super) secret: u128,
    pub(super) last_number: u64,
    /// Leave its outcomes behind when it is dropped, for a caller that may ask again.
    pub(super) remembered: bool,
    requests: Requests,
    responses: Responses,
    unread: VecDeque<Response>,
}

impl LocalSession {
    pub(super) async fn open(router: &Router, caller: Hello) -> Result<Self, Failure> {
        let mut random = [[0; 16]; 2];
        getrandom::fill(random.as_flattened_mut())
            .map_err(|error| Reason::RESOURCE_PROBLEM.because(format!("no random numbers: {error}")))?;
        let [id, secret] = random.map(u128::from_be_bytes);
        let (mut session, _) = Self::resume(router, id, secret, Hello { epoch: 1, ..caller }).await?;
        session.remembered = false;
        Ok(session)
    }

    /// `hello` has the caller, the epochs and the holds.
    pub(super) async fn resume(
        router: &Router,
        id: u128,
        secret: u128,
        hello: Hello,
    ) -> Result<(Self, Welcome), Failure> {
        let bytes = |value: u128| Bytes::copy_from_slice(&value.to_be_bytes());
        let hello = Hello {
            protocol_version: PROTOCOL_VERSION,
            session: bytes(id),
            secret: bytes(secret),
            application: "gRPC".into(),
            retention_seconds: RETENTION_SECONDS,
            ..hello
        };
        let (requests, responses) = router.connect();
        requests.send(ClientFrame { hello: Some(Box::new(hello)), ..ClientFrame::default() }).await;
        let unread = VecDeque::new();
        let mut session = Self { id, secret, last_number: 0, remembered: true, requests, responses, unread };
        match session.next().await {
            Ok(Event::Welcome(welcome)) => Ok((session, welcome)),
            Ok(_) | Err(Failure::Interrupted) => Err(Failure::NotStarted),
            Err(failure) => Err(failure),
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        !self.responses.is_closed()
    }

    /// Sends one request, and returns the next event: for most requests, their answer.
    pub(super) async fn call(&mut self, call: Call) -> Result<Event, Failure> {
        let frame = self.frame(call);
        self.requests.send(frame).await;
        self.next().await
    }

    fn frame(&mut self, call: Call) -> ClientFrame {
        let settled = self.last_number;
        self.last_number += 1;
        ClientFrame { hello: None, requests: vec![Request { number: self.last_number, call: Some(call) }], settled }
    }

    pub(super) async fn next(&mut self) -> Result<Event, Failure> {
        while self.unread.is_empty() {
            self.unread = poll_fn(|context| self.responses.poll_next(context))
                .await
                .ok_or(Failure::Interrupted)?
                .responses
                .into();
        }
        match self.unread.pop_front().and_then(|response| response.event) {
            Some(Event::Rejected(refusal)) => Err(refusal.into()),
            Some(Event::Redirect(_)) | None => Err(Failure::Interrupted),
            Some(event) => Ok(event),
        }
    }
}

pub(super) fn unless_refused(event: Event) -> Result<Event, Failure> {
    match event {
        Event::Refused(refused) => Err(refused.refusal.unwrap_or_default().into()),
        event => Ok(event),
    }
}

impl Drop for LocalSession {
    fn drop(&mut self) {
        if !self.remembered {
            let frame = self.frame(Call::Disconnect(Disconnect {}));
            self.requests.send_last(frame);
        }
    }
}

//! The unary calls, as session requests.

use std::time::{Duration, SystemTime};

use bytes::{Buf, BufMut, Bytes};
use keelmq_model::intent::Deed;
use keelmq_model::request::Call as SessionCall;
use keelmq_model::response::Event;
use keelmq_model::{
    Access, AcknowledgeRequest, AcknowledgeResponse, Backout, Close, Commit, Get, GetRequest, GetResponse, Hello, Hold,
    Message, Open, PresentedHold, Put, PutRequest, PutResponse, Reason, Refused, SwitchoverRequest, SwitchoverResponse,
    Target,
};
use keelmq_proto::QueueManagerClient;
use prost::Message as _;
use tonic::{Request, Response, Status};

use super::session::{LocalSession, unless_refused};
use super::sign_in::intend;
use super::{Call, Failure, Unary};

const DEFAULT_HOLD: Duration = Duration::from_secs(30);
const HANDLE: u64 = 1;
/// The request number of the commit that an acknowledgement makes, above all that the get used.
const ACKNOWLEDGEMENT: u64 = 1 << 32;

impl Call for PutRequest {
    type Answer = PutResponse;

    fn is_repeatable(&self) -> bool {
        self.idempotency_key.is_some()
    }

    async fn serve(self, unary: &Unary, caller: Hello) -> Result<PutResponse, Failure> {
        let message = self.message.ok_or_else(|| Reason::MD_ERROR.because("the request has no message"))?;
        let mut session = match unary.idle.take(&caller) {
            Some(session) => session,
            None => LocalSession::open(&unary.member.router, caller.clone()).await?,
        };
        let (given_id, descriptor) = (message.id(), message.descriptor().encode_to_vec().into());
        let (key, queue_manager) = (self.idempotency_key.map(Box::new), self.queue_manager);
        // Each call is like a new connection.
        let put = Put {
            target: (!queue_manager.is_empty()).then(|| Box::new(Target { queue_manager, ..Target::default() })),
            queue: self.queue.into(),
            descriptor,
            body: message.body,
            key,
            fail_if_quiescing: true,
            ..Put::default()
        };
        let id = given_id.or(put.default_id(session.id, session.last_number + 1));
        let answer = session.call(SessionCall::Put(put)).await?;
        unary.idle.keep(caller, session);
        unless_refused(answer).map(|_| PutResponse { message_id: id.into() })
    }

    async fn forward(mut client: QueueManagerClient, request: Request<Self>) -> Result<Response<PutResponse>, Status> {
        client.put(request).await
    }
}

impl Call for GetRequest {
    type Answer = GetResponse;

    fn may_wait(&self) -> bool {
        self.wait_ms > 0
    }

    async fn serve(self, unary: &Unary, caller: Hello) -> Result<GetResponse, Failure> {
        let mut session = LocalSession::open(&unary.member.router, caller).await?;
        let open = Open {
            handle: HANDLE,
            queue: self.queue,
            access: Access::InputShared.into(),
            fail_if_quiescing: true,
            ..Open::default()
        };
        unless_refused(session.call(SessionCall::Open(Box::new(open))).await?)?;
        let Self { message_id, correlation_id, .. } = self;
        let get = Get {
            handle: HANDLE,
            received: 0,
            wait_ms: Some(self.wait_ms.into()),
            message_id,
            correlation_id,
            fail_if_quiescing: true,
            ..Get::default()
        };
        let delivery = match unless_refused(session.call(SessionCall::Get(get)).await?) {
            Ok(Event::Delivery(delivery)) => delivery,
            Err(Failure::Refused(refusal)) if refusal.reason() == Reason::NO_MSG_AVAILABLE => {
                return Ok(GetResponse::default());
            }
            other => return Err(other.err().unwrap_or(Failure::Interrupted)),
        };
        let hold = Hold { queue: delivery.queue, position: delivery.position, epoch: 1 };
        let message =
            Message::try_from(delivery).map_err(|error| Reason::UNEXPECTED_ERROR.because(error.to_string()))?;
        let receipt = Receipt { session: session.id, secret: session.secret, hold }.encode();
        session.remembered = true;
        let time = if self.hold_ms == 0 { DEFAULT_HOLD } else { Duration::from_millis(self.hold_ms.into()) };
        tokio::spawn(keep_hold(session, hold, time));
        Ok(GetResponse { message: Some(message), receipt })
    }

    async fn forward(mut client: QueueManagerClient, request: Request<Self>) -> Result<Response<GetResponse>, Status> {
        client.get(request).await
    }
}

/// Keeps the session connected until an acknowledgement takes it over, or the time is up.
async fn keep_hold(mut session: LocalSession, hold: Hold, time: Duration) -> Result<(), Failure> {
    if tokio::time::timeout(time, session.next()).await.is_err() {
        session.call(SessionCall::Backout(Backout { holds: vec![hold] })).await?;
        session.call(SessionCall::Close(Close { handle: HANDLE, taken: 1, ..Close::default() })).await?;
    }
    Ok(())
}

impl Call for AcknowledgeRequest {
    type Answer = AcknowledgeResponse;

    async fn serve(self, unary: &Unary, caller: Hello) -> Result<AcknowledgeResponse, Failure> {
        let Receipt { session, secret, hold } = Receipt::decode(self.receipt)
            .ok_or_else(|| Reason::OPTIONS_ERROR.because("the receipt is not one that Get returned"))?;
        let hello = Hello {
            // The caller keeps no count of its attempts, so the clock stands in for one.
            epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
            welcomed_epoch: hold.epoch,
            holds: vec![PresentedHold { hold: Some(hold), ended_by: ACKNOWLEDGEMENT }],
            ..caller
        };
        let (mut session, welcome) = match LocalSession::resume(&unary.member.router, session, secret, hello).await {
            Err(Failure::Refused(refusal)) if refusal.reason() == Reason::CONNECTION_BROKEN => {
                return Err(Reason::HCONN_ERROR
                    .because("the receipt is too old to say what became of its message")
                    .into());
            }
            resumed => resumed?,
        };
        let refused = if welcome.last_logged == ACKNOWLEDGEMENT {
            welcome.refusals.iter().any(|Refused { number, .. }| *number == ACKNOWLEDGEMENT)
        } else {
            session.last_number = ACKNOWLEDGEMENT - 1;
            let commit = Commit { holds: vec![hold], ..Commit::default() };
            matches!(session.call(SessionCall::Commit(commit)).await?, Event::Refused(_))
        };
        if refused {
            return Err(Reason::BACKED_OUT
                .because("the hold had lapsed, and the message went back to its queue")
                .into());
        }
        Ok(AcknowledgeResponse {})
    }

    async fn forward(
        mut client: QueueManagerClient,
        request: Request<Self>,
    ) -> Result<Response<AcknowledgeResponse>, Status> {
        client.acknowledge(request).await
    }
}

impl Call for SwitchoverRequest {
    type Answer = SwitchoverResponse;

    fn is_repeatable(&self) -> bool {
        false
    }

    async fn serve(self, unary: &Unary, caller: Hello) -> Result<SwitchoverResponse, Failure> {
        let detail = if self.to.is_empty() { "to any standby".into() } else { format!("to {}", self.to) };
        intend(unary, caller, Deed::Switchover, detail).await?;
        match unary.member.replica.hand_over(Some(self.to.as_str()).filter(|to| !to.is_empty())).await {
            Ok(active) => Ok(SwitchoverResponse { active }),
            Err(error) => Err(Reason::COMMAND_FAILED.because(error.to_string()).into()),
        }
    }

    async fn forward(
        mut client: QueueManagerClient,
        request: Request<Self>,
    ) -> Result<Response<SwitchoverResponse>, Status> {
        client.switchover(request).await
    }
}

/// What the caller of a get needs to resume its session, at any member.
struct Receipt {
    session: u128,
    secret: u128,
    hold: Hold,
}

impl Receipt {
    fn encode(&self) -> Bytes {
        let mut bytes = Vec::new();
        bytes.put_u128(self.session);
        bytes.put_u128(self.secret);
        bytes.extend(self.hold.encode_to_vec());
        bytes.into()
    }

    fn decode(mut bytes: Bytes) -> Option<Self> {
        let (session, secret) = (bytes.try_get_u128().ok()?, bytes.try_get_u128().ok()?);
        Some(Self { session, secret, hold: Hold::decode(bytes).ok().filter(|hold| hold.epoch > 0)? })
    }
}

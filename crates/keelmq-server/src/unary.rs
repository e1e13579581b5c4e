//! The door of the unary calls. Each is a short session at the active member.

mod calls;
mod idle;
mod members;
mod session;
mod sign_in;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use keelmq_model::{Hello, Reason, Refusal};
use keelmq_proto::{QueueManagerClient, REASON_KEY};
use parking_lot::Mutex;
use tokio::time::timeout;
use tonic::{Code, Request, Response, Status};

use crate::caller::Caller;
use crate::gate;
use crate::member::Member;
use crate::routing::Active;
use idle::Idle;
use members::Changing;

/// How long a call waits for there to be an active member.
const ELECTION_WAIT: Duration = Duration::from_secs(5);
const ATTEMPTS: usize = 50;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Unary {
    member: Arc<Member>,
    idle: Idle,
    changing: Changing,
    /// Calls that wait have a connection of their own, or they could take all its streams from those that they wait for.
    upstream: [Mutex<Option<(Active, QueueManagerClient)>>; 2],
}

impl Unary {
    pub(crate) fn new(member: Arc<Member>) -> Self {
        Self { member, idle: Idle::default(), changing: Changing::default(), upstream: Default::default() }
    }

    pub(crate) async fn tend(&self) -> std::convert::Infallible {
        self.idle.tend().await
    }

    async fn upstream(&self, active: &Active, address: &str, waits: bool) -> Option<QueueManagerClient> {
        let upstream = &self.upstream[usize::from(waits)];
        let cached = upstream.lock().clone().filter(|(known, _)| known == active);
        if let Some((_, client)) = cached {
            return Some(client);
        }
        let client = self.member.dialer.connect(address).await.ok()?;
        *upstream.lock() = Some((active.clone(), client.clone()));
        Some(client)
    }
}

/// Why a call has no answer.
pub(crate) enum Failure {
    Refused(Refusal),
    /// Nothing was done, so it can be tried at the next active member.
    NotStarted,
    /// The active member was lost in the middle of it.
    Interrupted,
}

pub(crate) trait Call: Clone + Send + Sync {
    type Answer: Send;

    /// Whether doing it twice does no harm.
    fn is_repeatable(&self) -> bool {
        true
    }

    fn may_wait(&self) -> bool {
        false
    }

    /// The caller's password has been checked, but nothing else about it.
    fn serve(self, unary: &Unary, caller: Hello) -> impl Future<Output = Result<Self::Answer, Failure>> + Send;

    fn forward(
        client: QueueManagerClient,
        request: Request<Self>,
    ) -> impl Future<Output = Result<Response<Self::Answer>, Status>> + Send;

    /// Does the call wherever the active member is, and follows a failover where that is safe.
    fn route(self, unary: &Unary, caller: &Caller) -> impl Future<Output = Result<Self::Answer, Failure>> + Send {
        async move {
            let (router, mut last) = (&unary.member.router, Failure::NotStarted);
            for _ in 0..ATTEMPTS {
                let Ok(active) = timeout(ELECTION_WAIT, router.await_active(&Active::Unknown)).await else { break };
                let result = match &active {
                    Active::At { .. } if caller.is_forwarded => break,
                    Active::At { address, .. } => tokio::select! {
                        result = forward(unary, &active, address, caller, self.clone()) => result,
                        // Its answer may still come, but not from a member that is frozen.
                        () = async {
                            unary.member.router.await_active(&active).await;
                            tokio::time::sleep(Duration::from_millis(100)).await;
                        } => Err(Failure::Interrupted),
                    },
                    Active::Here { .. } | Active::Unknown => serve(unary, caller, self.clone()).await,
                };
                match result {
                    Ok(answer) => return Ok(answer),
                    Err(Failure::NotStarted) => {}
                    Err(Failure::Interrupted) if self.is_repeatable() => last = Failure::Interrupted,
                    Err(failure) => return Err(failure),
                }
                // The same member may well serve again.
                let _ = timeout(RETRY_PAUSE, router.await_active(&active)).await;
            }
            Err(last)
        }
    }
}

async fn serve<C: Call>(unary: &Unary, caller: &Caller, call: C) -> Result<C::Answer, Failure> {
    let mut hello = caller.hello.clone();
    gate::check_password(&unary.member, &mut hello).await?;
    call.serve(unary, hello).await
}

async fn forward<C: Call>(
    unary: &Unary,
    active: &Active,
    address: &str,
    caller: &Caller,
    call: C,
) -> Result<C::Answer, Failure> {
    let client = unary.upstream(active, address, call.may_wait()).await.ok_or(Failure::NotStarted)?;
    let mut request = Request::new(call);
    caller.forward(request.metadata_mut());
    C::forward(client, request).await.map(Response::into_inner).map_err(|status| {
        let mut causes = std::iter::successors(status.source(), |&cause| cause.source());
        match refusal_of(&status) {
            Some(refusal) if refusal.reason() == Reason::Q_MGR_NOT_AVAILABLE => Failure::NotStarted,
            Some(refusal) if refusal.reason() == Reason::CALL_INTERRUPTED => Failure::Interrupted,
            Some(refusal) => Failure::Refused(refusal),
            None if causes.any(<dyn Error>::is::<tonic::ConnectError>) => Failure::NotStarted,
            None => Failure::Interrupted,
        }
    })
}

/// What a member has made into this status, if it is one of ours.
pub(crate) fn refusal_of(status: &Status) -> Option<Refusal> {
    let reason = Reason(status.metadata().get(REASON_KEY)?.to_str().ok()?.parse().ok()?);
    Some(reason.because(status.message().trim_end_matches(&format!(" ({reason})"))))
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        let refusal = match failure {
            Failure::Refused(refusal) => refusal,
            Failure::NotStarted => Reason::Q_MGR_NOT_AVAILABLE.because("no member is active, and nothing was done"),
            Failure::Interrupted => Reason::CALL_INTERRUPTED
                .because("the active member was lost during the call, which may or may not have taken effect"),
        };
        let code = match refusal.reason() {
            Reason::UNKNOWN_OBJECT_NAME => Code::NotFound,
            Reason::Q_FULL | Reason::Q_SPACE_NOT_AVAILABLE | Reason::RESOURCE_PROBLEM => Code::ResourceExhausted,
            Reason::MAX_CONNS_LIMIT_REACHED => Code::ResourceExhausted,
            Reason::PUT_INHIBITED | Reason::GET_INHIBITED | Reason::OBJECT_IN_USE => Code::FailedPrecondition,
            Reason::COMMAND_FAILED => Code::FailedPrecondition,
            Reason::BACKED_OUT => Code::Aborted,
            Reason::NOT_AUTHORIZED => Code::PermissionDenied,
            Reason::Q_MGR_NOT_AVAILABLE | Reason::Q_MGR_QUIESCING | Reason::CHANNEL_NOT_AVAILABLE => Code::Unavailable,
            // Not `Unavailable`, which clients retry without asking.
            Reason::CALL_INTERRUPTED => Code::Unknown,
            _ => Code::InvalidArgument,
        };
        let mut status = Self::new(code, refusal.to_string());
        status.metadata_mut().insert(REASON_KEY, refusal.reason.into());
        status
    }
}

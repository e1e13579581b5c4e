//! Asking the active member whether a caller may come in, or do a deed that the engine has no part in.

use keelmq_model::intent::Deed;
use keelmq_model::operation::Action;
use keelmq_model::request::Call as SessionCall;
use keelmq_model::{Hello, Intent, Operation, SignInRequest, SignInResponse};
use keelmq_proto::QueueManagerClient;
use tonic::{Request, Response, Status};

use super::session::{LocalSession, unless_refused};
use super::{Call, Failure, Unary};
use crate::gate;

impl Call for SignInRequest {
    type Answer = SignInResponse;

    async fn serve(self, unary: &Unary, caller: Hello) -> Result<SignInResponse, Failure> {
        match self.intent {
            Some(intent) => intend(unary, caller, intent.deed(), intent.detail).await?,
            None => gate::admit(&unary.member, &caller, "a sign-in").await?,
        }
        Ok(SignInResponse {})
    }

    async fn forward(
        mut client: QueueManagerClient,
        request: Request<Self>,
    ) -> Result<Response<SignInResponse>, Status> {
        client.sign_in(request).await
    }
}

/// Returns once the caller is known to be an administrator, and the deed is in the audit trail.
pub(super) async fn intend(unary: &Unary, caller: Hello, deed: Deed, detail: String) -> Result<(), Failure> {
    let mut session = LocalSession::open(&unary.member.router, Hello { administrative: true, ..caller }).await?;
    let operation = Operation { action: Some(Action::Intend(Intent { deed: deed.into(), detail })) };
    let answer = session.call(SessionCall::Operation(operation)).await.map_err(|failure| match failure {
        // The deed itself has not begun.
        Failure::Interrupted => Failure::NotStarted,
        failure => failure,
    });
    unless_refused(answer?).map(drop)
}

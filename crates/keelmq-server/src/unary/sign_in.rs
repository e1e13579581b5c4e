//! Asking the active member whether a caller may come in, or do a deed that the engine has no part in.

use keelmq_model::{Hello, SignInRequest, SignInResponse};
use keelmq_proto::QueueManagerClient;
use tonic::{Request, Response, Status};

use super::{Call, Failure, Unary};
use crate::gate;

impl Call for SignInRequest {
    type Answer = SignInResponse;

    async fn serve(self, unary: &Unary, caller: Hello) -> Result<SignInResponse, Failure> {
        gate::admit(&unary.member, &caller, "a sign-in").await?;
        Ok(SignInResponse {})
    }

    async fn forward(
        mut client: QueueManagerClient,
        request: Request<Self>,
    ) -> Result<Response<SignInResponse>, Status> {
        client.sign_in(request).await
    }
}

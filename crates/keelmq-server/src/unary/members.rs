//! Changes to the membership, made at the active member.

use keelmq_model::change_members_request::Action;
use keelmq_model::{ChangeMembersRequest, ChangeMembersResponse, Reason};
use keelmq_proto::QueueManagerClient;
use keelmq_raft::{Change, ChangeError};
use tonic::{Request, Response, Status};

use super::{Call, Failure, Unary};

impl Call for ChangeMembersRequest {
    type Answer = ChangeMembersResponse;

    async fn serve(self, unary: &Unary) -> Result<ChangeMembersResponse, Failure> {
        let (action, name, address) = (self.action(), self.name, self.address);
        let change = match action {
            Action::Add => Change::Add { name, address },
            Action::Remove => Change::Remove { name },
            Action::Replace => {
                Change::Replace { name, address: Some(address).filter(|it| !it.is_empty()), old: self.old_id }
            }
            Action::Unspecified => return Err(Reason::COMMAND_FAILED.because("the request names no action").into()),
        };
        match unary.member.replica.change_members(&change).await {
            Ok(()) => Ok(ChangeMembersResponse::default()),
            Err(ChangeError::Waiting(awaiting)) => Ok(ChangeMembersResponse { awaiting }),
            Err(ChangeError::NotLeading) => Ok(ChangeMembersResponse { awaiting: "an active member".into() }),
            Err(ChangeError::Refused(reason)) => Err(Reason::COMMAND_FAILED.because(reason).into()),
        }
    }

    async fn forward(
        mut client: QueueManagerClient,
        request: Request<Self>,
    ) -> Result<Response<ChangeMembersResponse>, Status> {
        client.change_members(request).await
    }
}

//! Changes to the membership, made at the active member.

use std::time::{Duration, Instant};

use keelmq_model::change_members_request::Action;
use keelmq_model::intent::Deed;
use keelmq_model::{ChangeMembersRequest, ChangeMembersResponse, Hello, Reason};
use keelmq_proto::QueueManagerClient;
use keelmq_raft::{Change, ChangeError};
use parking_lot::Mutex;
use tonic::{Request, Response, Status};

use super::sign_in::intend;
use super::{Call, Failure, Unary};
use crate::gate;

/// A change is repeated until it is done. A repeat within this time is not audited again.
const REPEATED_WITHIN: Duration = Duration::from_secs(10);

/// The change that was last left waiting: whose it is, what it is, and when.
#[derive(Default)]
pub(super) struct Changing(Mutex<Option<(Hello, String, Instant)>>);

impl Call for ChangeMembersRequest {
    type Answer = ChangeMembersResponse;

    async fn serve(self, unary: &Unary, caller: Hello) -> Result<ChangeMembersResponse, Failure> {
        let (action, name, address) = (self.action(), self.name, self.address);
        let detail = format!("{action:?} {name} {address}").trim_end().to_owned();
        let change = match action {
            Action::Add => Change::Add { name, address },
            Action::Remove => Change::Remove { name },
            Action::Replace => {
                Change::Replace { name, address: Some(address).filter(|it| !it.is_empty()), old: self.old_id }
            }
            Action::Unspecified => return Err(Reason::COMMAND_FAILED.because("the request names no action").into()),
        };
        let last = unary.changing.0.lock().clone();
        let is_repeat =
            last.is_some_and(|(who, what, time)| who == caller && what == detail && time.elapsed() < REPEATED_WITHIN);
        if !is_repeat || !gate::is_administrator(&unary.member, &caller).await {
            intend(unary, caller.clone(), Deed::ChangeMembers, detail.clone()).await?;
        }
        unary.changing.0.lock().take();
        match unary.member.replica.change_members(&change).await {
            Ok(()) => Ok(ChangeMembersResponse::default()),
            Err(ChangeError::Waiting(awaiting)) => {
                *unary.changing.0.lock() = Some((caller, detail, Instant::now()));
                Ok(ChangeMembersResponse { awaiting })
            }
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

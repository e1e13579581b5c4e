use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use keelmq_model::{StatusRequest, StatusResponse};
use tonic::{Code, Status};

use crate::{Dialer, root_cause};

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    #[error("no member answers ({0})")]
    Silent(String),
    #[error("this caller may not see the status ({0})")]
    Refused(String),
}

impl Dialer {
    /// Asks all the members at once, and prefers the answer of one that can serve. Returns who gave it too.
    pub async fn ask_status(&self, addresses: &[String]) -> Result<(String, StatusResponse), NoAnswer> {
        let ask_one = |address: String| async move {
            let answer = tokio::time::timeout(PATIENCE, async {
                let mut client = self.connect(&address).await.map_err(|it| Status::unavailable(it.to_string()))?;
                client.status(StatusRequest {}).await
            });
            match answer.await.unwrap_or_else(|_| Err(Status::unavailable("no answer in time"))) {
                Ok(status) => Ok((address, status.into_inner())),
                Err(status) => Err((format!("{address}: {}", root_cause(&status)), status.code())),
            }
        };
        let mut answers: FuturesUnordered<_> = addresses.iter().cloned().map(ask_one).collect();
        let (mut waiting, mut failures, mut is_refused) = (None, Vec::new(), false);
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(answer) if answer.1.awaiting.is_empty() => return Ok(answer),
                Ok(answer) => waiting = waiting.or(Some(answer)),
                Err((failure, code)) => {
                    is_refused |= code == Code::PermissionDenied;
                    failures.push(failure);
                }
            }
        }
        let failure = if is_refused { NoAnswer::Refused } else { NoAnswer::Silent };
        waiting.ok_or_else(|| failure(failures.join("; ")))
    }
}

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use keelmq_model::{StatusRequest, StatusResponse};

use crate::{Dialer, root_cause};

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
#[error("no member answers ({0})")]
pub struct NoAnswer(String);

impl Dialer {
    /// Asks all the members at once, and prefers the answer of one that can serve. Returns who gave it too.
    pub async fn ask_status(&self, addresses: &[String]) -> Result<(String, StatusResponse), NoAnswer> {
        let ask_one = |address: String| async move {
            let answer = tokio::time::timeout(PATIENCE, async {
                let mut client = self.connect(&address).await.map_err(|error| error.to_string())?;
                client.status(StatusRequest {}).await.map_err(|status| root_cause(&status))
            });
            match answer.await.unwrap_or_else(|_| Err("no answer in time".into())) {
                Ok(status) => Ok((address, status.into_inner())),
                Err(cause) => Err(format!("{address}: {cause}")),
            }
        };
        let mut answers: FuturesUnordered<_> = addresses.iter().cloned().map(ask_one).collect();
        let (mut waiting, mut failures) = (None, Vec::new());
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(answer) if answer.1.awaiting.is_empty() => return Ok(answer),
                Ok(answer) => waiting = waiting.or(Some(answer)),
                Err(failure) => failures.push(failure),
            }
        }
        waiting.ok_or_else(|| NoAnswer(failures.join("; ")))
    }
}

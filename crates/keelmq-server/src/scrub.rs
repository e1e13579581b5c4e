//! Looks for damage in what nobody reads, so that it is repaired before another member is damaged too.

use std::sync::Arc;
use std::time::Duration;

use keelmq_store::{RocksStore, Scrub};
use tokio::time::sleep;

use crate::Error;
use crate::member::Member;

/// About 14 GiB an hour.
const STEP_BYTES: usize = 4 << 20;
const STEP_PAUSE: Duration = Duration::from_secs(1);
const PASS_PAUSE: Duration = Duration::from_secs(600);

pub(crate) async fn run(member: Arc<Member>, store: Arc<RocksStore>) -> Error {
    loop {
        let mut next = Some(Scrub::default());
        while let Some(from) = next.take() {
            sleep(STEP_PAUSE).await;
            let store = store.clone();
            match tokio::task::spawn_blocking(move || store.scrub(from, STEP_BYTES)).await {
                Ok(Ok(further)) => next = further,
                Ok(Err(error)) if error.is_damage() => member.found_damage(&error.to_string()),
                Ok(Err(error)) => tracing::warn!("cannot check the store: {error}"),
                Err(_) => return Error::Stopped("the check of the store"),
            }
        }
        sleep(PASS_PAUSE).await;
    }
}

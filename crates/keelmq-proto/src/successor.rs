//! A member that is frozen or cut off cannot say that it was replaced, but the others can.

use std::time::Duration;

use keelmq_model::{WatchRequest, WatchResponse};
use tokio::time::{sleep, timeout};

use crate::Dialer;

/// A stream that ends sooner than this opens no second connection.
const WATCH_AFTER: Duration = Duration::from_millis(100);
const UNREACHABLE_AFTER: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(500);

impl Dialer {
    /// Listens to a standby until it tells of an active member in a later term, and returns that member's address.
    /// Members of other queue managers are passed over.
    pub async fn await_successor(self, addresses: Vec<String>, queue_manager: String, term: u64) -> String {
        let is_ours = |active: &WatchResponse| active.queue_manager == queue_manager;
        sleep(WATCH_AFTER).await;
        loop {
            for address in &addresses {
                let Ok(Ok(mut client)) = timeout(UNREACHABLE_AFTER, self.connect(address)).await else { continue };
                let Ok(mut news) = client.watch(WatchRequest {}).await.map(tonic::Response::into_inner) else {
                    continue;
                };
                while let Some(active) = news.message().await.ok().flatten().filter(is_ours) {
                    match (active.term > term, active.address.is_empty()) {
                        (true, true) => return address.clone(),
                        (true, false) => return active.address,
                        // A load balancer led us to the member that we want to hear about.
                        (false, true) => break,
                        (false, false) => {}
                    }
                }
            }
            sleep(PAUSE).await;
        }
    }
}

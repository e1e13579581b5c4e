//! Clients run on one tokio runtime. Each run directs its faults from a plain thread.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::runtime::Runtime;

pub(crate) const POLL: Duration = Duration::from_millis(10);

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("cannot start a runtime"));

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

pub(crate) fn within<T, E>(limit: Duration, what: &str, future: impl Future<Output = Result<T, E>>) -> Result<T>
where
    anyhow::Error: From<E>,
{
    match block_on(async { tokio::time::timeout(limit, future).await }) {
        Ok(result) => result.map_err(|error| anyhow::Error::from(error).context(format!("{what} failed"))),
        Err(_) => Err(anyhow!("{what} took more than {limit:?}")),
    }
}

/// For how long a fault lasts. Nothing waits for a condition this way.
pub(crate) fn pause(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

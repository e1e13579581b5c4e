//! The library's own thread. It answers the member's pings however long the application is busy.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Reason, Result};

static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("keelmq-client").enable_all().build());

pub(crate) fn runtime() -> Result<&'static Handle> {
    let runtime = RUNTIME.as_ref().map(Runtime::handle);
    runtime.map_err(|error| Reason::RESOURCE_PROBLEM.because(format!("cannot start the client's thread: {error}")))
}

//! One CA for the whole suite, and the administrator that every client is. Members are not all on loopback.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Error, Result, anyhow};
use keelmq_client::{ClientConfig, Dialer, TlsFiles};
use keelmq_local::ADMINISTRATOR;
use keelmq_tls::{Authority, Holder, USUAL_LIFE};
use tempfile::TempDir;

static SUITE: OnceLock<(PathBuf, Dialer)> = OnceLock::new();

/// The keys are deleted with the result.
pub(crate) fn create() -> Result<TempDir> {
    let directory = tempfile::tempdir()?;
    let holder = Holder::user(ADMINISTRATOR).map_err(Error::msg)?;
    Authority::create(directory.path())?.issue(&holder, USUAL_LIFE, &directory.path().join(ADMINISTRATOR))?;
    adopt(directory.path()).map(|()| directory)
}

/// For a child process of the suite.
pub(crate) fn adopt(directory: &Path) -> Result<()> {
    let dialer = ClientConfig::default().with_files(TlsFiles::in_directory(&directory.join(ADMINISTRATOR))).dialer()?;
    SUITE.set((directory.into(), dialer)).map_err(|_| anyhow!("the suite has a CA already"))
}

pub(crate) fn directory() -> Result<&'static Path> {
    Ok(&SUITE.get().context("the suite has no CA")?.0)
}

pub(crate) fn dialer() -> Dialer {
    SUITE.get().map(|(_, dialer)| dialer.clone()).unwrap_or_default()
}

//! Certificates on real members: making them, trusting them, and changing them under load.

mod commands;
mod foreign;
mod rotation;
mod trust;

use std::fs;
use std::path::{Path, PathBuf};

use keelmq_client::{ClientConfig, Dialer, Options, Reason, Session};
use keelmq_tls::{Authority, Files, Holder, USUAL_LIFE};

use crate::support::*;

/// Running members that take only TLS, with the queues `IN` and `OUT`, and the administrator's session.
async fn secured(members: usize) -> (Fixture, Authority, Session) {
    let mut fixture = Fixture::new(members);
    let authority = fixture.secure().unwrap();
    fixture.start_all().await.unwrap();
    let session = through(&fixture, fixture.dialer().clone()).connect().await.unwrap();
    define_queues(&session).await;
    (fixture, authority, session)
}

fn through(fixture: &Fixture, dialer: Dialer) -> Options {
    options(&fixture.connection_list()).with_dialer(dialer)
}

fn dialer(files: Files) -> Dialer {
    ClientConfig::default().with_files(files).dialer().unwrap()
}

/// A path in the directory that has each member's certificates, `admin` and `ca`.
fn tls_path(fixture: &Fixture, name: &str) -> PathBuf {
    fixture.directory.path().join("tls").join(name)
}

/// Defines an administrator with a certificate of their own.
async fn add_user(fixture: &Fixture, authority: &Authority, session: &Session, name: &str) -> Dialer {
    mqsc(session, &format!("DEFINE USER({name}) GROUPS(mqm)")).await;
    authority.issue(&Holder::user(name).unwrap(), USUAL_LIFE, &tls_path(fixture, name)).unwrap();
    dialer(Files::in_directory(&tls_path(fixture, name)))
}

/// The command, in this directory, with its arguments between spaces.
async fn keelmq_in(directory: &Path, arguments: &str, input: &str) -> Finished {
    let mut command = keelmq(arguments.split(' '));
    command.current_dir(directory);
    run(command, input).await
}

async fn assert_distrust(options: Options, cause: &str) {
    let refusal = options.connect().await.map(drop).unwrap_err();
    assert_eq!(refusal.reason(), Reason::SSL_INITIALIZATION_ERROR, "{refusal}");
    assert_contains(&refusal.detail, cause);
}

fn copy(from: &Path, to: &Path) {
    fs::write(to, fs::read(from).unwrap()).unwrap();
}

//! A queue manager with TLS and sign-in, and the ways to call it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use keelmq_client::{Options, Session};
use keelmq_local::free_addresses;
use keelmq_proto::Dialer;
use keelmq_tls::{Authority, Files, Holder, Tls, USUAL_LIFE};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::{Fixture, define_queues, mqsc};

pub(crate) struct Secured {
    fixture: Fixture,
    pub(crate) authority: Authority,
    /// Each member's HTTP address.
    pub(crate) http: Vec<String>,
}

impl Secured {
    /// Members that do not run yet, and will log all that they can.
    pub(crate) fn new(members: usize) -> Self {
        let mut addresses = free_addresses(members * 2).unwrap();
        let http = addresses.split_off(members);
        let mut fixture = Fixture::at("QM1", addresses);
        fixture.flags.push("--log-level=trace".into());
        for (member, address) in fixture.members.iter_mut().zip(&http) {
            member.launcher = vec!["env".into(), format!("KEELMQ_HTTP={address}")];
        }
        Self { authority: fixture.secure().unwrap(), fixture, http }
    }

    /// Running members with the queues `IN` and `OUT`, and an administrator's session. The group `apps` may use `IN`.
    pub(crate) async fn started(members: usize) -> (Self, Session) {
        Self::new(members).set_up().await
    }

    pub(crate) async fn set_up(mut self) -> (Self, Session) {
        self.start_all().await.unwrap();
        let session = self.connect().await;
        define_queues(&session).await;
        mqsc(&session, "DEFINE GROUP(apps)").await;
        mqsc(&session, "SET AUTHREC OBJTYPE(QMGR) GROUP('apps') AUTHADD(CONNECT)").await;
        mqsc(&session, "SET AUTHREC PROFILE(IN) OBJTYPE(QUEUE) GROUP('apps') AUTHADD(PUT,GET)").await;
        (self, session)
    }

    /// Trusts the members, and proves nothing.
    pub(crate) fn nobody(&self) -> Dialer {
        self.with_files(Files::default())
    }

    pub(crate) fn by_password(&self, user: &str, password: &str) -> Dialer {
        self.nobody().signed_in(user, password)
    }

    pub(crate) fn by_certificate(&self, user: &str) -> Dialer {
        self.issued(&self.authority, &Holder::user(user).unwrap())
    }

    pub(crate) fn issued(&self, authority: &Authority, holder: &Holder) -> Dialer {
        let directory = self.directory.path().join(format!("issued-{}", fastrand::u64(..)));
        authority.issue(holder, USUAL_LIFE, &directory).unwrap();
        self.with_files(Files::in_directory(&directory))
    }

    fn with_files(&self, files: Files) -> Dialer {
        let ca = self.members[0].tls.clone().unwrap().ca;
        Dialer::new(Some(Tls::for_client(Files { ca, crl: None, ..files }).unwrap()))
    }

    pub(crate) fn options_of(&self, dialer: &Dialer) -> Options {
        self.options().with_dialer(dialer.clone())
    }

    /// The status code and the body, or nothing if there is no answer.
    pub(crate) async fn https_get(
        &self,
        dialer: &Dialer,
        member: usize,
        path: &str,
        headers: &str,
    ) -> Option<(u16, String)> {
        self.https(dialer, member, &get(path, headers)).await
    }

    /// The same for any request.
    pub(crate) async fn https(&self, dialer: &Dialer, member: usize, request: &str) -> Option<(u16, String)> {
        let socket = TcpStream::connect(&self.http[member]).await.ok()?;
        let stream = connector(dialer.tls()?.files()).connect("localhost".try_into().unwrap(), socket).await.ok()?;
        let credentials = BASE64_STANDARD.encode(format!("{}:{}", dialer.user(), dialer.password()));
        let basic = if dialer.password().is_empty() {
            String::new()
        } else {
            format!("Authorization: Basic {credentials}\r\n")
        };
        exchange(stream, &request.replacen("\r\n", &format!("\r\n{basic}"), 1)).await
    }
}

/// As any HTTP client would be set up. Ours asks for HTTP/2.
fn connector(Files { certificate, key, ca, .. }: &Files) -> TlsConnector {
    let read = |path| CertificateDer::pem_file_iter(path).unwrap().map(Result::unwrap);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(read(ca.as_ref().unwrap()));
    #[allow(deprecated, reason = "members use ring too")]
    let builder = ClientConfig::builder_with_provider(tokio_rustls::rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let config = match certificate.as_ref().zip(key.as_ref()) {
        Some((chain, key)) => {
            builder.with_client_auth_cert(read(chain).collect(), PrivateKeyDer::from_pem_file(key).unwrap()).unwrap()
        }
        None => builder.with_no_client_auth(),
    };
    Arc::new(config).into()
}

/// As [`Secured::https_get`], in plain text. Each of the headers ends its line.
pub(crate) async fn http_get(address: &str, path: &str, headers: &str) -> Option<(u16, String)> {
    http_exchange(address, &get(path, headers)).await
}

pub(crate) async fn http_exchange(address: &str, request: &str) -> Option<(u16, String)> {
    exchange(TcpStream::connect(address).await.ok()?, request).await
}

fn get(path: &str, headers: &str) -> String {
    format!("GET {path} HTTP/1.0\r\n{headers}\r\n")
}

pub(crate) fn post_request(path: &str, headers: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

async fn exchange(mut stream: impl AsyncRead + AsyncWrite + Unpin, request: &str) -> Option<(u16, String)> {
    let mut response = String::new();
    stream.write_all(request.as_bytes()).await.ok()?;
    stream.flush().await.ok()?;
    stream.read_to_string(&mut response).await.ok()?;
    Some((response.split(' ').nth(1)?.parse().ok()?, response.split_once("\r\n\r\n")?.1.into()))
}

impl Deref for Secured {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

impl DerefMut for Secured {
    fn deref_mut(&mut self) -> &mut Fixture {
        &mut self.fixture
    }
}

mod authority;
mod connections;
mod loading;

use std::path::PathBuf;
use std::{fs, io};

use rcgen::{CertificateParams, DistinguishedName, DnType, Issuer, KeyPair};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use crate::*;

/// A CA, with a member `a` of QM1 on the host `mq`, and a user `app`.
struct Site {
    directory: TempDir,
    authority: Authority,
}

type End = Stream<DuplexStream>;

impl Site {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let site = Self { authority: Authority::create(&directory.path().join("ca")).unwrap(), directory };
        site.issue("a", &Holder::member("QM1", &["mq".into()]).unwrap());
        site.issue("app", &Holder::user("app").unwrap());
        site
    }

    fn issue(&self, name: &str, holder: &Holder) -> Certificate {
        self.authority.issue(holder, USUAL_LIFE, &self.path(name)).unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn files(&self, name: &str) -> Files {
        Files::in_directory(&self.path(name))
    }

    fn member(&self, name: &str) -> Result<Tls, FileError> {
        Tls::for_member(self.files(name), "QM1", Template::default())
    }

    fn client(&self, name: &str) -> Tls {
        Tls::for_client(self.files(name)).unwrap()
    }

    fn issuer(&self) -> Issuer<'static, KeyPair> {
        Issuer::from_ca_cert_pem(&self.read("ca/ca.crt"), KeyPair::from_pem(&self.read("ca/ca.key")).unwrap()).unwrap()
    }

    /// Replaces the certificate of `name` with one that `keelmq` would not issue.
    fn forge(&self, name: &str, common_name: &str, change: impl FnOnce(&mut CertificateParams)) {
        let mut parameters = CertificateParams::new(["mq".into()]).unwrap();
        parameters.distinguished_name = DistinguishedName::new();
        parameters.distinguished_name.push(DnType::CommonName, common_name);
        change(&mut parameters);
        let key = KeyPair::from_pem(&self.read(&format!("{name}/tls.key"))).unwrap();
        self.write(&format!("{name}/tls.crt"), parameters.signed_by(&key, &self.issuer()).unwrap().pem());
    }

    /// Revokes the certificate of `name`, and tells the member `a`.
    fn revoke(&self, name: &str) {
        let certificate = Certificate::read(&self.path(name).join("tls.crt")).unwrap().remove(0);
        self.authority.revoke(|it| *it == certificate).unwrap();
        self.write("a/ca.crl", self.read("ca/ca.crl"));
    }
}

/// What the watching thread does within a second.
fn reload(tls: &Tls) {
    tls.look();
    tls.look();
}

/// The client's end and the server's, once a byte has gone each way.
async fn connect(client: &Tls, server: &Tls, expected: Expected<'_>) -> io::Result<(End, End)> {
    let (near, far) = tokio::io::duplex(1 << 20);
    let dial = async {
        let mut end = client.connect(near, expected).await?;
        end.write_u8(1).await?;
        end.read_u8().await.map(|_| end)
    };
    let serve = async {
        let mut end = server.accept(far, Protocol::Http2).await?;
        end.read_u8().await?;
        end.write_u8(1).await.map(|()| end)
    };
    let (near, far) = tokio::join!(dial, serve);
    Ok((near?, far?))
}

#[track_caller]
fn assert_fails<T>(result: Result<T, impl ToString>, cause: &str) {
    let error = result.err().expect("it should fail").to_string();
    assert!(error.contains(cause), "{cause:?} is not in {error:?}");
}

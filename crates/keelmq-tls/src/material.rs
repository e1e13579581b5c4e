//! One reading of the files, checked and made ready for handshakes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustls::client::Resumption;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::CertificateDer;
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, Error, ServerConfig, Side};
use x509_parser::parse_x509_certificate;

use crate::expiry::date;
use crate::trust::{AnyName, PROVIDER, Trust};
use crate::{Expiry, FileError, Files, Peer, Protocol, Template, files, wording};

/// What a member's own certificate must say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Membership {
    pub(crate) queue_manager: String,
    pub(crate) template: Template,
}

/// Its own certificate and key.
pub(crate) struct Own {
    path: PathBuf,
    pair: Arc<CertifiedKey>,
    /// Of each certificate in the chain.
    pub(crate) expiries: Vec<Expiry>,
    /// A warning about the key's file mode.
    pub(crate) exposure: Option<FileError>,
}

impl Own {
    pub(crate) fn load(files: &Files, member: Option<&Membership>) -> Result<Option<Self>, FileError> {
        let (path, key_path) = match (&files.certificate, &files.key) {
            (Some(path), Some(key_path)) => (path, key_path),
            (Some(path), None) => return Err(FileError::new(path, "needs its key; name that with --tls-key")),
            (None, Some(path)) => return Err(FileError::new(path, "needs its certificate; name that with --tls-cert")),
            (None, None) => return Ok(None),
        };
        let chain = files::certificates(path)?;
        let parsed: Vec<_> = chain.iter().filter_map(|der| Some(parse_x509_certificate(der).ok()?.1)).collect();
        let kinds = std::iter::once("certificate").chain(std::iter::repeat("CA"));
        let expiries: Vec<_> = kinds.zip(&parsed).map(|(what, it)| Expiry::of(what, it, path.clone())).collect();
        let usage = parsed.first().and_then(|leaf| leaf.extended_key_usage().ok().flatten());
        let (is_client, is_server) = usage.map_or((true, true), |it| (it.value.client_auth, it.value.server_auth));
        let pair = pair_up(chain, path, key_path)?;
        if let Some(member) = member {
            member.check(&pair, path)?;
        }
        if !is_client || !is_server && member.is_some() {
            let needed = if member.is_some() { "both serverAuth and clientAuth" } else { "clientAuth" };
            return Err(FileError::new(path, format!("needs {needed} in its extended key usage; have it issued anew")));
        }
        let is_exposed = key_path.metadata().is_ok_and(|file| file.mode() & 0o007 != 0);
        let exposure =
            is_exposed.then(|| FileError::new(key_path, "is open to every user of the machine; chmod o= it"));
        let now = SystemTime::now();
        match expiries.first() {
            Some(leaf) if leaf.at < now => Err(FileError::new(path, format!("expired at {}; renew it", date(leaf.at)))),
            Some(leaf) if leaf.since > now => {
                Err(FileError::new(path, format!("is not valid until {}; is the clock right?", date(leaf.since))))
            }
            _ => Ok(Some(Self { path: path.clone(), pair: Arc::new(pair), expiries, exposure })),
        }
    }

    /// Whether the other members, who trust the same, would take this certificate.
    pub(crate) fn verify(&self, trust: &Trust) -> Result<(), Error> {
        trust.verify(&self.pair.cert, Side::Server)
    }

    pub(crate) fn blame(&self, error: &Error) -> FileError {
        let cure = match error {
            Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                "; add its CA to --tls-ca, and put any intermediate CAs after the certificate"
            }
            _ => "",
        };
        FileError::new(&self.path, format!("{}{cure}", wording::flaw(error)))
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.pair.cert == other.pair.cert
    }
}

fn pair_up(chain: Vec<CertificateDer<'static>>, path: &Path, key_path: &Path) -> Result<CertifiedKey, FileError> {
    CertifiedKey::from_der(chain, files::key(key_path)?, &PROVIDER).map_err(|error| match error {
        Error::InconsistentKeys(_) => {
            FileError::new(key_path, format!("is not the key of the first certificate in {path:?}"))
        }
        Error::InvalidCertificate(_) => FileError::new(path, wording::flaw(&error)),
        _ => FileError::new(key_path, "is not a key of these kinds: RSA of 2048 to 4096 bits, P-256, P-384, Ed25519"),
    })
}

impl Membership {
    fn check(&self, pair: &CertifiedKey, path: &Path) -> Result<(), FileError> {
        let peer = pair.cert.first().and_then(|leaf| Peer::of(leaf, &self.template)).unwrap_or_default();
        if peer.queue_manager == self.queue_manager {
            return Ok(());
        }
        let (name, needed) = (&self.queue_manager, self.template.subject_of(&self.queue_manager));
        let problem = format!(
            "is for {}, and not for queue manager {name}, whose subject must have {needed}; use another certificate, \
             or describe this one with --qmgr-subject",
            peer.subject
        );
        Err(FileError::new(path, problem))
    }
}

/// No session is ever resumed, because that would skip the check of the peer's certificate.
pub(crate) struct Material {
    pub(crate) trust: Arc<Trust>,
    pub(crate) own: Option<Arc<Own>>,
    pub(crate) to_hosts: Arc<ClientConfig>,
    pub(crate) to_members: Arc<ClientConfig>,
    /// For each [`Protocol`].
    pub(crate) accepting: Option<[Arc<ServerConfig>; 2]>,
}

impl Material {
    pub(crate) fn new(trust: Arc<Trust>, own: Option<Arc<Own>>) -> Result<Self, FileError> {
        let unusable = |error: Error| FileError(format!("TLS cannot be set up: {error}"));
        let client = ClientConfig::builder_with_provider(PROVIDER.clone());
        let client = client.with_safe_default_protocol_versions().map_err(unusable)?;
        let server = ServerConfig::builder_with_provider(PROVIDER.clone());
        let server = server.with_safe_default_protocol_versions().map_err(unusable)?;
        let resolver = own.as_ref().map(|own| Arc::new(SingleCertAndKey::from(own.pair.clone())));
        let dialing = |verifier: Arc<dyn ServerCertVerifier>| {
            let builder = client.clone().dangerous().with_custom_certificate_verifier(verifier);
            let mut config = match resolver.clone() {
                Some(resolver) => builder.with_client_cert_resolver(resolver),
                None => builder.with_no_client_auth(),
            };
            (config.resumption, config.alpn_protocols) = (Resumption::disabled(), vec![Protocol::Http2.name()]);
            Arc::new(config)
        };
        let accepting = resolver.clone().map(|resolver| {
            [Protocol::Http2, Protocol::Http1].map(|protocol| {
                let builder = server.clone().with_client_cert_verifier(trust.clients.clone());
                let mut config = builder.with_cert_resolver(resolver.clone());
                (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
                (config.ignore_client_order, config.alpn_protocols) = (true, vec![protocol.name()]);
                Arc::new(config)
            })
        });
        let (to_hosts, to_members) =
            (dialing(trust.servers.clone()), dialing(Arc::new(AnyName(trust.servers.clone()))));
        Ok(Self { trust, own, to_hosts, to_members, accepting })
    }
}

//! Whom to believe: the CAs, less what they have revoked.

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use rustls::{CertificateError, CipherSuite, DigitallySignedStruct, Error, RootCertStore, Side, SignatureScheme};
use x509_parser::{parse_x509_certificate, parse_x509_crl};

use crate::expiry::time;
use crate::{Expiry, FileError, Files, files, identity};

/// AES-128 comes first: it has ten rounds to AES-256's fourteen, and every byte of every message goes through it.
pub(crate) static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let fastest = [
        CipherSuite::TLS13_AES_128_GCM_SHA256,
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
    ];
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is small and quick to build")]
    let mut provider = ring::default_provider();
    provider.cipher_suites.sort_by_key(|suite| !fastest.contains(&suite.suite()));
    // P-384 is agreed on even when it is listed last, and is then most of a handshake's time.
    provider.kx_groups = vec![ring::kx_group::X25519, ring::kx_group::SECP256R1];
    Arc::new(provider)
});

pub(crate) struct Trust {
    pub(crate) clients: Arc<dyn ClientCertVerifier>,
    pub(crate) servers: Arc<WebPkiServerVerifier>,
    pub(crate) expiries: Vec<Expiry>,
    /// Tells whether two readings of the files came to the same.
    pub(crate) digest: u64,
}

impl Trust {
    /// A CA without a list has revoked nothing. A list that is out of date still counts, and stops nobody else.
    pub(crate) fn load(files: &Files) -> Result<Self, FileError> {
        let (mut roots, mut expiries) = (RootCertStore::empty(), Vec::new());
        let authorities = files.ca.as_deref().map(files::certificates).transpose()?.unwrap_or_default();
        if let Some(path) = &files.ca {
            for der in &authorities {
                let unusable = |error| FileError::new(path, format!("has a CA that cannot be used: {error}"));
                roots.add(der.clone()).map_err(unusable)?;
                expiries.extend(parse_x509_certificate(der).map(|(_, it)| Expiry::of("CA", &it, path.clone())));
            }
        } else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let lists = files.crl.as_deref().map(|path| newest_lists(path, &authorities, &mut expiries));
        let (lists, roots) = (lists.transpose()?.unwrap_or_default(), Arc::new(roots));
        let mut hasher = DefaultHasher::new();
        authorities
            .iter()
            .map(|der| &**der)
            .chain(lists.iter().map(|der| &**der))
            .for_each(|der| der.hash(&mut hasher));
        let unusable = |error| match (error, &files.crl) {
            (VerifierBuilderError::InvalidCrl(cause), Some(path)) => FileError::new(
                path,
                format!("cannot be used ({cause:?}); it must be a whole list of version 2, with a CRL number"),
            ),
            _ => FileError("this system trusts no CA; name one with --tls-ca".into()),
        };
        let clients = WebPkiClientVerifier::builder_with_provider(roots.clone(), PROVIDER.clone());
        let clients = clients.with_crls(lists.clone()).allow_unknown_revocation_status().allow_unauthenticated();
        let servers = WebPkiServerVerifier::builder_with_provider(roots, PROVIDER.clone());
        let servers = servers.with_crls(lists).allow_unknown_revocation_status();
        let (clients, servers) = (clients.build().map_err(unusable)?, servers.build().map_err(unusable)?);
        Ok(Self { clients, servers, expiries, digest: hasher.finish() })
    }

    /// Whether the holder of `chain` may be on this side of a connection now, under whatever host name.
    pub(crate) fn verify(&self, chain: &[CertificateDer<'_>], side: Side) -> Result<(), Error> {
        let (leaf, intermediates) = chain.split_first().ok_or(Error::NoCertificatesPresented)?;
        let now = UnixTime::now();
        match side {
            Side::Client => self.clients.verify_client_cert(leaf, intermediates, now).map(drop),
            Side::Server => {
                AnyName(self.servers.clone()).verify_server_cert(leaf, intermediates, &no_name(), &[], now).map(drop)
            }
        }
    }
}

/// The verifier takes the first list of an issuer that it finds, so one that was appended must come first.
fn newest_lists(
    path: &Path,
    authorities: &[CertificateDer<'_>],
    expiries: &mut Vec<Expiry>,
) -> Result<Vec<CertificateRevocationListDer<'static>>, FileError> {
    let all = files::revocation_lists(path)?;
    let authorities: Vec<_> = authorities.iter().filter_map(|der| Some(parse_x509_certificate(der).ok()?.1)).collect();
    let mut lists: Vec<_> = all.iter().filter_map(|der| Some((der, parse_x509_crl(der).ok()?.1))).collect();
    lists.sort_by_key(|(_, list)| Reverse((list.last_update(), list.crl_number().cloned())));
    let mut issuers = Vec::new();
    for (_, list) in &lists {
        let name = identity::text(list.issuer());
        // With such a list, every certificate of that CA would be refused.
        let mut signers = authorities.iter().filter(|it| it.subject().as_raw() == list.issuer().as_raw()).peekable();
        if signers.peek().is_some() && !signers.any(|signer| list.verify_signature(signer.public_key()).is_ok()) {
            return Err(FileError::new(path, format!("has a list that is not signed by the trusted CA {name}")));
        }
        if let Some(at) = list.next_update().map(time).filter(|_| !issuers.contains(&name)) {
            let since = time(list.last_update());
            expiries.push(Expiry { what: "CRL", name: name.clone(), file: path.into(), at, since });
        }
        issuers.push(name);
    }
    Ok(lists.into_iter().map(|(der, _)| der.clone()).collect())
}

/// An address is never sent to the server, as a name would be.
pub(crate) fn no_name() -> ServerName<'static> {
    std::net::Ipv4Addr::UNSPECIFIED.into()
}

/// Checks everything about a server but its host name.
#[derive(Debug)]
pub(crate) struct AnyName(pub(crate) Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        match self.0.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // The name is checked last, so the chain has passed.
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}

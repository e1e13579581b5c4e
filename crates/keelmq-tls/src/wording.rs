//! rustls's errors, in words that an operator can act on.

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError, Error, InvalidMessage, Side};

use crate::expiry::date;

/// A failure that will repeat until someone changes a certificate or a setting. It travels inside an [`io::Error`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Distrust(String);

impl Distrust {
    pub fn error(cause: impl Into<String>) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, Self(cause.into()))
    }

    pub fn within(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }
}

/// Whether a peer's first bytes are a TLS alert or handshake. Those of HTTP never are.
pub fn looks_like_tls(first: &[u8]) -> bool {
    matches!(first, [0x15 | 0x16, 0x03, ..])
}

pub(crate) fn explain(error: io::Error, peers_side: Side) -> io::Error {
    let Some(inner) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) else { return error };
    Distrust::error(match (inner, peers_side) {
        (Error::InvalidCertificate(CertificateError::UnknownIssuer), Side::Server) => {
            format!("its certificate {}; name its CA with --tls-ca", flaw(inner))
        }
        (Error::InvalidCertificate(_) | Error::InvalidCertRevocationList(_), _) => {
            format!("its certificate {}", flaw(inner))
        }
        (Error::InvalidMessage(InvalidMessage::InvalidContentType), Side::Server) => {
            "it does not use TLS; give it a certificate, or connect on its own machine without TLS".into()
        }
        (Error::InvalidMessage(InvalidMessage::InvalidContentType), Side::Client) => "it does not use TLS".into(),
        (Error::AlertReceived(alert), _) => match alert {
            AlertDescription::UnknownCA => "it does not trust the CA of our certificate".into(),
            AlertDescription::CertificateRevoked => "it says that our certificate is revoked".into(),
            AlertDescription::CertificateExpired => "it says that our certificate is expired, or not valid yet".into(),
            AlertDescription::NoApplicationProtocol => "it speaks another protocol; is this the right port?".into(),
            _ => format!("it refused our certificate or our TLS settings ({alert:?})"),
        },
        (Error::PeerIncompatible(why), _) => format!("it offers no TLS 1.2 or 1.3 that we can use ({why:?})"),
        // Bytes that were damaged on the way, say, which need not happen again.
        _ => return error,
    })
}

/// Completes "the certificate ...".
pub(crate) fn flaw(error: &Error) -> String {
    let at = |time: &UnixTime| date(UNIX_EPOCH + Duration::from_secs(time.as_secs()));
    let Error::InvalidCertificate(flaw) = error else { return format!("cannot be checked: {error}") };
    match flaw {
        CertificateError::UnknownIssuer => "is not from a trusted CA".into(),
        CertificateError::BadSignature => "is not signed by the trusted CA of that name".into(),
        CertificateError::Revoked => "is revoked".into(),
        CertificateError::ExpiredContext { not_after, .. } => format!("expired at {}", at(not_after)),
        CertificateError::NotValidYetContext { not_before, .. } => format!("is not valid until {}", at(not_before)),
        CertificateError::NotValidForNameContext { expected, presented } => {
            let bare = |name: &String| {
                let inner = name.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')'));
                inner.unwrap_or(name).trim_matches('"').escape_debug().to_string()
            };
            let names = presented.iter().take(16).map(bare).collect::<Vec<_>>().join(", ");
            let (expected, names) = (expected.to_str(), if names.is_empty() { "no host" } else { &names });
            format!("is for {names}, and not for {expected}; add that name to it, or use --tls-server-name")
        }
        CertificateError::InvalidPurposeContext { required, .. } => format!("is not for {required}"),
        // rustls has no names of its own for these.
        CertificateError::Other(other) => match &*other.to_string() {
            "CaUsedAsEndEntity" => "is that of a CA; have the CA issue one".into(),
            "UnsupportedCertVersion" => "is of X.509 version 1; have it issued with extensions".into(),
            cause => format!("cannot be used ({cause})"),
        },
        other => format!("cannot be used ({other})"),
    }
}

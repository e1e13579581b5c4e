//! When certificates and revocation lists run out.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use x509_parser::certificate::X509Certificate;
use x509_parser::time::ASN1Time;

use crate::identity;

const NOTICE: Duration = Duration::from_secs(30 * 24 * 3600);
/// Something short-lived is renewed by a machine, usually when a third of its life is left.
const NOTICE_AT_MOST_ONE_IN: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// `certificate`, `CA` or `CRL`.
    pub what: &'static str,
    /// The certificate's subject, or the list's issuer.
    pub name: String,
    pub file: PathBuf,
    pub at: SystemTime,
    pub(crate) since: SystemTime,
}

impl Expiry {
    pub(crate) fn of(what: &'static str, certificate: &X509Certificate<'_>, file: PathBuf) -> Self {
        let (name, validity) = (identity::text(certificate.subject()), certificate.validity());
        Self { what, name, file, at: time(validity.not_after), since: time(validity.not_before) }
    }

    /// It is near enough to warn of, or past.
    pub fn is_near(&self, now: SystemTime) -> bool {
        let life = self.at.duration_since(self.since).unwrap_or_default();
        now + NOTICE.min(life / NOTICE_AT_MOST_ONE_IN) >= self.at
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { what, name, file, at, .. } = self;
        let verb = if *at <= SystemTime::now() { "expired" } else { "expires" };
        write!(formatter, "the {what} of {name} in {file:?} {verb} at {}", date(*at))
    }
}

pub(crate) fn time(time: ASN1Time) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(time.timestamp().try_into().unwrap_or(0))
}

pub(crate) fn date(time: SystemTime) -> impl fmt::Display {
    humantime::format_rfc3339_seconds(time)
}

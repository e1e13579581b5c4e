//! What a certificate says, and what one that we issue will say.

use std::net::IpAddr;
use std::path::Path;
use std::time::SystemTime;

use keelmq_model::distinguished::Name;
use keelmq_model::{ObjectKind, check_name, fold_user};
use rustls::pki_types::DnsName;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::parse_x509_certificate;

use crate::expiry::time;
use crate::{FileError, Template, files, identity};

/// Unverified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub subject: String,
    pub issuer: String,
    /// In hexadecimal.
    pub serial: String,
    pub hosts: Vec<String>,
    pub since: SystemTime,
    pub until: SystemTime,
    pub is_authority: bool,
    pub public_key: Vec<u8>,
    pub(crate) key_id: Option<Vec<u8>>,
}

impl Certificate {
    /// There is at least one.
    pub fn read(path: &Path) -> Result<Vec<Self>, FileError> {
        files::certificates(path)?.iter().map(|der| Self::parse(der, path)).collect()
    }

    pub(crate) fn parse(der: &[u8], path: &Path) -> Result<Self, FileError> {
        let (_, it) = parse_x509_certificate(der).map_err(|_| FileError::new(path, "has a damaged certificate"))?;
        let host = |name: &GeneralName<'_>| match *name {
            GeneralName::DNSName(name) => Some(name.escape_debug().to_string()),
            GeneralName::IPAddress(bytes) => {
                let address = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                Some(address.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
            }
            _ => None,
        };
        let names = it.subject_alternative_name().ok().flatten();
        Ok(Self {
            subject: identity::text(it.subject()),
            issuer: identity::text(it.issuer()),
            serial: hex::encode(it.raw_serial()),
            hosts: names.iter().flat_map(|names| &names.value.general_names).filter_map(host).collect(),
            since: time(it.validity().not_before),
            until: time(it.validity().not_after),
            is_authority: it.is_ca(),
            public_key: it.public_key().raw.into(),
            key_id: it.iter_extensions().find_map(|extension| match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.into()),
                _ => None,
            }),
        })
    }
}

/// Whom a certificate is for. A member's has hosts and may serve; a user's has none, and can only be a client's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub(crate) common_name: String,
    pub(crate) hosts: Vec<String>,
}

impl Holder {
    pub fn user(name: &str) -> Result<Self, String> {
        ObjectKind::User.check_name(name).map_err(|cause| format!("bad user: {cause}"))?;
        if name.contains(':') {
            return Err(format!("bad user: {name:?} has a colon, as only a queue manager's certificate may"));
        }
        Ok(Self { common_name: fold_user(name), hosts: Vec::new() })
    }

    /// `hosts` are names or IP addresses, at which clients and partners will call it. None is looked up.
    pub fn member(queue_manager: &str, hosts: &[String]) -> Result<Self, String> {
        check_name(queue_manager).map_err(|cause| format!("bad qmgr: {cause}"))?;
        if hosts.is_empty() {
            return Err("a member's certificate needs a host name or an IP address".into());
        }
        let mut checked = Vec::new();
        for host in hosts {
            let address = host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
            let is_name = DnsName::try_from(host.strip_prefix("*.").unwrap_or(host)).is_ok();
            if address.map_or(!is_name, |address| address.is_unspecified()) {
                return Err(format!("{host:?} is not a host name or an IP address that a client could call"));
            }
            let host = address.map_or_else(|| host.trim_end_matches('.').to_lowercase(), |address| address.to_string());
            if !checked.contains(&host) {
                checked.push(host);
            }
        }
        let common_name = Template::default().subject_of(queue_manager).trim_start_matches("CN=").into();
        Ok(Self { common_name, hosts: checked })
    }

    /// `None` unless it is laid out as ours are.
    pub fn of(certificate: &Certificate) -> Option<Self> {
        let name = Name::parse(&certificate.subject).ok().filter(|name| name.attributes().count() == 1)?;
        match Template::default().queue_manager_of(&name) {
            _ if certificate.is_authority => None,
            Some(queue_manager) => Self::member(&queue_manager, &certificate.hosts).ok(),
            None => Self::user(name.common_name()?).ok(),
        }
    }

    pub(crate) fn with_hosts(self, more: &[String]) -> Result<Self, String> {
        match Template::default().queue_manager_of(&Name::from_iter([("CN", &self.common_name)])) {
            Some(queue_manager) => Self::member(&queue_manager, &[&self.hosts, more].concat()),
            None if more.is_empty() => Ok(self),
            None => Err("only a member's certificate has hosts".into()),
        }
    }
}

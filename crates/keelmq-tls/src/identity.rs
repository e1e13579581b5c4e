//! Who a certificate says that its holder is.

use keelmq_model::distinguished::Name;
use rustls::pki_types::CertificateDer;
use x509_parser::asn1_rs::Tag;
use x509_parser::parse_x509_certificate;
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

use crate::Template;

/// IBM MQ's names for the attributes. Others go by their number.
const KEYWORDS: [(&str, &str); 16] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.5", "SERIALNUMBER"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("2.5.4.12", "T"),
    ("2.5.4.17", "PC"),
    ("2.5.4.46", "DNQ"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
    ("1.2.840.113549.1.9.1", "MAIL"),
    ("1.2.840.113549.1.9.2", "UNSTRUCTUREDNAME"),
    ("1.2.840.113549.1.9.8", "UNSTRUCTUREDADDRESS"),
];

/// The holder of a verified certificate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    /// As in `CN=app,O=Bank`, with RFC 4514's escapes.
    pub subject: String,
    pub issuer: String,
    /// Empty for an application's certificate.
    pub queue_manager: String,
}

impl Peer {
    pub(crate) fn of(certificate: &CertificateDer<'_>, template: &Template) -> Option<Self> {
        let (_, certificate) = parse_x509_certificate(certificate).ok()?;
        let subject = name(certificate.subject());
        let queue_manager = template.queue_manager_of(&subject).unwrap_or_default();
        Some(Self { subject: subject.to_string(), issuer: text(certificate.issuer()), queue_manager })
    }
}

/// The most specific attribute comes first, which is the reverse of their order in the certificate.
pub(crate) fn name(name: &X509Name<'_>) -> Name {
    name.iter_attributes().map(attribute).collect::<Vec<_>>().into_iter().rev().collect()
}

pub(crate) fn text(of: &X509Name<'_>) -> String {
    name(of).to_string()
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> (String, String) {
    let number = attribute.attr_type().to_id_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number).map_or(&*number, |(_, keyword)| keyword);
    let bytes = attribute.as_slice();
    let value = match attribute.attr_value().tag() {
        Tag::BmpString if bytes.len().is_multiple_of(2) => {
            char::decode_utf16(bytes.as_chunks().0.iter().copied().map(u16::from_be_bytes)).map(Result::ok).collect()
        }
        Tag::TeletexString => Some(bytes.iter().copied().map(char::from).collect()),
        _ => attribute.as_str().ok().map(String::from),
    };
    let in_hex = || bytes.iter().fold("#".to_owned(), |text, byte| format!("{text}{byte:02X}"));
    (keyword.into(), value.unwrap_or_else(in_hex))
}

//! Reading certificates, keys and revocation lists, with errors that name the file and the cure.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use x509_parser::{parse_x509_certificate, parse_x509_crl};

/// A large CA's revocation list has tens of megabytes.
const MOST_BYTES: u64 = 128 << 20;

/// Where the PEM files are. One file may serve for several of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Files {
    /// Its own certificate, and then any intermediate CAs.
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// The CAs to trust. Without it, a client trusts those of its system.
    pub ca: Option<PathBuf>,
    /// Revocation lists, one for each CA that has any.
    pub crl: Option<PathBuf>,
}

/// Changes whenever one of the files does, or a link on the way to it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Stamp([Option<(u64, u64, i64, i64)>; 4]);

impl Files {
    pub(crate) fn stamp(&self) -> Stamp {
        Stamp([&self.certificate, &self.key, &self.ca, &self.crl].map(|path| {
            let file = fs::metadata(path.as_ref()?).ok()?;
            Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FileError(pub(crate) String);

impl FileError {
    pub(crate) fn new(path: &Path, problem: impl std::fmt::Display) -> Self {
        // A variable that should name the key's file is often given the key.
        if path.to_string_lossy().contains("-----BEGIN") {
            return Self("a TLS setting holds PEM text; put that in a file, and give the file's name".into());
        }
        Self(format!("{path:?} {problem}"))
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, FileError> {
    let cure = match path.extension().and_then(|extension| extension.to_str()).map(str::to_lowercase).as_deref() {
        Some("kdb" | "sth" | "rdb") => {
            "is an IBM key database; export it with `runmqakm -cert -export -target_type pkcs12`, and convert that \
             to PEM with `openssl pkcs12 -nodes`"
        }
        Some("p12" | "pfx") => "is a PKCS#12 store; convert it to PEM with `openssl pkcs12 -nodes -in FILE`",
        Some("jks") => {
            "is a Java key store; export it with `keytool -importkeystore -deststoretype pkcs12`, and convert that \
             to PEM with `openssl pkcs12 -nodes`"
        }
        _ => "",
    };
    if !cure.is_empty() {
        return Err(FileError::new(path, cure));
    }
    // Without a byte-order mark, which DER never has, bytes pass unchanged.
    let (mut contents, mut decoder) = (Vec::new(), DecodeReaderBytesBuilder::new());
    let decoder = decoder.utf8_passthru(true).strip_bom(true);
    let read = File::open(path).and_then(|file| decoder.build(file).take(MOST_BYTES + 1).read_to_end(&mut contents));
    if read.map_err(|error| FileError::new(path, format!("cannot be read: {error}")))? as u64 > MOST_BYTES {
        return Err(FileError::new(path, format!("is larger than {} MiB", MOST_BYTES >> 20)));
    }
    Ok(contents)
}

/// The parser silently passes over a section that does not begin its line: one that is indented, or that was appended
/// with its byte-order mark, or to a file with no final newline.
fn tidy(contents: &[u8]) -> String {
    let text =
        String::from_utf8_lossy(contents).replace('\u{feff}', "").replace("----------BEGIN", "-----\n-----BEGIN");
    text.split(['\r', '\n']).flat_map(|line| [line.trim(), "\n"]).collect()
}

/// Every PEM section of this kind, or else the whole file if that is one in DER.
fn sections<T>(path: &Path, label: &str, is_sound: impl Fn(&[u8]) -> bool) -> Result<Vec<T>, FileError>
where
    T: PemObject + From<Vec<u8>> + AsRef<[u8]>,
{
    let contents = read(path)?;
    if is_sound(&contents) {
        return Ok(vec![contents.into()]);
    }
    let damaged = || FileError::new(path, format!("has a section {label} that is damaged or cut short"));
    let text = tidy(&contents);
    let sections: Vec<T> = T::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(|_| damaged())?;
    if sections.is_empty() {
        return Err(FileError::new(path, format!("has no line -----BEGIN {label}-----; is it the right file?")));
    }
    if sections.iter().all(|section| is_sound(section.as_ref())) { Ok(sections) } else { Err(damaged()) }
}

/// There is at least one, and each can be parsed.
pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, FileError> {
    sections(path, "CERTIFICATE", |der| parse_x509_certificate(der).is_ok_and(|(rest, _)| rest.is_empty()))
}

pub(crate) fn revocation_lists(path: &Path) -> Result<Vec<CertificateRevocationListDer<'static>>, FileError> {
    sections(path, "X509 CRL", |der| parse_x509_crl(der).is_ok_and(|(rest, _)| rest.is_empty()))
}

/// The parser's own errors quote the file, so they are not passed on.
pub(crate) fn key(path: &Path) -> Result<PrivateKeyDer<'static>, FileError> {
    let text = tidy(&read(path)?);
    if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
        let cure = "holds an encrypted key; decrypt it with `openssl pkey -in FILE -out NEW`, and keep that private";
        return Err(FileError::new(path, cure));
    }
    PrivateKeyDer::from_pem_slice(text.as_bytes())
        .map_err(|_| FileError::new(path, "holds no whole private key in PEM (PKCS#8, RSA or EC)"))
}

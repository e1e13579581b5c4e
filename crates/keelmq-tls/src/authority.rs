//! A small CA in a directory: its certificate and key, its revocation list, and a copy of all that it has issued.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::KeyUsagePurpose::{CrlSign, DigitalSignature, KeyCertSign};
use rcgen::{BasicConstraints, CertificateParams, CertificateRevocationListParams, DistinguishedName, DnType, IsCa};
use rcgen::{Issuer, KeyIdMethod, KeyPair, PublicKeyData, RevokedCertParams, SerialNumber, SubjectPublicKeyInfo};
use rustls::pki_types::CertificateDer;
use x509_parser::{parse_x509_certificate, parse_x509_crl};

use crate::private::{create_directory, write_new, write_over};
use crate::trust::PROVIDER;
use crate::{Certificate, FileError, Files, Holder, files};

const DAY: u64 = 24 * 3600;
/// How long a certificate lasts, unless its issuer says otherwise.
pub const USUAL_LIFE: Duration = Duration::from_secs(730 * DAY);
const AUTHORITY_LIFE: Duration = Duration::from_secs(3650 * DAY);
/// Other machines' clocks may be behind.
const BACKDATED: Duration = Duration::from_secs(3600);

const AUTHORITY: &str = "ca.crt";
const AUTHORITY_KEY: &str = "ca.key";
const REVOCATIONS: &str = "ca.crl";
const ISSUED: &str = "issued";

impl Files {
    /// Those that [`Authority::issue`] writes.
    pub fn in_directory(directory: &Path) -> Self {
        let [certificate, key, ca, crl] =
            ["tls.crt", "tls.key", AUTHORITY, REVOCATIONS].map(|name| Some(directory.join(name)));
        Self { certificate, key, ca, crl }
    }
}

pub struct Authority {
    directory: PathBuf,
    der: CertificateDer<'static>,
    certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
}

impl From<rcgen::Error> for FileError {
    fn from(error: rcgen::Error) -> Self {
        Self(format!("cannot make the certificate: {error}"))
    }
}

impl Authority {
    /// Fails if the directory has a CA already.
    pub fn create(directory: &Path) -> Result<Self, FileError> {
        // While one CA replaces another, both are trusted, and revocation lists are told apart by name.
        let name = format!("KeelMQ CA {}", hex::encode(&random_serial()?[..4]));
        let mut parameters = parameters(&name, SystemTime::now() + AUTHORITY_LIFE)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyCertSign, CrlSign];
        let key = new_key()?;
        create_directory(directory)?;
        write_new(&directory.join(AUTHORITY_KEY), key.serialize_pem())?;
        write_new(&directory.join(AUTHORITY), parameters.self_signed(&key)?.pem())?;
        let authority = Self::open(directory)?;
        authority.write_revocations(Vec::new(), 1).map(|()| authority)
    }

    pub fn open(directory: &Path) -> Result<Self, FileError> {
        let (path, key_path) = (directory.join(AUTHORITY), directory.join(AUTHORITY_KEY));
        let der = files::certificates(&path)?.swap_remove(0);
        let key = KeyPair::try_from(&files::key(&key_path)?)
            .map_err(|_| FileError::new(&key_path, "cannot sign; convert it to PKCS#8 with `openssl pkey`"))?;
        let certificate = Certificate::parse(&der, &path)?;
        if !certificate.is_authority || certificate.public_key != key.subject_public_key_info() {
            return Err(FileError::new(&path, format!("is not the certificate of a CA whose key is {key_path:?}")));
        }
        Ok(Self { directory: directory.into(), certificate, issuer: Issuer::from_ca_cert_der(&der, key)?, der })
    }

    pub fn open_or_create(directory: &Path) -> Result<Self, FileError> {
        if directory.join(AUTHORITY_KEY).exists() { Self::open(directory) } else { Self::create(directory) }
    }

    pub fn revocation_list(&self) -> PathBuf {
        self.directory.join(REVOCATIONS)
    }

    /// Writes a new key with its certificate, the CA's certificate and its revocation list. It replaces no file.
    pub fn issue(&self, holder: &Holder, life: Duration, directory: &Path) -> Result<Certificate, FileError> {
        let Files { certificate, key, ca, crl } = Files::in_directory(directory);
        let paths: Vec<_> = [key, certificate, ca, crl].into_iter().flatten().collect();
        if let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
            return Err(FileError::new(path, "exists already; use another directory, or `keelmq certificate renew`"));
        }
        let key = new_key()?;
        let (pem, certificate) = self.sign(holder, &key, life)?;
        let [authority, list] = [AUTHORITY, REVOCATIONS].map(|name| files::read(&self.directory.join(name)));
        let contents = [key.serialize_pem().into_bytes(), pem.into_bytes(), authority?, list?];
        create_directory(directory)?;
        paths.iter().zip(contents).try_for_each(|(path, contents)| write_new(path, contents))?;
        Ok(certificate)
    }

    /// Replaces the certificate at `path` with one for the same key and holder, who may gain `hosts`. Since only one
    /// file changes, nobody can read half of a pair.
    pub fn renew(&self, path: &Path, hosts: &[String], life: Duration) -> Result<Certificate, FileError> {
        self.renew_from(self, path, hosts, life)
    }

    /// The same for a certificate of this CA, or of the one that it replaces.
    pub fn renew_from(
        &self,
        former: &Self,
        path: &Path,
        hosts: &[String],
        life: Duration,
    ) -> Result<Certificate, FileError> {
        let der = files::certificates(path)?.swap_remove(0);
        // Its holder may have sent it, and anyone can make a certificate with any name.
        if !self.has_signed(&der) && !former.has_signed(&der) {
            return Err(FileError::new(path, "was not issued by this CA; name the one that it replaces with --from"));
        }
        let old = Certificate::parse(&der, path)?;
        if files::key(path).is_ok() {
            return Err(FileError::new(
                path,
                "holds a key too, which would be lost; keep the key in a file of its own",
            ));
        }
        let holder =
            Holder::of(&old).ok_or_else(|| FileError::new(path, "was not made by `keelmq`; ask its own CA"))?;
        let holder = holder.with_hosts(hosts).map_err(FileError)?;
        let issued = [self.issued()?, former.issued()?].concat();
        if issued.iter().any(|(it, is_revoked)| *is_revoked && it.public_key == old.public_key) {
            return Err(FileError::new(path, "is revoked, and its key with it; use `keelmq certificate issue`"));
        }
        let (pem, certificate) = self.sign(&holder, &SubjectPublicKeyInfo::from_der(&old.public_key)?, life)?;
        write_over(path, pem).map(|()| certificate)
    }

    fn has_signed(&self, der: &[u8]) -> bool {
        let both = parse_x509_certificate(&self.der).ok().zip(parse_x509_certificate(der).ok());
        both.is_some_and(|((_, own), (_, other))| other.verify_signature(Some(own.public_key())).is_ok())
    }

    fn sign(
        &self,
        holder: &Holder,
        key: &impl PublicKeyData,
        life: Duration,
    ) -> Result<(String, Certificate), FileError> {
        let (now, end) = (SystemTime::now(), self.certificate.until);
        if end <= now {
            return Err(FileError::new(&self.directory, "has a CA that has expired; make a new one"));
        }
        // A CA from elsewhere has no list yet.
        if !self.revocation_list().exists() {
            self.revoke(|_| false)?;
        }
        let mut parameters = parameters(&holder.common_name, now.checked_add(life).map_or(end, |time| time.min(end)))?;
        parameters.subject_alt_names = CertificateParams::new(holder.hosts.clone())?.subject_alt_names;
        parameters.extended_key_usages =
            if holder.hosts.is_empty() { vec![ClientAuth] } else { vec![ServerAuth, ClientAuth] };
        (parameters.is_ca, parameters.key_usages) = (IsCa::ExplicitNoCa, vec![DigitalSignature]);
        parameters.use_authority_key_identifier_extension = true;
        let signed = parameters.signed_by(key, &self.issuer)?;
        let (issued, certificate) = (self.directory.join(ISSUED), Certificate::parse(signed.der(), &self.directory)?);
        // rcgen keeps one value of each attribute, so with DC=a,DC=b it would name an issuer that nobody knows.
        if certificate.issuer != self.certificate.subject {
            return Err(FileError::new(&self.directory, "has a CA whose name repeats an attribute; use its own tools"));
        }
        create_directory(&issued)?;
        write_new(&issued.join(format!("{}.crt", certificate.serial)), signed.pem())?;
        Ok((signed.pem(), certificate))
    }

    /// Each certificate that it has issued, oldest first, and whether that is revoked.
    pub fn issued(&self) -> Result<Vec<(Certificate, bool)>, FileError> {
        let (directory, (revoked, _)) = (self.directory.join(ISSUED), self.revocations()?);
        let unreadable = |error| FileError::new(&directory, format!("cannot be read: {error}"));
        let mut all = Vec::new();
        for entry in
            directory.exists().then(|| fs::read_dir(&directory)).transpose().map_err(unreadable)?.into_iter().flatten()
        {
            let path = entry.map_err(unreadable)?.path();
            if path.extension().is_some_and(|extension| extension == "crt") {
                all.extend(Certificate::read(&path)?);
            }
        }
        all.sort_by_key(|certificate| (certificate.since, certificate.subject.clone()));
        let is_revoked = |it: &Certificate| revoked.iter().any(|entry| hex::encode(&entry.serial_number) == it.serial);
        Ok(all.into_iter().map(|certificate| (certificate.clone(), is_revoked(&certificate))).collect())
    }

    /// Revokes those that are chosen, and all others for the same keys, since a renewal keeps the key. Returns them.
    pub fn revoke(&self, is_chosen: impl Fn(&Certificate) -> bool) -> Result<Vec<Certificate>, FileError> {
        // Of two revocations at once, one would be lost.
        let lock = File::open(self.directory.join(AUTHORITY_KEY)).and_then(|file| file.lock().map(|()| file));
        let _lock = lock.map_err(|error| FileError::new(&self.directory, format!("cannot be locked: {error}")))?;
        let ((mut entries, number), mut issued) = (self.revocations()?, self.issued()?);
        let keys: Vec<_> = issued.iter().filter(|(it, _)| is_chosen(it)).map(|(it, _)| it.public_key.clone()).collect();
        issued.retain(|(certificate, _)| keys.contains(&certificate.public_key));
        let serials = issued.iter().filter(|(_, is_revoked)| !is_revoked).flat_map(|(it, _)| hex::decode(&it.serial));
        entries.extend(serials.map(|serial| revocation(&serial, SystemTime::now())));
        self.write_revocations(entries, number + 1)?;
        Ok(issued.into_iter().map(|(certificate, _)| certificate).collect())
    }

    /// The list's entries, and its number.
    fn revocations(&self) -> Result<(Vec<RevokedCertParams>, u64), FileError> {
        let path = self.revocation_list();
        if !path.exists() && self.directory.join(ISSUED).exists() {
            return Err(FileError::new(&path, "is missing, and its revocations with it; copy it back from a member"));
        }
        let lists = path.exists().then(|| files::revocation_lists(&path)).transpose()?.unwrap_or_default();
        let (mut entries, mut number) = (Vec::new(), 0);
        for (_, list) in lists.iter().flat_map(|der| parse_x509_crl(der)) {
            number = number.max(list.crl_number().and_then(|number| u32::try_from(number).ok()).unwrap_or(0));
            let listed = list.iter_revoked_certificates();
            entries.extend(listed.map(|it| revocation(it.raw_serial(), it.revocation_date.to_datetime().into())));
        }
        Ok((entries, number.into()))
    }

    /// The list lasts as long as the CA, because it changes only when someone revokes.
    fn write_revocations(&self, revoked_certs: Vec<RevokedCertParams>, number: u64) -> Result<(), FileError> {
        let list = CertificateRevocationListParams {
            this_update: (SystemTime::now() - BACKDATED).into(),
            next_update: self.certificate.until.into(),
            crl_number: number.into(),
            issuing_distribution_point: None,
            revoked_certs,
            key_identifier_method: self
                .certificate
                .key_id
                .clone()
                .map_or(KeyIdMethod::Sha256, KeyIdMethod::PreSpecified),
        };
        write_over(&self.revocation_list(), list.signed_by(&self.issuer)?.pem()?)
    }
}

fn revocation(serial: &[u8], time: SystemTime) -> RevokedCertParams {
    let serial_number = SerialNumber::from_slice(serial);
    RevokedCertParams { serial_number, revocation_time: time.into(), reason_code: None, invalidity_date: None }
}

fn parameters(common_name: &str, until: SystemTime) -> Result<CertificateParams, FileError> {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    (parameters.not_before, parameters.not_after) = ((SystemTime::now() - BACKDATED).into(), until.into());
    parameters.serial_number = Some(SerialNumber::from_slice(&random_serial()?));
    Ok(parameters)
}

/// Positive and without a leading zero, so that it has one spelling.
fn random_serial() -> Result<[u8; 16], FileError> {
    let mut serial = [0; 16];
    PROVIDER.secure_random.fill(&mut serial).map_err(|_| FileError("there are no random numbers".into()))?;
    serial[0] = serial[0] & 0x3f | 0x40;
    Ok(serial)
}

/// With the library's default, P-384, a handshake takes many times as long, and a failover brings thousands at once.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

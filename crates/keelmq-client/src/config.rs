//! Where a client connects and as whom, as a TOML file or the environment says.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use keelmq_model::Reason;
use keelmq_proto::Dialer;
use keelmq_tls::{Files, Tls};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::options::{IBM_VARIABLES, variable};

const FILE_BYTES: u64 = 64 << 10;
const FILE_VARIABLE: &str = "KEELMQ_CLIENT_CONFIG";
const PASSWORD_VARIABLE: &str = "KEELMQ_PASSWORD";

/// Each field has a key in the file, such as `tls-ca`, and a variable, such as `KEELMQ_TLS_CA`. Any of the TLS fields
/// turns TLS on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ClientConfig {
    pub conn: Option<String>,
    /// A member's data directory. It goes before all the other fields.
    pub operator: Option<PathBuf>,
    /// Without it, the CAs of the system are trusted.
    pub tls_ca: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub tls_crl: Option<PathBuf>,
    pub tls_server_name: Option<String>,
    pub user: Option<String>,
    /// Without it, the password of `user` is that in `KEELMQ_PASSWORD`, if any.
    pub password_file: Option<PathBuf>,
}

impl ClientConfig {
    /// Paths in the file are relative to it.
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        // The parser's own report would quote the line, which may be a password that was put there by mistake.
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            invalid(format!("{path:?}, line {}: {}", before.matches('\n').count() + 1, error.message()))
        })?;
        let Self { operator, tls_ca, tls_cert, tls_key, tls_crl, password_file, .. } = &mut config;
        for relative in [operator, tls_ca, tls_cert, tls_key, tls_crl, password_file].into_iter().flatten() {
            if relative.as_os_str().is_empty() {
                return Err(invalid(format!("{path:?} has an empty path; name a file, or leave the setting out")));
            }
            *relative = path.with_file_name("").join(&relative);
        }
        Ok(config)
    }

    /// The variables, and then the file that `KEELMQ_CLIENT_CONFIG` names.
    pub fn from_environment() -> Result<Self> {
        let path = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let variables = Self {
            conn: variable("KEELMQ_CONN"),
            operator: path("KEELMQ_OPERATOR"),
            tls_ca: path("KEELMQ_TLS_CA"),
            tls_cert: path("KEELMQ_TLS_CERT"),
            tls_key: path("KEELMQ_TLS_KEY"),
            tls_crl: path("KEELMQ_TLS_CRL"),
            tls_server_name: variable("KEELMQ_TLS_SERVER_NAME"),
            user: variable("KEELMQ_USER"),
            password_file: path("KEELMQ_PASSWORD_FILE"),
        };
        let mut file = path(FILE_VARIABLE).map(|path| Self::read(&path)).transpose()?.unwrap_or_default();
        // IBM MQ's variables go before the file too.
        file.conn.take_if(|_| IBM_VARIABLES.map(variable).iter().any(Option::is_some));
        Ok(variables.or(file))
    }

    /// What to set or unset, so that another program's [`Self::from_environment`] gives the same.
    pub fn variables(&self) -> Vec<(&'static str, Option<OsString>)> {
        let path = |path: &Option<PathBuf>| Some(std::path::absolute(path.as_ref()?).ok()?.into());
        let text = |text: &Option<String>| text.clone().map(OsString::from);
        vec![
            ("KEELMQ_CONN", text(&self.conn)),
            ("KEELMQ_OPERATOR", path(&self.operator)),
            ("KEELMQ_TLS_CA", path(&self.tls_ca)),
            ("KEELMQ_TLS_CERT", path(&self.tls_cert)),
            ("KEELMQ_TLS_KEY", path(&self.tls_key)),
            ("KEELMQ_TLS_CRL", path(&self.tls_crl)),
            ("KEELMQ_TLS_SERVER_NAME", text(&self.tls_server_name)),
            ("KEELMQ_USER", text(&self.user)),
            ("KEELMQ_PASSWORD_FILE", path(&self.password_file)),
            (FILE_VARIABLE, None),
        ]
    }

    /// Fills in what is missing. One who names members or a user of their own does not become the other's operator.
    pub fn or(self, other: Self) -> Self {
        let is_own = self.conn.is_some() || self.user.is_some() || self.tls_cert.is_some();
        Self {
            operator: self.operator.or(other.operator.filter(|_| !is_own)),
            conn: self.conn.or(other.conn),
            tls_ca: self.tls_ca.or(other.tls_ca),
            tls_cert: self.tls_cert.or(other.tls_cert),
            tls_key: self.tls_key.or(other.tls_key),
            tls_crl: self.tls_crl.or(other.tls_crl),
            tls_server_name: self.tls_server_name.or(other.tls_server_name),
            user: self.user.or(other.user),
            password_file: self.password_file.or(other.password_file),
        }
    }

    pub fn with_files(self, Files { certificate, key, ca, crl }: Files) -> Self {
        Self { tls_cert: certificate, tls_key: key, tls_ca: ca, tls_crl: crl, ..self }
    }

    /// Fails if a path is not UTF-8.
    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self).map_err(|error| invalid(error.to_string()))
    }

    /// Reads the certificates and the password.
    pub fn dialer(&self) -> Result<Dialer> {
        if let Some(directory) = &self.operator {
            return Ok(Dialer::operator(directory));
        }
        let [certificate, key, ca, crl] =
            [&self.tls_cert, &self.tls_key, &self.tls_ca, &self.tls_crl].map(Clone::clone);
        let files = Files { certificate, key, ca, crl };
        let is_wanted = files != Files::default() || self.tls_server_name.is_some();
        let dialer = Dialer::new(is_wanted.then(|| load(files)).transpose()?);
        let dialer = self.tls_server_name.iter().fold(dialer, Dialer::server_name);
        match (&self.user, &self.password_file) {
            (Some(user), Some(path)) => Ok(dialer.signed_in(user, read_password(path)?)),
            (Some(user), None) => Ok(dialer.signed_in(user, std::env::var(PASSWORD_VARIABLE).unwrap_or_default())),
            (None, Some(path)) => Err(invalid(format!("the password in {path:?} needs a user; name one with --user"))),
            (None, None) => Ok(dialer),
        }
    }
}

pub(crate) fn load(files: Files) -> Result<Tls> {
    Tls::for_client(files).map_err(|error| Reason::SSL_INITIALIZATION_ERROR.because(error.to_string()))
}

fn invalid(cause: String) -> crate::Error {
    Reason::CHANNEL_CONFIG_ERROR.because(cause)
}

fn read_password(path: &Path) -> Result<String> {
    let text = read_text(path)?;
    match text.split(['\r', '\n']).filter(|line| !line.trim().is_empty()).collect::<Vec<_>>()[..] {
        [password] => Ok(password.into()),
        _ => Err(invalid(format!("{path:?} must have one line, the password"))),
    }
}

fn read_text(path: &Path) -> Result<String> {
    let (mut text, mut decoder) = (String::new(), DecodeReaderBytesBuilder::new());
    let decoder = decoder.utf8_passthru(true).strip_bom(true);
    let read = File::open(path).and_then(|file| decoder.build(file).take(FILE_BYTES + 1).read_to_string(&mut text));
    if read.map_err(|error| invalid(format!("{path:?} cannot be read: {error}")))? as u64 > FILE_BYTES {
        return Err(invalid(format!("{path:?} is larger than {} KiB", FILE_BYTES >> 10)));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, password: &str) -> Result<Dialer> {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("client.toml"), text).unwrap();
        std::fs::write(directory.path().join("password"), password).unwrap();
        ClientConfig::read(&directory.path().join("client.toml"))?.dialer()
    }

    #[test]
    fn a_password_is_read_beside_the_file_as_people_save_it_and_never_shown() {
        let dialer =
            read("\u{feff}user = 'app'\r\npassword-file = 'password'\r\n", "\u{feff} s3cret \r\n \r\n").unwrap();
        assert_eq!((dialer.user(), dialer.password()), ("app", " s3cret "));
        assert!(!format!("{dialer:?}").contains("s3cret"));
    }

    #[test]
    fn mistakes_are_named_without_the_secret() {
        for (text, password, cause) in [
            ("user = 'app'\npassword = 's3cret'", "", "line 2: unknown field `password`"),
            ("password-file = 'password'", "s3cret", "needs a user"),
            ("user = 'app'\npassword-file = 'password'", "app\ns3cret\n", "one line"),
            ("tls-ca = ''", "", "an empty path"),
            ("tls-ca = 'missing.crt'", "", "missing.crt\" cannot be read"),
        ] {
            let error = read(text, password).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
        }
    }

    #[test]
    fn naming_members_or_a_user_sets_an_inherited_operator_aside() {
        let inherited = ClientConfig { operator: Some("data".into()), ..ClientConfig::default() };
        assert_eq!(ClientConfig::default().or(inherited.clone()), inherited);
        let (conn, user) = (Some("h:1".to_owned()), Some("app".to_owned()));
        for own in [ClientConfig { conn, ..ClientConfig::default() }, ClientConfig { user, ..ClientConfig::default() }]
        {
            assert_eq!(own.clone().or(inherited.clone()), own);
        }
    }
}

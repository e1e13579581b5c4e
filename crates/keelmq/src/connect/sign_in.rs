//! The flags that say whom a client trusts, and who it is.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::SystemTime;

use anyhow::{Context, Result};
use keelmq_client::{ClientConfig, Dialer};

#[derive(clap::Args)]
#[command(next_help_heading = "Security")]
pub(super) struct SignIn {
    /// A TOML file with conn and the settings below, as `keelmq init` writes. It replaces their variables
    /// [env: KEELMQ_CLIENT_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    client_config: Option<PathBuf>,
    /// Use TLS, and trust the CAs in this PEM file [env: KEELMQ_TLS_CA]
    #[arg(long, global = true, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Sign in with this certificate [env: KEELMQ_TLS_CERT]
    #[arg(long, global = true, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key [env: KEELMQ_TLS_KEY]
    #[arg(long, global = true, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Refuse members whose certificates are in these revocation lists [env: KEELMQ_TLS_CRL]
    #[arg(long, global = true, value_name = "FILE")]
    tls_crl: Option<PathBuf>,
    /// The name in the members' certificates, if it is not the host that is called [env: KEELMQ_TLS_SERVER_NAME]
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Sign in as this user, with the password in --password-file or KEELMQ_PASSWORD, or at a prompt [env: KEELMQ_USER]
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// A file with the user's password on one line [env: KEELMQ_PASSWORD_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Connect as the operator, by the socket in this data directory of a running member [env: KEELMQ_OPERATOR]
    #[arg(long, global = true, value_name = "DIR", conflicts_with_all = ["conn", "ccdt", "user", "tls_cert"])]
    operator: Option<PathBuf>,
    /// A command may connect several times, but asks once.
    #[arg(skip)]
    dialer: OnceLock<Dialer>,
}

impl SignIn {
    pub(super) fn config(&self, conn: Option<String>) -> Result<ClientConfig> {
        let flags = ClientConfig {
            conn,
            operator: self.operator.clone(),
            tls_ca: self.tls_ca.clone(),
            tls_cert: self.tls_cert.clone(),
            tls_key: self.tls_key.clone(),
            tls_crl: self.tls_crl.clone(),
            tls_server_name: self.tls_server_name.clone(),
            user: self.user.clone(),
            password_file: self.password_file.clone(),
        };
        // A file names one identity, which must not be mixed with parts of another.
        Ok(flags.or(match &self.client_config {
            Some(path) => {
                let conn = std::env::var("KEELMQ_CONN").ok().filter(|list| !list.is_empty());
                ClientConfig::read(path)?.or(ClientConfig { conn, ..ClientConfig::default() })
            }
            None => ClientConfig::from_environment()?,
        }))
    }

    pub(super) fn set_user(&mut self, user: String, piped: Option<impl FnOnce() -> Result<String>>) -> Result<()> {
        self.user = Some(user.clone());
        let dialer = self.config(None)?.dialer()?;
        if let Some(read) = piped.filter(|_| dialer.password().is_empty()) {
            self.dialer = dialer.signed_in(user, read()?).into();
        }
        Ok(())
    }

    pub(super) fn dialer(&self, config: &ClientConfig) -> Result<Dialer> {
        if let Some(dialer) = self.dialer.get() {
            return Ok(dialer.clone());
        }
        let mut dialer = config.dialer()?;
        for expiry in dialer.tls().iter().flat_map(|tls| tls.expiries()).filter(|it| it.is_near(SystemTime::now())) {
            eprintln!("keelmq: {expiry}");
        }
        let user = dialer.user().to_owned();
        let lacks_proof = !user.is_empty() && dialer.password().is_empty() && config.tls_cert.is_none();
        // The prompt reads the terminal, so standard input may be a pipe of messages.
        if lacks_proof && std::io::stderr().is_terminal() {
            let password = rpassword::prompt_password(format!("Password for {user}: "));
            let password = password.context("cannot ask for the password; use --password-file or KEELMQ_PASSWORD")?;
            dialer = dialer.signed_in(user, password);
        }
        Ok(self.dialer.get_or_init(|| dialer).clone())
    }
}

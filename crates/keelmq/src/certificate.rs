//! `keelmq certificate`: keeps the CA that `keelmq init` has made.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Error, Result, bail, ensure};
use clap::ArgGroup;
use keelmq_client::ClientConfig;
use keelmq_model::parse_connection_list;
use keelmq_tls::private::write_new;
use keelmq_tls::{Authority, Certificate, Files, Holder, USUAL_LIFE};

pub(crate) const CLIENT_CONFIG: &str = "client.toml";
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub(crate) struct Life {
    /// How long certificates are valid, at most as long as the CA
    #[arg(long, value_name = "N", default_value_t = (USUAL_LIFE.as_secs() / DAY.as_secs()) as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    days: u32,
}

impl Life {
    pub(crate) fn duration(&self) -> Duration {
        DAY * self.days
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a key and a certificate for a user or a member
    #[command(group(ArgGroup::new("holder").required(true)))]
    Issue {
        /// The CA's directory
        #[arg(long, value_name = "DIR")]
        ca: PathBuf,
        /// For this user, with a client.toml
        #[arg(long, value_name = "NAME", group = "holder")]
        user: Option<String>,
        /// The members, for the user's client.toml
        #[arg(long, value_name = "LIST", conflicts_with = "qmgr")]
        conn: Option<String>,
        /// For a member of this queue manager
        #[arg(long, value_name = "NAME", group = "holder", requires = "host")]
        qmgr: Option<String>,
        /// A name or IP address at which the member is called. May be repeated
        #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "user")]
        host: Vec<String>,
        #[command(flatten)]
        life: Life,
        /// A directory for tls.key, tls.crt, ca.crt and ca.crl
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Replace certificates with new ones for the same keys. Whoever uses the files needs no restart
    Renew {
        /// The CA's directory
        #[arg(long, value_name = "DIR")]
        ca: PathBuf,
        /// The directory of the CA that issued them, if --ca takes its place
        #[arg(long, value_name = "DIR")]
        from: Option<PathBuf>,
        /// Certificates, or directories with a tls.crt
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
        /// Add this name or IP address to a member's certificate. May be repeated
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        host: Vec<String>,
        #[command(flatten)]
        life: Life,
    },
    /// Add a certificate to the CA's revocation list, with all others for the same key
    #[command(group(ArgGroup::new("which").required(true)))]
    Revoke {
        /// The CA's directory
        #[arg(long, value_name = "DIR")]
        ca: PathBuf,
        /// The certificate, or a directory with a tls.crt
        #[arg(group = "which")]
        path: Option<PathBuf>,
        /// All of this user's certificates
        #[arg(long, value_name = "NAME", group = "which")]
        user: Option<String>,
        /// The one with this serial number, as `keelmq certificate show` writes it
        #[arg(long, value_name = "HEX", group = "which")]
        serial: Option<String>,
    },
    /// Describe the certificates in a file, or all that a CA has issued
    #[command(group(ArgGroup::new("which").required(true)))]
    Show {
        /// A PEM file, or a directory with a tls.crt
        #[arg(group = "which")]
        path: Option<PathBuf>,
        /// The CA's directory
        #[arg(long, value_name = "DIR", group = "which")]
        ca: Option<PathBuf>,
    },
    /// Make a new CA, to take the place of an old one
    Authority {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

pub(crate) fn run(command: Command) -> Result<()> {
    match command {
        Command::Issue { ca, user, conn, qmgr, host, life, out } => {
            let holder = user.as_deref().map_or_else(|| Holder::member(&qmgr.unwrap_or_default(), &host), Holder::user);
            conn.as_deref().map(parse_connection_list).transpose()?;
            let config = out.join(CLIENT_CONFIG);
            ensure!(
                !config.exists(),
                "{config:?} exists already; use another directory, or `keelmq certificate renew`"
            );
            show(&Authority::open(&ca)?.issue(&holder.map_err(Error::msg)?, life.duration(), &out)?, false)?;
            if let Some(user) = user {
                write_client_config(&out, conn)?;
                eprintln!("Use it with --client-config {}.", quoted(&config));
                eprintln!("The queue manager must have the user: DEFINE USER('{user}'), and then SET AUTHREC.");
            }
        }
        Command::Renew { ca, from, paths, host, life } => {
            let (authority, former) = (Authority::open(&ca)?, Authority::open(from.as_ref().unwrap_or(&ca))?);
            for path in paths {
                show(&authority.renew_from(&former, &certificate_at(path), &host, life.duration())?, false)?;
            }
        }
        Command::Revoke { ca, path, user, serial } => revoke(&Authority::open(&ca)?, path, user, serial)?,
        Command::Show { ca: Some(ca), .. } => {
            Authority::open(&ca)?.issued()?.iter().try_for_each(|(it, is_revoked)| show(it, *is_revoked))?;
        }
        Command::Show { path, .. } => {
            Certificate::read(&certificate_at(path.unwrap_or_default()))?.iter().try_for_each(|it| show(it, false))?;
        }
        Command::Authority { out } => {
            Authority::create(&out)?;
            eprintln!("Add {} to every CA file before you renew anything with it.", quoted(&out.join("ca.crt")));
        }
    }
    Ok(())
}

fn revoke(authority: &Authority, path: Option<PathBuf>, user: Option<String>, serial: Option<String>) -> Result<()> {
    let given = path.map(|path| Certificate::read(&certificate_at(path))).transpose()?;
    let given = given.and_then(|chain| chain.into_iter().next());
    let holder = user.as_deref().map(Holder::user).transpose().map_err(Error::msg)?;
    let serial = serial.map(|serial| serial.replace(':', "").to_lowercase());
    let revoked = authority.revoke(|it| {
        given.as_ref() == Some(it)
            || serial.as_ref() == Some(&it.serial)
            || holder.is_some() && holder == Holder::of(it)
    })?;
    if revoked.is_empty() {
        bail!("this CA has issued no such certificate; `keelmq certificate show --ca DIR` lists those that it has");
    }
    revoked.iter().try_for_each(|certificate| show(certificate, true))?;
    let list = quoted(&authority.revocation_list());
    eprintln!("Nothing changes until you copy {list} over each member's --tls-crl. They need no restart.");
    Ok(())
}

fn certificate_at(path: PathBuf) -> PathBuf {
    Files::in_directory(&path).certificate.filter(|_| path.is_dir()).unwrap_or(path)
}

fn show(certificate: &Certificate, is_revoked: bool) -> Result<()> {
    let Certificate { subject, issuer, serial, hosts, since, until, .. } = certificate;
    let state = match until.duration_since(SystemTime::now()) {
        _ if is_revoked => "revoked".into(),
        Ok(left) => format!("{} days left", left.as_secs() / DAY.as_secs()),
        Err(_) => "expired".into(),
    };
    let [since, until] = [*since, *until].map(humantime::format_rfc3339_seconds);
    let hosts = if hosts.is_empty() { String::new() } else { format!("  hosts   {}\n", hosts.join(", ")) };
    let text =
        format!("{subject}\n  issuer  {issuer}\n  serial  {serial}\n{hosts}  valid   {since} to {until} ({state})");
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

pub(crate) fn write_client_config(directory: &Path, conn: Option<String>) -> Result<()> {
    let config = ClientConfig { conn, ..ClientConfig::default() }.with_files(Files::in_directory(Path::new("")));
    Ok(write_new(&directory.join(CLIENT_CONFIG), config.to_toml()?)?)
}

/// For a command that the user may paste.
pub(crate) fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| format!("{path:?}"), String::from)
}

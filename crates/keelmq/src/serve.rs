//! `keelmq serve`: one member, with its settings from flags, the environment and a TOML file, in that order.

mod ini;
mod logging;
mod start_up;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use keelmq_model::{check_name, parse_address};
use keelmq_server::{ReplicaSettings, Settings, Tuning};
use keelmq_tls::{Files, Template, Tls};
use serde::Deserialize;

use crate::text;
use start_up::StartUp;

const DEFAULT_LISTEN: &str = "127.0.0.1:1414";

#[derive(clap::Args, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Arguments {
    /// A TOML file with any of the settings below, under the same names
    #[arg(long, env = "KEELMQ_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// The queue manager's name
    #[arg(long, env = "KEELMQ_QMGR", value_name = "NAME")]
    qmgr: Option<String>,
    /// This member's name [default: a, if it is the only one]
    #[arg(long, env = "KEELMQ_NAME")]
    name: Option<String>,
    /// This member's data directory
    #[arg(long, env = "KEELMQ_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The address for clients and members [default: its entry in --members, or 127.0.0.1:1414]
    #[arg(long, env = "KEELMQ_LISTEN", value_name = "ADDR")]
    listen: Option<String>,
    /// The address for the web console, /healthz, /readyz and /status [default: none]
    #[arg(long, env = "KEELMQ_HTTP", value_name = "ADDR")]
    http: Option<String>,
    /// All 1, 3 or 5 members, as a=ADDR,b=ADDR,c=ADDR [default: this one alone]
    #[arg(long, env = "KEELMQ_MEMBERS", value_name = "LIST")]
    members: Option<Members>,
    /// Members of an existing queue manager, as ADDR,ADDR. This one waits for `keelmq member add`, and never forms one
    #[arg(long, env = "KEELMQ_JOIN", value_name = "LIST")]
    join: Option<String>,
    /// The member that is active whenever it can be [default: none]
    #[arg(long, env = "KEELMQ_PREFERRED", value_name = "NAME")]
    preferred: Option<String>,
    /// The first user, who is defined in group mqm unless the queue manager has ever had one [default: none]
    #[arg(long, env = "KEELMQ_ADMINISTRATOR", value_name = "USER")]
    administrator: Option<String>,
    /// An MQSC script that runs once for each new content. The file is watched
    #[arg(long, env = "KEELMQ_MQSC", value_name = "FILE")]
    mqsc: Option<PathBuf>,
    /// An IBM MQ ini file, for its AutoCluster and Variables stanzas. The settings below go before it
    #[arg(long, env = "KEELMQ_INI", value_name = "FILE")]
    ini: Option<PathBuf>,
    /// The uniform cluster to join, and the script's +AUTOCL+ [default: none]
    #[arg(long, env = "KEELMQ_UNIFORM_CLUSTER", value_name = "NAME")]
    uniform_cluster: Option<String>,
    /// The queue manager that is the uniform cluster's first full repository
    #[arg(long, env = "KEELMQ_REPOSITORY1_NAME", value_name = "NAME")]
    repository1_name: Option<String>,
    /// The first full repository's members
    #[arg(long, env = "KEELMQ_REPOSITORY1_CONNAME", value_name = "LIST")]
    repository1_conname: Option<String>,
    /// The queue manager that is the uniform cluster's second full repository
    #[arg(long, env = "KEELMQ_REPOSITORY2_NAME", value_name = "NAME")]
    repository2_name: Option<String>,
    /// The second full repository's members
    #[arg(long, env = "KEELMQ_REPOSITORY2_CONNAME", value_name = "LIST")]
    repository2_conname: Option<String>,
    /// Where other queue managers reach this one, and the script's +CONNAME+ [default: the members' addresses]
    #[arg(long, env = "KEELMQ_CONNAME", value_name = "LIST")]
    conname: Option<String>,
    /// This member's certificate chain, in PEM. Without one, it serves only this machine
    #[arg(long, env = "KEELMQ_TLS_CERT", hide_env_values = true, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "KEELMQ_TLS_KEY", hide_env_values = true, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The CAs of members, partners and applications, in PEM. All these files are read again when they change
    #[arg(long, env = "KEELMQ_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Revocation lists [default: none]
    #[arg(long, env = "KEELMQ_TLS_CRL", value_name = "FILE")]
    tls_crl: Option<PathBuf>,
    /// What the subject of a queue manager's certificate has [default: CN=qmgr:{qmgr}]
    #[arg(long, env = "KEELMQ_QMGR_SUBJECT", value_name = "TEMPLATE")]
    qmgr_subject: Option<String>,
    /// Names that HTTP requests may have as their Host, beyond addresses, localhost and the members' [default: none]
    #[arg(long, env = "KEELMQ_HTTP_HOST", value_name = "LIST")]
    http_host: Option<String>,
    /// [default: text]
    #[arg(long, env = "KEELMQ_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// error, warn, info, debug or trace [default: info]
    #[arg(long, env = "KEELMQ_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<String>,
    /// The most MiB of log between checkpoints. Less saves memory, and writes more to the store [default: as needed]
    #[arg(long, env = "KEELMQ_CHECKPOINT_MIB", value_name = "N")]
    checkpoint_mib: Option<u64>,
    /// MiB of log kept so that a member can return without a snapshot [default: 64]
    #[arg(long, env = "KEELMQ_KEEP_LOG_MIB", value_name = "N")]
    keep_log_mib: Option<u32>,
    /// Threads for sockets and decoding, beside the engine's [default: two fewer than the cores, up to 8; none below 4]
    #[arg(long, env = "KEELMQ_NETWORK_THREADS", value_name = "N")]
    network_threads: Option<u8>,
    /// Microseconds to stay awake after a write, if the disk is that quick. 0 saves CPU [default: 400; 0 on one core]
    #[arg(long, env = "KEELMQ_BUSY_WAIT_US", value_name = "N")]
    busy_wait_us: Option<u16>,
    /// Only read the settings and the script, and fail if they cannot be parsed
    #[arg(long)]
    #[serde(skip)]
    check: bool,
    /// End when standard input does, so that a child of `keelmq dev` cannot outlive it
    #[arg(long, hide = true)]
    #[serde(skip)]
    end_with_input: bool,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "members as \"a=ADDR,b=ADDR,c=ADDR\", a list of \"a=ADDR\", or a table of addresses")]
pub(crate) enum Members {
    Text(String),
    List(Vec<String>),
    Table(std::collections::BTreeMap<String, String>),
}

impl From<String> for Members {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl Members {
    pub(crate) fn parse(self) -> Result<Vec<(String, String)>> {
        let entries = match self {
            Self::Text(text) => text.split(',').filter(|entry| !entry.trim().is_empty()).map(String::from).collect(),
            Self::List(entries) => entries,
            Self::Table(table) => table.iter().map(|(name, address)| format!("{name}={address}")).collect(),
        };
        let parse = |entry: &String| {
            let (name, address) = entry.split_once('=').with_context(|| format!("{entry:?} is not NAME=ADDRESS"))?;
            Ok((member_name(name.trim())?, parse_address(address)?))
        };
        entries.iter().map(parse).collect::<Result<_>>().context("bad members")
    }
}

pub(crate) fn member_name(name: &str) -> Result<String> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    if !(1..=63).contains(&name.len()) || !name.bytes().all(allowed) {
        bail!("the member name {name:?} must be 1 to 63 letters, digits, dots, hyphens or underscores");
    }
    Ok(name.into())
}

#[derive(Clone, Copy, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
enum LogFormat {
    Text,
    Json,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let stop = crate::stop_signal()?;
    keelmq_faults::start();
    let arguments = arguments.with_file()?;
    if arguments.end_with_input {
        std::thread::spawn(|| {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            // As safe as any crash.
            crate::exit_at_once(1)
        });
    }
    logging::start(arguments.log_format.unwrap_or(LogFormat::Text), arguments.log_level.as_deref().unwrap_or("info"))?;
    if arguments.check {
        return arguments.settings().map(drop);
    }
    // Each client takes a descriptor or two, and the usual soft limit is 1024.
    let mut files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    files.current = files.maximum;
    if let Err(error) = rustix::process::setrlimit(rustix::process::Resource::Nofile, files) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    Ok(keelmq_server::serve(arguments.settings()?, stop).await?)
}

impl Arguments {
    /// Fills in from the file what the flags and the environment leave open.
    fn with_file(self) -> Result<Self> {
        let Some(path) = &self.config else { return Ok(self) };
        let file: Self = toml::from_str(&text::read_file(path)?).with_context(|| format!("in {}", path.display()))?;
        let beside_file = |relative: PathBuf| path.parent().unwrap_or(Path::new("")).join(relative);
        Ok(Self {
            qmgr: self.qmgr.or(file.qmgr),
            name: self.name.or(file.name),
            data: self.data.or(file.data.map(beside_file)),
            listen: self.listen.or(file.listen),
            http: self.http.or(file.http),
            members: self.members.or(file.members),
            join: self.join.or(file.join),
            preferred: self.preferred.or(file.preferred),
            administrator: self.administrator.or(file.administrator),
            mqsc: self.mqsc.or(file.mqsc.map(beside_file)),
            ini: self.ini.or(file.ini.map(beside_file)),
            uniform_cluster: self.uniform_cluster.or(file.uniform_cluster),
            repository1_name: self.repository1_name.or(file.repository1_name),
            repository1_conname: self.repository1_conname.or(file.repository1_conname),
            repository2_name: self.repository2_name.or(file.repository2_name),
            repository2_conname: self.repository2_conname.or(file.repository2_conname),
            conname: self.conname.or(file.conname),
            tls_cert: self.tls_cert.or(file.tls_cert.map(beside_file)),
            tls_key: self.tls_key.or(file.tls_key.map(beside_file)),
            tls_ca: self.tls_ca.or(file.tls_ca.map(beside_file)),
            tls_crl: self.tls_crl.or(file.tls_crl.map(beside_file)),
            qmgr_subject: self.qmgr_subject.or(file.qmgr_subject),
            http_host: self.http_host.or(file.http_host),
            log_format: self.log_format.or(file.log_format),
            log_level: self.log_level.or(file.log_level),
            checkpoint_mib: self.checkpoint_mib.or(file.checkpoint_mib),
            keep_log_mib: self.keep_log_mib.or(file.keep_log_mib),
            network_threads: self.network_threads.or(file.network_threads),
            busy_wait_us: self.busy_wait_us.or(file.busy_wait_us),
            ..self
        })
    }

    fn settings(self) -> Result<Settings> {
        let missing = |name: &str| {
            anyhow!("{name} is not set: pass --{name}, set KEELMQ_{}, or put it in --config", name.to_uppercase())
        };
        let queue_manager = self.qmgr.ok_or_else(|| missing("qmgr"))?;
        check_name(&queue_manager).map_err(|cause| anyhow!("bad qmgr: {cause}"))?;
        let files = Files { certificate: self.tls_cert, key: self.tls_key, ca: self.tls_ca, crl: self.tls_crl };
        let tls = tls(files, &queue_manager, self.qmgr_subject.as_deref())?;
        let members = self.members.map(Members::parse).transpose()?;
        let join = self.join.iter().flat_map(|list| list.split(',')).filter(|address| !address.trim().is_empty());
        let join = join.map(parse_address).collect::<Result<Vec<_>, _>>().context("bad join")?;
        let is_alone = members.is_none() && join.is_empty();
        let name = member_name(&self.name.or_else(|| is_alone.then(|| "a".into())).ok_or_else(|| missing("name"))?)?;
        let own_address = members.iter().flatten().find(|(member, _)| *member == name).map(|(_, address)| address);
        let listen = self.listen.as_ref().or(own_address).map_or(DEFAULT_LISTEN, String::as_str);
        let listen = parse_address(listen).context("bad listen")?;
        let mut tuning = Tuning::default();
        if let Some(mebibytes) = self.checkpoint_mib {
            if !(1..=48).contains(&mebibytes) {
                bail!("bad checkpoint-mib: {mebibytes} is not from 1 to 48");
            }
            tuning.checkpoint_bytes = mebibytes << 20;
        }
        tuning.keep_bytes = self.keep_log_mib.map_or(tuning.keep_bytes, |mebibytes| u64::from(mebibytes) << 20);
        tuning.busy_wait = self.busy_wait_us.map_or(tuning.busy_wait, |micros| Duration::from_micros(micros.into()));
        // One that joins knows only its own address.
        let knows_all = members.is_some() || is_alone;
        let members = members.unwrap_or_else(|| vec![(name.clone(), listen.clone())]);
        let start_up = StartUp {
            administrator: self.administrator,
            mqsc: self.mqsc,
            ini: self.ini,
            cluster: self.uniform_cluster,
            repository_names: [self.repository1_name, self.repository2_name],
            repository_connames: [self.repository1_conname, self.repository2_conname],
            conname: self.conname,
        };
        let scripts = start_up.scripts(&queue_manager, if knows_all { &members } else { &[] })?;
        Ok(Settings {
            replica: ReplicaSettings {
                queue_manager,
                directory: self.data.ok_or_else(|| missing("data"))?,
                members,
                name,
                join,
                preferred: self.preferred.as_deref().map(member_name).transpose().context("bad preferred")?,
                tls,
                tuning,
            },
            listen,
            http: self.http.as_deref().map(parse_address).transpose().context("bad http")?,
            http_hosts: self.http_host.iter().flat_map(|list| list.split(',')).map(|name| name.trim().into()).collect(),
            scripts,
            network_threads: self.network_threads.map_or_else(default_network_threads, usize::from),
        })
    }
}

/// Any one of the files asks for TLS, so a forgotten one is an error, and never plain text.
fn tls(files: Files, queue_manager: &str, subject: Option<&str>) -> Result<Option<Tls>> {
    let template =
        subject.map_or(Ok(Template::default()), str::parse).map_err(|cause| anyhow!("bad qmgr-subject: {cause}"))?;
    let needed = [("tls-cert", &files.certificate), ("tls-key", &files.key), ("tls-ca", &files.ca)];
    if files.crl.is_none() && needed.iter().all(|(_, file)| file.is_none()) {
        return Ok(None);
    }
    if let Some((name, _)) = needed.iter().find(|(_, file)| file.is_none()) {
        bail!("{name} is not set: TLS needs tls-cert, tls-key and tls-ca, which `keelmq init` makes");
    }
    Ok(Some(Tls::for_member(files, queue_manager, template)?))
}

/// The engine and the log keep a core each. Without cores to spare, more threads cost more in wake-ups than they gain.
fn default_network_threads() -> usize {
    match std::thread::available_parallelism().map_or(1, usize::from) {
        ..4 => 0,
        cores => (cores - 2).min(8),
    }
}

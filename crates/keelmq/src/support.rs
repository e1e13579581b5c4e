//! `keelmq support`: what someone who helps needs to see, in one file. It reads no message.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use flate2::write::GzEncoder;
use futures_util::future::join_all;
use keelmq_client::{Dialer, Options, Session};
use keelmq_model::ObjectKind::{ChannelStatus, Connection, ManagerStatus, QueueStatus, SubscriptionStatus};
use keelmq_model::attributes::{self, Setting, Type};
use keelmq_model::{DiagnoseRequest, DiagnoseResponse, Object, Reason, Refusal, StatusRequest, StatusResponse};
use keelmq_proto::root_cause;
use tokio::time::timeout;

use crate::{Connect, plain, status};

const PATIENCE: Duration = Duration::from_secs(30);

/// Each file, and what is displayed in it.
const DISPLAYS: &[(&str, &str)] = &[
    ("definitions/queue-manager", "QMGR"),
    ("definitions/queues", "QUEUE(*)"),
    ("definitions/channels", "CHANNEL(*)"),
    ("definitions/topics", "TOPIC(*)"),
    ("definitions/subscriptions", "SUB(*)"),
    ("definitions/processes", "PROCESS(*)"),
    ("definitions/namelists", "NAMELIST(*)"),
    ("definitions/users", "USER(*)"),
    ("definitions/channel-rules", "CHLAUTH(*)"),
    ("definitions/authorities", "AUTHREC"),
    ("status/queue-manager", "QMSTATUS"),
    ("status/queues", "QSTATUS(*)"),
    ("status/channels", "CHSTATUS(*)"),
    ("status/connections", "CONN(*) TYPE(ALL)"),
    ("status/subscriptions", "SBSTATUS(*)"),
    ("status/cluster", "CLUSQMGR(*)"),
];

/// The free text of definitions that is kept. People write passwords and customers' data into the rest.
const KEPT_TEXT: &str = "ADDRESS ALTDATE ALTTIME CHANNEL CHLAUTH CLNTUSER CLUSDATE CLUSTIME CONNAME CRDATE CRTIME \
                         ENTITY MCAUSER PROFILE QMID QMNAME SSLCERTI SSLCIPH SSLPEER SUBID SUBUSER TOPICSTR VERSION";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The file to make, or - for standard output [default: keelmq-support-TIME.tar.gz]
    file: Option<PathBuf>,
    #[command(flatten)]
    connect: Connect,
}

#[derive(Default)]
struct Bundle {
    files: BTreeMap<String, String>,
    missing: Vec<String>,
}

pub(crate) async fn run(Arguments { file, connect }: Arguments) -> Result<()> {
    let now = SystemTime::now();
    let time = humantime::format_rfc3339_seconds(now).to_string();
    let folder = format!("keelmq-support-{}", time.replace([':', '-'], ""));
    let path = file.unwrap_or_else(|| format!("{folder}.tar.gz").into());
    if path.as_os_str() == "-" {
        ensure!(!stdout().is_terminal(), "the bundle is not text; send standard output to a file");
        return Ok(Bundle::gather(&connect, &time).await?.write(stdout(), &folder, now)?);
    }
    ensure!(!path.exists(), "{} exists; name another file", path.display());
    let cannot_write = || format!("cannot write {}", path.display());
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref());
    // Only its owner can read it, and it gets its name once it is whole.
    let mut output = tempfile::NamedTempFile::new_in(directory).with_context(cannot_write)?;
    Bundle::gather(&connect, &time).await?.write(&mut output, &folder, now).with_context(cannot_write)?;
    output.persist_noclobber(&path).map_err(|failure| failure.error).with_context(cannot_write)?;
    Ok(writeln!(stdout(), "{}", path.display())?)
}

/// `what` follows the verb. That nothing matches is no failure.
pub(crate) async fn display(session: &Session, what: &str) -> Result<Vec<Object>, Refusal> {
    const NONE_FOUND: [Reason; 3] =
        [Reason::UNKNOWN_OBJECT_NAME, Reason::CHL_STATUS_NOT_FOUND, Reason::CHLAUTH_NOT_FOUND];
    let command = keelmq_mqsc::command(&format!("DISPLAY {what}"));
    match session.command(command.map_err(|error| Reason::COMMAND_FAILED.because(error.to_string()))?).await {
        Err(refusal) if NONE_FOUND.contains(&refusal.reason()) => Ok(Vec::new()),
        shown => shown,
    }
}

/// With the status of all members as that one sees it.
async fn ask_member(dialer: &Dialer, address: &str) -> Result<(DiagnoseResponse, StatusResponse)> {
    let (mut client, failed) = (dialer.connect(address).await?, |status| anyhow!(root_cause(&status)));
    let own = client.diagnose(DiagnoseRequest {}).await.map_err(failed)?.into_inner();
    Ok((own, client.status(StatusRequest {}).await.map_err(failed)?.into_inner()))
}

impl Bundle {
    async fn gather(connect: &Connect, time: &str) -> Result<Self> {
        let mut bundle = Self::default();
        let status = bundle.add_members(connect).await?;
        // An election is worth waiting for.
        let sound = status.members.iter().filter(|member| member.problem.is_empty()).count();
        if status.awaiting.is_empty() || sound > status.members.len() / 2 {
            let options = connect.options()?.administrative().application("keelmq support");
            if let Err(refusal) = bundle.add_displays(options.stay_at(&status.queue_manager)).await {
                bundle.missing.push(format!("definitions and status: {refusal}"));
            }
        } else {
            bundle.missing.push("definitions and status, which need an active member".into());
        }
        let missing: String = bundle.missing.iter().map(|it| format!("Missing: {}\n", plain::escaped(it))).collect();
        eprint!("{missing}");
        let heading = format!("Made at {time} by keelmq {}.\n", env!("CARGO_PKG_VERSION"));
        bundle.files.insert("summary.txt".into(), heading + &status::table(&status) + &missing);
        Ok(bundle)
    }

    async fn add_members(&mut self, connect: &Connect) -> Result<StatusResponse> {
        let dialer = connect.dialer()?;
        let (address, status) = dialer.ask_status(&connect.addresses().await?).await?;
        let mut addresses = BTreeSet::from([address]);
        // An operator reaches only its own member.
        if !dialer.is_operator() {
            addresses.extend(connect.addresses_only_of(&status.queue_manager).await?);
            addresses.extend(status.members.iter().map(|member| member.address.clone()));
        }
        let answers = join_all(addresses.iter().map(|address| timeout(PATIENCE, ask_member(&dialer, address)))).await;
        let (mut heard, mut failures) = (BTreeSet::new(), BTreeMap::new());
        for (address, answer) in addresses.iter().zip(answers) {
            match answer.map_err(anyhow::Error::from).flatten() {
                Ok((DiagnoseResponse { member, metrics, log }, view)) => {
                    let folder = member.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
                    let view = format!("{:#}\n", keelmq_server::status_json(&view));
                    let files = [("metrics.txt", metrics), ("log.txt", log), ("status.json", view)];
                    self.files.extend(files.map(|(name, text)| (format!("members/{folder}/{name}"), text)));
                    heard.insert(member);
                }
                Err(error) => _ = failures.insert(address, format!("{address}: {error:#}")),
            }
        }
        ensure!(!heard.is_empty(), "{}", plain::escaped(&failures.into_values().collect::<Vec<_>>().join("; ")));
        for member in status.members.iter().filter(|member| !heard.contains(&member.name)) {
            let cause = failures.get(&member.address).map_or("run this on its machine too", String::as_str);
            self.missing.push(format!("member {}: {cause}", member.name));
        }
        Ok(status)
    }

    async fn add_displays(&mut self, options: Options) -> Result<(), Refusal> {
        let session = options.connect_timeout(PATIENCE).reconnect_deadline(Some(PATIENCE)).connect().await?;
        for (file, what) in DISPLAYS {
            match display(&session, &format!("{what} ALL")).await {
                Ok(objects) => {
                    let lines = objects.into_iter().map(|it| format!("{}\n", keelmq_mqsc::object_json(&redacted(it))));
                    self.files.insert(format!("{file}.jsonl"), lines.collect());
                }
                Err(refusal) => self.missing.push(format!("{file}: {refusal}")),
            }
        }
        session.close().await
    }

    fn write(&self, output: impl Write, folder: &str, time: SystemTime) -> std::io::Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(output, flate2::Compression::default()));
        for (name, text) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o600);
            header.set_mtime(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs());
            archive.append_data(&mut header, format!("{folder}/{name}"), text.as_bytes())?;
        }
        archive.into_inner()?.finish()?.flush()
    }
}

/// Text is left out unless it is known to be harmless, so that a new attribute cannot leak.
fn redacted(mut object: Object) -> Object {
    let kind = object.kind();
    let is_status = matches!(kind, QueueStatus | ChannelStatus | Connection | ManagerStatus | SubscriptionStatus);
    for (keyword, value) in &mut object.attributes {
        let is_kept = match attributes::find(kind, keyword).map(|row| row.r#type) {
            Some(Type::Text { .. }) => is_status || KEPT_TEXT.split(' ').any(|kept| kept == keyword),
            known => known.is_some(),
        };
        if !is_kept && Setting::of(value).is_some_and(|setting| !setting.text().is_empty()) {
            *value = "(left out)".into();
        }
    }
    object
}

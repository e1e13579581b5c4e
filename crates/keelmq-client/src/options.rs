use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use keelmq_model::{ObjectKind, connection_name};
use keelmq_proto::Dialer;

use crate::table::{Entry, Table, path_of_url};
use crate::{ClientConfig, Result, Session, TlsFiles, config};

/// Where `keelmq dev` listens.
pub const DEV_ADDRESSES: &str = "127.0.0.1:1414,127.0.0.1:1415,127.0.0.1:1416";
pub(crate) const IBM_VARIABLES: [&str; 4] = ["MQSERVER", "MQCCDTURL", "MQCHLLIB", "MQCHLTAB"];

/// What happened to a session's connection. Calls just wait meanwhile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    Reconnecting {
        cause: String,
    },
    Reconnected {
        address: String,
        gap: Duration,
    },
    /// The session has begun anew, usually at another queue manager. If it was `rebalanced`, no call is affected.
    /// Otherwise `from` is gone, and this follows a `Reconnecting`.
    Moved {
        from: String,
        to: String,
        address: String,
        gap: Duration,
        rebalanced: bool,
    },
}

impl std::fmt::Display for Event {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Reconnecting { cause } => write!(formatter, "reconnecting: {cause}"),
            Self::Reconnected { address, gap } => write!(formatter, "reconnected to {address} after {gap:.0?}"),
            Self::Moved { from, to, address, .. } => write!(formatter, "moved from {from} to {to} at {address}"),
        }
    }
}

/// How to connect.
#[derive(Clone)]
pub struct Options {
    pub(crate) table: Table,
    dialer: Dialer,
    /// Those of the entries that the other options select.
    addresses: Vec<String>,
    /// A queue manager, or with `any` a group.
    name: String,
    any: bool,
    stays_at: Option<String>,
    pub(crate) channel: String,
    pub(crate) application: String,
    pub(crate) connect_timeout: Duration,
    pub(crate) reconnect_deadline: Option<Duration>,
    pub(crate) close_timeout: Duration,
    pub(crate) stop_at_first_refusal: bool,
    pub(crate) fail_if_quiescing: bool,
    pub(crate) administrative: bool,
    pub(crate) on_callers_runtime: bool,
    pub(crate) on_event: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Options {
    /// Takes `h1:1414,h2:1414` or `h1(1414),h2(1414)`. Naming any one member is enough while that member is up.
    pub fn new(connection_list: &str) -> Result<Self> {
        Table::of_list(connection_list).map(Self::with_table)
    }

    /// Connects as a JSON client channel definition table says. Changes to the file are noticed at each connect.
    pub fn channel_table(path: impl Into<PathBuf>) -> Result<Self> {
        Table::read(path.into()).map(Self::with_table)
    }

    fn with_table(table: Table) -> Self {
        let program = std::env::current_exe().unwrap_or_default();
        let options = Self {
            table,
            dialer: Dialer::default(),
            addresses: Vec::new(),
            name: String::new(),
            any: false,
            stays_at: None,
            channel: String::new(),
            application: variable("MQAPPLNAME")
                .unwrap_or_else(|| program.file_name().unwrap_or_default().to_string_lossy().into()),
            connect_timeout: Duration::from_secs(30),
            reconnect_deadline: Some(Duration::from_secs(1800)),
            close_timeout: Duration::from_secs(5),
            stop_at_first_refusal: false,
            fail_if_quiescing: false,
            administrative: false,
            on_callers_runtime: false,
            on_event: Arc::new(drop),
        };
        options.with_addresses()
    }

    /// Connects by the socket in a member's data directory, as its operator, who may do anything.
    pub fn operator(directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        let socket = directory.join(keelmq_proto::OPERATOR_SOCKET).display().to_string();
        Self::with_table(Table::of_one_member(socket)).with_dialer(Dialer::operator(directory))
    }

    /// For a member's own use, with [`Dialer::through`]. Errors call the member `name`.
    pub fn inside(name: String, dialer: Dialer) -> Self {
        Self::with_table(Table::of_one_member(name)).with_dialer(dialer)
    }

    /// [`Self::from_config`] of the `KEELMQ_` variables, and the file that `KEELMQ_CLIENT_CONFIG` names.
    pub fn from_environment() -> Result<Self> {
        Self::from_config(&ClientConfig::from_environment()?)
    }

    /// If that names no members, it uses the first that is set of `MQSERVER`, `MQCCDTURL`, and `MQCHLLIB` with
    /// `MQCHLTAB`, or else `keelmq dev`.
    pub fn from_config(config: &ClientConfig) -> Result<Self> {
        let options = match (&config.operator, &config.conn) {
            (Some(directory), _) => Self::operator(directory),
            (None, Some(list)) => Self::new(list)?,
            (None, None) => Self::from_ibm_variables()?,
        };
        Ok(options.with_dialer(config.dialer()?))
    }

    fn from_ibm_variables() -> Result<Self> {
        match IBM_VARIABLES.map(variable) {
            [Some(server), ..] => Self::new(&server),
            [_, Some(url), ..] => Self::channel_table(path_of_url(&url)?),
            [.., None, None] => Self::new(DEV_ADDRESSES),
            [.., directory, file] => Self::channel_table(
                Path::new(&directory.unwrap_or_default()).join(file.as_deref().unwrap_or("AMQCLCHL.TAB")),
            ),
        }
    }

    /// Uses TLS, and checks each member's certificate against the host that it is called at. The files are read
    /// again when they change. Without TLS, only this machine's members can be reached.
    pub fn tls(self, files: TlsFiles) -> Result<Self> {
        Ok(Self { dialer: self.dialer.with_tls(Some(config::load(files)?)), ..self })
    }

    /// The name that members' certificates must have, in place of the host that each is called at.
    pub fn tls_server_name(self, name: impl Into<String>) -> Self {
        Self { dialer: self.dialer.server_name(name), ..self }
    }

    /// Signs in by password.
    pub fn user(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { dialer: self.dialer.signed_in(user, password), ..self }
    }

    /// Takes its TLS and credentials from `dialer`.
    pub fn with_dialer(self, dialer: Dialer) -> Self {
        Self { dialer, ..self }
    }

    /// For calls to [`Self::addresses`] outside a session. It keeps to the strictest of the channel table's entries.
    pub fn dialer(&self) -> Result<Dialer> {
        let entries = self.entries()?;
        let strictest = entries.iter().rev().max_by_key(|entry| (!entry.peer_name.is_empty(), entry.needs_tls));
        strictest.map_or_else(|| Ok(self.dialer.clone()), |entry| self.dialer_for(entry))
    }

    /// An entry that asks for TLS gets it, if need be with the CAs of the system.
    pub(crate) fn dialer_for(&self, entry: &Entry) -> Result<Dialer> {
        let mut dialer = self.dialer.clone().channel(&entry.channel).peer_name(&entry.peer_name);
        if entry.needs_tls && dialer.tls().is_none() {
            dialer = dialer.with_tls(Some(config::load(TlsFiles::default())?));
        }
        Ok(dialer)
    }

    /// The name that a session gives. Only a password or a certificate proves one.
    pub(crate) fn user_name(&self) -> String {
        Some(self.dialer.user().into())
            // A member's account says nothing about its callers.
            .filter(|user: &String| !user.is_empty() || self.dialer.is_inside())
            .or(variable("USER"))
            .unwrap_or_default()
    }

    /// The members to try, as `host:port`. There are none if [`Self::check`] fails.
    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    /// Some of [`Self::addresses`], with their channel, as a value for `MQSERVER` to hand to another program.
    pub fn as_mqserver(&self, addresses: &[String]) -> Result<String> {
        let entries = self.entries()?;
        let entry = entries.iter().find(|entry| addresses.first().is_some_and(|first| entry.addresses.contains(first)));
        let channel = entry.map(|entry| entry.channel.as_str()).filter(|name| !name.is_empty());
        let channel = channel.or(ObjectKind::ServerConnectionChannel.template()).unwrap_or_default();
        Ok(format!("{channel}/TCP/{}", connection_name(addresses)))
    }

    /// Fails as a connect would, if the channel table has no usable entry for these options.
    pub fn check(&self) -> Result<()> {
        self.entries().map(drop)
    }

    /// `NAME` takes only the queue manager of that name. `*GROUP` takes any that the channel table lists under
    /// `GROUP`, and `*` any that it lists without a name, or that is in the connection list.
    ///
    /// A session that takes any queue manager moves to another when its own is gone, or asks it to. With a channel
    /// table, so does one that gives no name.
    pub fn queue_manager(self, name: impl Into<String>) -> Self {
        let name = name.into();
        let (name, any) = name.trim().strip_prefix('*').map_or((name.trim(), false), |group| (group, true));
        Self { name: name.into(), any, ..self }.with_addresses()
    }

    /// Of the queue managers that the other options allow, takes only this one, or with a blank name the first that
    /// answers. The session never moves.
    pub fn stay_at(self, queue_manager: impl Into<String>) -> Self {
        Self { stays_at: Some(queue_manager.into()), ..self }
    }

    /// The server-connection channel. With a channel table, only the entries of that name are used.
    pub fn channel(self, name: impl Into<String>) -> Self {
        Self { channel: name.into(), ..self }.with_addresses()
    }

    pub(crate) fn entries(&self) -> Result<Vec<Arc<Entry>>> {
        self.table.select(&self.name, &self.channel)
    }

    /// Blank if any will do.
    pub(crate) fn required_name(&self) -> &str {
        let asked = if self.any { "" } else { &self.name };
        self.stays_at.as_deref().filter(|name| !name.is_empty()).unwrap_or(asked)
    }

    /// A script of commands must not run half on one queue manager and half on another.
    pub(crate) fn is_movable(&self) -> bool {
        !self.administrative && self.stays_at.is_none() && (self.any || self.name.is_empty() && self.table.is_file())
    }

    fn with_addresses(self) -> Self {
        let addresses = self.entries().iter().flatten().flat_map(|entry| entry.addresses.clone()).collect();
        Self { addresses, ..self }
    }

    /// The name in the descriptors of this session's messages, by which a uniform cluster spreads sessions.
    /// The default is `MQAPPLNAME`, or else the program's.
    pub fn application(self, name: impl Into<String>) -> Self {
        Self { application: name.into(), ..self }
    }

    /// How long the first connect waits for an active member: 30 s by default, and at most 3 s if no member answers.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        Self { connect_timeout: timeout, ..self }
    }

    /// How long one outage may last before the session ends with 2556: 30 minutes by default, or for ever.
    pub fn reconnect_deadline(self, deadline: Option<Duration>) -> Self {
        Self { reconnect_deadline: deadline, ..self }
    }

    /// How long closing or dropping the session waits for what is in flight: 5 s by default.
    pub fn close_timeout(self, timeout: Duration) -> Self {
        Self { close_timeout: timeout, ..self }
    }

    /// After a refused send, refuses all later ones too, until [`Session::flush`]. What arrives then has no gaps.
    pub fn stop_at_first_refusal(self) -> Self {
        Self { stop_at_first_refusal: true, ..self }
    }

    /// Makes opens, puts and gets fail with 2161 while the queue manager is quiescing. Commits still work.
    pub fn fail_if_quiescing(self) -> Self {
        Self { fail_if_quiescing: true, ..self }
    }

    /// Makes a session that only runs commands, and can connect while the queue manager is quiescing.
    pub fn administrative(self) -> Self {
        Self { administrative: true, ..self }
    }

    /// Does the session's I/O on the caller's runtime, and not on the library's thread, which saves a thread switch
    /// for each call. If that runtime is ever blocked for seconds, the open unit of work is backed out.
    pub fn on_callers_runtime(self) -> Self {
        Self { on_callers_runtime: true, ..self }
    }

    /// Calls `handler` from the session's background task, so it must not block.
    pub fn on_event(self, handler: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { on_event: Arc::new(handler), ..self }
    }

    pub async fn connect(self) -> Result<Session> {
        Session::connect_with(self).await
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

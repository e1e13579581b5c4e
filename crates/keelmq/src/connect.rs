//! The flags of every command that is a client.

mod sign_in;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use keelmq_client::{ClientConfig, Dialer, Options};

use sign_in::SignIn;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connect {
    /// The members, as h1:1414,h2:1414 or 'h1(1414),h2(1414)' [default: KEELMQ_CONN, MQSERVER, the table in
    /// MQCCDTURL or MQCHLLIB and MQCHLTAB, or else those of `keelmq dev`]
    #[arg(long, global = true, value_name = "LIST")]
    conn: Option<String>,
    /// A JSON client channel definition table
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "conn")]
    ccdt: Option<PathBuf>,
    /// Take only this queue manager; or with '*GROUP' or '*' take any, and move to another when it is gone
    #[arg(long = "qmgr", global = true, value_name = "NAME")]
    wanted_qmgr: Option<String>,
    /// The server-connection channel
    #[arg(long = "channel", global = true, value_name = "NAME")]
    client_channel: Option<String>,
    #[command(flatten)]
    sign_in: SignIn,
}

impl Connect {
    pub(crate) fn options(&self) -> Result<Options> {
        self.options_for(None)
    }

    /// The value of --qmgr.
    pub(crate) fn queue_manager(&self) -> Option<&str> {
        self.wanted_qmgr.as_deref()
    }

    /// For the -u of IBM's programs. `piped` reads the password, unless a file or a variable has it.
    pub(crate) fn sign_in_as(&mut self, user: String, piped: Option<impl FnOnce() -> Result<String>>) -> Result<()> {
        self.sign_in.set_user(user, piped)
    }

    /// The options of a command that tells its user about reconnects.
    pub(crate) fn reporting_options(&self) -> Result<Options> {
        self.reporting_options_for(None)
    }

    pub(crate) fn names_queue_manager(&self) -> bool {
        self.wanted_qmgr.is_some()
    }

    /// What the flags, the file and the variables come to.
    pub(crate) fn config(&self) -> Result<ClientConfig> {
        let config = self.sign_in.config(self.conn.clone())?;
        Ok(ClientConfig { operator: config.operator.filter(|_| self.ccdt.is_none()), ..config })
    }

    /// For a command that talks to members, and needs no session.
    pub(crate) fn dialer(&self) -> Result<Dialer> {
        Ok(self.options()?.dialer()?)
    }

    /// The addresses for a command that talks to members, and needs no session.
    pub(crate) async fn addresses(&self) -> Result<Vec<String>> {
        match self.wanted_qmgr.as_deref().map(str::trim).filter(|name| !name.is_empty() && !name.starts_with('*')) {
            Some(name) => self.addresses_of(name).await,
            None => Ok(self.options()?.addresses().to_vec()),
        }
    }

    /// The addresses at which this queue manager answers, since a connection list may have several.
    pub(crate) async fn addresses_of(&self, queue_manager: &str) -> Result<Vec<String>> {
        Ok(self.survey(queue_manager).await?.0)
    }

    /// The same, with its members that are down too, unless those could be another queue manager's.
    pub(crate) async fn addresses_only_of(&self, queue_manager: &str) -> Result<Vec<String>> {
        let (own, is_mixed) = self.survey(queue_manager).await?;
        Ok(if is_mixed { own } else { self.options()?.addresses().to_vec() })
    }

    /// Where this queue manager answers, and whether any other does.
    async fn survey(&self, queue_manager: &str) -> Result<(Vec<String>, bool)> {
        let (mut own, mut others, mut is_mixed) = (Vec::new(), Vec::new(), false);
        let (options, dialer) = (self.options()?, self.dialer()?);
        for answer in join_all(options.addresses().chunks(1).map(|address| dialer.ask_status(address))).await {
            match answer {
                Ok((address, status)) if status.queue_manager == queue_manager => own.push(address),
                Ok((address, status)) => {
                    is_mixed = true;
                    others.push(format!("{address} is of {}", status.queue_manager));
                }
                Err(failure) => others.push(failure.to_string()),
            }
        }
        ensure!(!own.is_empty(), "cannot find queue manager {queue_manager}: {}", others.join("; "));
        Ok((own, is_mixed))
    }

    fn options_for(&self, queue_manager: Option<&str>) -> Result<Options> {
        let config = self.config()?;
        let options = match &self.ccdt {
            Some(path) => Options::channel_table(path)?,
            None => Options::from_config(&config)?,
        };
        let options = options.with_dialer(self.sign_in.dialer(&config)?);
        let options = options.queue_manager(queue_manager.or(self.wanted_qmgr.as_deref()).unwrap_or_default());
        let options = options.channel(self.client_channel.as_deref().unwrap_or_default());
        options.check()?;
        Ok(options)
    }

    /// For a command that may name its queue manager without the flag.
    pub(crate) fn reporting_options_for(&self, queue_manager: Option<&str>) -> Result<Options> {
        Ok(self.options_for(queue_manager)?.on_event(|event| eprintln!("keelmq: {event}")))
    }
}

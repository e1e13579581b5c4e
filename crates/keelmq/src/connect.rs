//! The flags of every command that is a client.

use std::path::PathBuf;

use anyhow::Result;
use keelmq_client::Options;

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
}

impl Connect {
    pub(crate) fn options(&self) -> Result<Options> {
        self.options_for(None)
    }

    /// The options of a command that tells its user about reconnects.
    pub(crate) fn reporting_options(&self) -> Result<Options> {
        self.reporting_options_for(None)
    }

    fn options_for(&self, queue_manager: Option<&str>) -> Result<Options> {
        let variable = std::env::var("KEELMQ_CONN").ok().filter(|list| !list.is_empty());
        let options = match (&self.ccdt, self.conn.as_ref().or(variable.as_ref())) {
            (Some(path), _) => Options::channel_table(path)?,
            (None, Some(list)) => Options::new(list)?,
            (None, None) => Options::from_environment()?,
        };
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

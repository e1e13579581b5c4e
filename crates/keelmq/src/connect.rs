//! The flags of every command that is a client.

use anyhow::Result;
use keelmq_client::{Event, Options};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connect {
    /// The members, as h1:1414,h2:1414 or 'h1(1414),h2(1414)' [default: MQSERVER, or else those of `keelmq dev`]
    #[arg(long, global = true, value_name = "LIST", env = "KEELMQ_CONN")]
    conn: Option<String>,
}

impl Connect {
    pub(crate) fn options(&self) -> Result<Options> {
        Ok(self.conn.as_deref().map_or_else(Options::from_environment, Options::new)?)
    }

    /// The options of a command that tells its user about reconnects.
    pub(crate) fn reporting_options(&self) -> Result<Options> {
        Ok(self.options()?.on_event(|event| match event {
            Event::Reconnecting { cause } => eprintln!("keelmq: reconnecting: {cause}"),
            Event::Reconnected { address, gap } => eprintln!("keelmq: reconnected to {address} after {gap:.0?}"),
            _ => {}
        }))
    }
}

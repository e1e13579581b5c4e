//! `keelmq mqsc`: runmqsc's syntax, flags, layout and exit codes.

mod check;
mod direct;
mod printer;
mod prompt;
mod remote;
mod script;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use keelmq_client::Options;
use keelmq_client::blocking::Session;
use keelmq_model::{Refusal, connection_name};
use keelmq_mqsc::{Statement, Transcript};

use crate::{Connect, text};
use printer::Printer;
use prompt::Prompt;
use script::Script;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The queue manager, as with --qmgr. With -w, the one at the other end of the channels
    qmgr: Option<String>,
    /// Read the commands from a file [default: standard input]
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Do not echo the commands
    #[arg(short = 'e', long)]
    no_echo: bool,
    /// Write a line of JSON for each command
    #[arg(long)]
    json: bool,
    /// Change nothing, and show what the commands would change, and what would be ignored or refused
    #[arg(long, conflicts_with_all = ["verify", "wait"])]
    check: bool,
    /// With --check, connect to nothing, and start from a new queue manager
    #[arg(long, requires = "check")]
    offline: bool,
    /// Check only the syntax, and connect to nothing
    #[arg(short, long, conflicts_with = "wait")]
    verify: bool,
    /// Send the commands through channels, and wait so long for each answer
    #[arg(short, long, value_name = "SECONDS", requires = "qmgr", value_parser = clap::value_parser!(u64).range(1..=999_999))]
    wait: Option<u64>,
    /// With -w, the queue manager to connect to
    #[arg(short = 'm', value_name = "NAME", requires = "wait", conflicts_with = "wanted_qmgr")]
    via: Option<String>,
    /// Give +NAME+ a value, beside +QMNAME+, +CONNAME+ and +AUTOCL+
    #[arg(long, value_name = "NAME=VALUE", value_parser = script::parse_insert)]
    insert: Vec<(String, String)>,
    /// As --user, but if standard input is not a terminal, its first line is the password
    #[arg(short = 'u', value_name = "USER", conflicts_with_all = ["user", "operator"])]
    runmqsc_user: Option<String>,
    /// Accepted for runmqsc's sake: this is always a client
    #[arg(short = 'c')]
    _client: bool,
    #[arg(short = 'n', hide = true)]
    edits_table: bool,
    #[arg(short = 'x', hide = true)]
    is_for_mainframe: bool,
    #[command(flatten)]
    connect: Connect,
}

/// Where the commands go.
trait Runner {
    fn queue_manager(&self) -> String;
    /// `UNICLUS`, once the commands so far have run. Blank if that is not known.
    fn uniform_cluster(&mut self) -> Result<String> {
        Ok(String::new())
    }
    /// The session that knows the names of the objects.
    fn session(&self) -> Option<Rc<Session>> {
        None
    }
    fn run(&mut self, statement: Statement) -> Result<()>;
    /// Writes out the answers to all the commands so far.
    fn settle(&mut self) -> Result<()>;
    /// Returns the exit code.
    fn finish(&mut self) -> Result<u8>;
}

/// Returns the exit code.
pub(crate) fn run(mut arguments: Arguments) -> Result<u8> {
    ensure!(
        !arguments.edits_table,
        "-n edits a binary channel table; define the CLNTCONN channels, and run `keelmq ccdt`"
    );
    ensure!(!arguments.is_for_mainframe, "-x is for z/OS, and KeelMQ's channels lead only to KeelMQ");
    let is_piped = arguments.file.as_ref().is_none_or(|path| path.as_os_str() == "-");
    let is_typed = is_piped && io::stdin().is_terminal();
    let mut input = text::open(arguments.file.as_deref())?;
    if let Some(user) = arguments.runmqsc_user.take() {
        let password = || if is_piped { first_line(&mut input) } else { first_line(&mut text::open(None)?) };
        arguments.connect.sign_in_as(user, (!io::stdin().is_terminal()).then_some(password))?;
    }
    let (mut runner, addresses) = arguments.runner(!arguments.no_echo && !is_typed)?;
    let mut script = Script::new(arguments.insert, connection_name(&addresses));
    let fed = match is_typed {
        true => Prompt::new(runner.session())?.feed(&mut script, &mut *runner),
        false => script.feed(&mut input, &mut *runner),
    };
    // Commands that were sent before the input failed have run.
    runner.settle().and(fed)?;
    runner.finish()
}

pub(crate) fn first_line(input: &mut text::Input) -> Result<String> {
    let line = text::read_line(input, 1024).context("cannot read the password from standard input")?;
    String::from_utf8(line.unwrap_or_default()).ok().context("the password on standard input is not UTF-8 text")
}

impl Arguments {
    /// With the addresses that `+CONNAME+` stands for.
    fn runner(&self, echo: bool) -> Result<(Box<dyn Runner>, Vec<String>)> {
        let (named, flagged) = (self.qmgr.as_deref(), self.connect.queue_manager());
        let name = named.or(flagged).unwrap_or("QM1");
        let printer = |name: &str| Printer::new(name, echo, self.json);
        let imagined = || vec!["localhost:1414".to_owned()];
        if self.verify {
            return Ok((Box::new(printer(name)?), imagined()));
        } else if self.offline {
            return Ok((Box::new(check::Checker::offline(name, self.json)?), imagined()));
        }
        if let Some(wait) = self.wait.map(Duration::from_secs) {
            let session = self.connect(self.connect.reporting_options_for(self.via.as_deref())?)?;
            return Ok((Box::new(remote::Remote::new(session, wait, || printer(name))?), Vec::new()));
        }
        ensure!(named.is_none() || flagged.is_none(), "name the queue manager once, with or without --qmgr");
        let options = self.connect.reporting_options_for(named)?.administrative();
        let addresses = options.addresses().to_vec();
        if self.check {
            return Ok((Box::new(check::Checker::connect(options, name, self.json)?), addresses));
        }
        let session = self.connect(options)?;
        let printer = printer(&session.queue_manager())?;
        Ok((Box::new(direct::Direct::new(session, printer)), addresses))
    }

    /// Scripts look for the id of a failure on standard output.
    fn connect(&self, options: Options) -> Result<Session, Refusal> {
        Session::connect_with(options).inspect_err(|refusal| {
            if !self.json {
                // The error itself follows on standard error.
                let _ = io::Write::write_all(&mut io::stdout(), Transcript::unconnected(refusal).as_bytes());
            }
        })
    }
}

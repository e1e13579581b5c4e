//! `keelmq dump`: the definitions as MQSC, with dmpmqcfg's flags.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use keelmq_access::ObjectType;
use keelmq_client::blocking::Session;
use keelmq_engine::Rehearsal;
use keelmq_model::{Command, Object, ObjectKind, Refusal, Verb};
use keelmq_mqsc::{Dump, Style};

use crate::{Connect, mqsc, plain, programs, text};

/// It has no name or time, so that equal queue managers have equal dumps.
const HEADING: &str = "* The definitions of a KeelMQ queue manager. `keelmq mqsc` loads them.\n";
const EXIT_INCOMPLETE: u8 = 10;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The same as --qmgr
    #[arg(short = 'm', value_name = "NAME", conflicts_with = "wanted_qmgr")]
    qmgr: Option<String>,
    /// Write default values and unchanged system objects too
    #[arg(short, long)]
    all: bool,
    /// Only objects with this name, in which a final * matches any ending, and their records
    #[arg(short, long, default_value = "*")]
    name: String,
    /// Only objects of this type, such as queue, channel or topic, and their records
    #[arg(short, long, default_value = "all")]
    r#type: String,
    /// Only this part
    #[arg(short = 'x', long, value_enum, ignore_case = true, default_value = "all")]
    only: Part,
    #[arg(short = 'o', long, value_enum, ignore_case = true, default_value = "mqsc")]
    format: Format,
    /// Leave out the hashes of passwords. A user that is loaded without one has no password
    #[arg(long)]
    no_passwords: bool,
    /// Give no warnings
    #[arg(short = 'z', long)]
    quiet: bool,
    /// As --user, but if standard input is not a terminal, its first line is the password
    #[arg(short = 'u', value_name = "USER", conflicts_with_all = ["user", "operator"])]
    dmpmqcfg_user: Option<String>,
    /// Accepted for dmpmqcfg's sake: this is always a client
    #[arg(short = 'c', value_name = "default", value_parser = ["default"], hide_possible_values = true)]
    _client: Option<String>,
    #[command(flatten)]
    connect: Connect,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    All,
    Object,
    Authrec,
    Chlauth,
    Sub,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// An attribute on each line
    Mqsc,
    /// A command on each line
    #[value(name = "1line")]
    OneLine,
}

/// Returns the exit code.
pub(crate) fn run(mut arguments: Arguments) -> Result<u8> {
    let r#type = programs::object_type(&arguments.r#type);
    ensure!(r#type.is_some() || arguments.r#type.eq_ignore_ascii_case("all"), "-t takes all, {}", programs::TYPES);
    if let Some(user) = arguments.dmpmqcfg_user.take() {
        let password = || mqsc::first_line(&mut text::open(None)?);
        arguments.connect.sign_in_as(user, (!io::stdin().is_terminal()).then_some(password))?;
    }
    let options = arguments.connect.reporting_options_for(arguments.qmgr.as_deref())?.administrative();
    let session = Session::connect_with(options)?;
    let mut trial = Rehearsal::new(&session.queue_manager())?;
    let commands = commands(&session, &trial, Dump { all: arguments.all }, !arguments.no_passwords)?;
    let style = if arguments.format == Format::OneLine { Style::OneLine } else { Style::Lines };
    let warn = |text: String| (!arguments.quiet).then(|| eprintln!("keelmq: {}", plain::escaped(&text)));
    let (mut script, mut code, mut has_hash) = (HEADING.to_owned(), 0, false);
    for command in &commands {
        // All are tried, since each may need earlier ones.
        let tried = trial.run(command);
        if !arguments.wants(command, r#type) {
            continue;
        }
        let Some(text) = keelmq_mqsc::write(command, style) else {
            script += &omission(command);
            warn(format!("{} is left out, because MQSC cannot write one of its texts", title(command)));
            code = EXIT_INCOMPLETE;
            continue;
        };
        script += &text;
        has_hash |= command.attributes.contains_key("PWHASH");
        if let Some(Err(refusal)) = tried {
            warn(format!("a new queue manager would refuse {}: {refusal}", title(command)));
        }
    }
    if has_hash {
        warn("the dump has hashes of passwords; keep it private, or pass --no-passwords".into());
    }
    plain::ignore_broken_pipe(io::stdout().write_all(script.as_bytes()).map_err(Into::into)).map(|()| code)
}

/// Every stored object, as it is stored, with how busy each queue is.
pub(crate) fn definitions(session: &Session, with_hashes: bool) -> Result<Vec<Object>, Refusal> {
    session.command(Command {
        verb: Verb::Display.into(),
        kind: ObjectKind::QueueManager.into(),
        definitions: true,
        keywords: Vec::from_iter(with_hashes.then(|| "PWHASH".into())),
        ..Command::default()
    })
}

/// `fresh` is a new queue manager.
pub(crate) fn commands(
    session: &Session,
    fresh: &Rehearsal,
    dump: Dump,
    with_hashes: bool,
) -> Result<Vec<Command>, Refusal> {
    Ok(dump.commands(&definitions(session, with_hashes)?, &Vec::from_iter(fresh.objects().cloned())))
}

fn title(command: &Command) -> String {
    format!("{} {:.64}", command.kind().noun(), command.name)
}

fn omission(command: &Command) -> String {
    format!("* Left out: {}\n", plain::escaped(&title(command)))
}

impl Arguments {
    fn wants(&self, command: &Command, r#type: Option<ObjectType>) -> bool {
        let (part, own_type) = match command.kind() {
            ObjectKind::AuthorityRecord => (Part::Authrec, ObjectType::from_word(command.text("OBJTYPE"))),
            ObjectKind::ChannelRule => (Part::Chlauth, Some(ObjectType::Channel)),
            ObjectKind::Subscription => (Part::Sub, None),
            kind => (Part::Object, ObjectType::of(kind)),
        };
        [Part::All, part].contains(&self.only)
            && (r#type.is_none() || r#type == own_type)
            && self.name.strip_suffix('*').map_or(command.name == self.name, |start| command.name.starts_with(start))
    }
}

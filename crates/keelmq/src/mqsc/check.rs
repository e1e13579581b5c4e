//! `--check`: commands run on a copy of the definitions, in this process.

use std::io::{self, BufWriter, Stdout, Write};

use anyhow::{Context, Result};
use keelmq_client::blocking::Session;
use keelmq_client::{DEV_ADDRESSES, Options};
use keelmq_engine::Rehearsal;
use keelmq_model::{ObjectKind, check_name};
use keelmq_mqsc::{Action, Check, Statement};
use keelmq_server::password;

use super::Runner;
use crate::{block_on, dump, plain};

/// Stands for the hash of every PASSWORD, since a real one takes long, and is never the same twice.
const SOME_HASH: &str =
    "$argon2id$v=19$m=19456,t=2,p=1$AAAAAAAAAAAAAAAAAAAAAA$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

pub(super) struct Checker {
    rehearsal: Rehearsal,
    queue_manager: String,
    check: Check,
    json: bool,
    output: BufWriter<Stdout>,
}

impl Checker {
    pub(super) fn offline(name: &str, json: bool) -> Result<Self> {
        check_name(name).map_err(anyhow::Error::msg)?;
        Self::new(Rehearsal::new(name)?, name.into(), "a new queue manager", json)
    }

    /// A queue manager that was asked for must answer, or the report would be about something else.
    pub(super) fn connect(options: Options, name: &str, json: bool) -> Result<Self> {
        let dialer = options.dialer()?;
        if options.addresses().join(",") == DEV_ADDRESSES
            && block_on(async { Ok(dialer.ask_status(options.addresses()).await.map(drop)?) }).is_err()
        {
            eprintln!("keelmq: no queue manager answers, so the commands are checked against a new one");
            return Self::offline(name, json);
        }
        let objects = Session::connect_with(options)
            .and_then(|session| dump::definitions(&session, true).map(|objects| (objects, session.queue_manager())));
        let (objects, name) =
            objects.context("cannot read the definitions; --offline checks against a new queue manager")?;
        Self::new(Rehearsal::of(objects)?, name, "queue manager", json)
    }

    fn new(rehearsal: Rehearsal, queue_manager: String, what: &str, json: bool) -> Result<Self> {
        let mut output = BufWriter::new(io::stdout());
        if !json {
            writeln!(output, "Checking against {what} {}.\n", plain::escaped(&queue_manager))?;
        }
        Ok(Self { rehearsal, queue_manager, check: Check::default(), json, output })
    }
}

impl Runner for Checker {
    fn queue_manager(&self) -> String {
        self.queue_manager.clone()
    }

    fn uniform_cluster(&mut self) -> Result<String> {
        let manager = self.rehearsal.objects().find(|object| object.kind() == ObjectKind::QueueManager);
        Ok(manager.map_or("", |manager| manager.text("UNICLUS")).into())
    }

    fn run(&mut self, mut statement: Statement) -> Result<()> {
        let result = match &mut statement.action {
            Action::Comment | Action::End => return Ok(()),
            Action::Run(command) => {
                password::conceal(command, |_| Ok(SOME_HASH.into()))?;
                self.rehearsal.run(command)
            }
            _ => None,
        };
        let finding = self.check.judge(&statement, result);
        let text = if self.json { plain::escaped(&finding.json().to_string()) + "\n" } else { finding.text() };
        Ok(self.output.write_all(text.as_bytes())?)
    }

    fn settle(&mut self) -> Result<()> {
        Ok(self.output.flush()?)
    }

    fn finish(&mut self) -> Result<u8> {
        if !self.json {
            self.output.write_all(self.check.summary().as_bytes())?;
        }
        self.settle().map(|()| self.check.exit_code())
    }
}

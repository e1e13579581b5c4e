//! Starting programs, only from the allowed directories, and reporting how they end.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use keelmq_client::ClientConfig;

pub(super) struct Launcher {
    /// As given. They are resolved at each start, since a link to the current release may be changed.
    pub(super) allowed: Vec<PathBuf>,
    /// The value of `MQSERVER` for the programs.
    pub(super) server: String,
    /// They sign in as the monitor does.
    pub(super) config: ClientConfig,
}

impl Launcher {
    /// A relative name is looked for in each allowed directory, and never in `PATH`.
    pub(super) fn resolve(&self, program: &str) -> Result<PathBuf> {
        let path = (self.allowed.iter().find_map(|directory| directory.join(program).canonicalize().ok()))
            .with_context(|| format!("there is no program {program:?} in an allowed directory"))?;
        let contains = |directory: &Path| directory.canonicalize().is_ok_and(|directory| path.starts_with(directory));
        ensure!(
            self.allowed.iter().any(|directory| contains(directory)),
            "{path:?} is outside the allowed directories"
        );
        ensure!(path.is_file(), "{path:?} is not a file");
        Ok(path)
    }

    /// Starts the program that the first word names. The future waits for it, and says whether it succeeded.
    pub(super) fn start(
        &self,
        words: &[String],
        queue: &str,
        input: Stdio,
    ) -> Result<impl Future<Output = bool> + use<>> {
        let (program, arguments) = words.split_first().context("no program is named")?;
        let path = self.resolve(program)?;
        let mut command = Command::new(&path);
        // Its own process group keeps a Ctrl-C that is meant for the monitor from it.
        command.arg0(program).args(arguments).stdin(input).process_group(0);
        for (name, value) in self.config.variables() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.env("MQSERVER", &self.server).env_remove("KEELMQ_CONN");
        let mut child =
            tokio::process::Command::from(command).spawn().with_context(|| format!("cannot start {path:?}"))?;
        let name = format!("{path:?} for queue {queue:?}, process {}", child.id().unwrap_or_default());
        eprintln!("Started {name}.");
        Ok(async move {
            let status = child.wait().await;
            match &status {
                Ok(status) if status.success() => eprintln!("Finished {name}."),
                Ok(status) => eprintln!("keelmq: {name}, failed with {status}"),
                Err(error) => eprintln!("keelmq: cannot wait for {name}: {error}"),
            }
            status.is_ok_and(|status| status.success())
        })
    }
}

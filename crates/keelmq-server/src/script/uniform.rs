//! The commands that join a queue manager to a uniform cluster.

use keelmq_model::attributes::Setting;
use keelmq_model::{Command, ObjectKind, Verb};
use keelmq_mqsc::Action;

use super::{Inserts, ScriptError, statements};

/// For a script that defines no cluster receiver.
const DEFAULT_RECEIVER: &str =
    "DEFINE CHANNEL(+AUTOCL+.+QMNAME+) CHLTYPE(CLUSRCVR) CLUSTER(+AUTOCL+) CONNAME(+CONNAME+) REPLACE";

/// IBM MQ's AutoCluster settings.
pub struct UniformCluster {
    pub name: String,
    /// The name and `CONNAME` of each full repository. With none, the script must join the cluster by itself.
    pub repositories: Vec<(String, String)>,
}

impl UniformCluster {
    /// The MQSC that follows `script`.
    pub(super) fn commands(&self, script: &str, queue_manager: &str, inserts: &Inserts) -> Result<String, ScriptError> {
        let cluster = &self.name;
        let mut commands = vec![format!("ALTER QMGR UNICLUS('{cluster}')")];
        let own = self.receiver(script, queue_manager, inserts);
        let template = if own.is_some() { script } else { DEFAULT_RECEIVER };
        if own.is_none() && !self.repositories.is_empty() {
            commands.push(DEFAULT_RECEIVER.into());
        }
        for (repository, address) in &self.repositories {
            if repository == queue_manager {
                commands.push(format!("ALTER QMGR REPOS('{cluster}')"));
                continue;
            }
            let channel = self.receiver(template, repository, inserts).filter(|theirs| own.as_ref() != Some(theirs));
            let cause = || {
                format!("no channel to {repository}: define a CLUSRCVR whose name has +QMNAME+ and fits 20 characters")
            };
            let channel = channel.ok_or_else(|| ScriptError { line: None, cause: cause() })?;
            commands.push(format!(
                "DEFINE CHANNEL('{channel}') CHLTYPE(CLUSSDR) CLUSTER('{cluster}') CONNAME('{address}') REPLACE"
            ));
        }
        Ok(commands.join("\n"))
    }

    /// The name of the cluster receiver that the script defines when it runs on this queue manager.
    fn receiver(&self, script: &str, queue_manager: &str, inserts: &Inserts) -> Option<String> {
        let is_receiver = |command: &Command| {
            let cluster = command.attributes.get("CLUSTER").and_then(Setting::of).map(Setting::text);
            (command.verb(), command.kind(), cluster)
                == (Verb::Define, ObjectKind::ClusterReceiverChannel, Some(&self.name))
        };
        // Only the name matters here. A missing address is reported when the command is read.
        let mut inserts = inserts.clone();
        inserts.entry("CONNAME".into()).or_insert_with(|| "localhost".into());
        statements(script, queue_manager, &inserts).into_iter().find_map(|statement| match statement.action {
            Action::Run(command) if is_receiver(&command) => Some(command.name),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Script;

    const RECEIVER: &str = "DEFINE CHANNEL(to.+QMNAME+) CHLTYPE(CLUSRCVR) CLUSTER(+AUTOCL+) CONNAME(+CONNAME+)";

    fn parse(text: &str, queue_manager: &str, conname: Option<&str>) -> Result<Vec<Command>, String> {
        let repositories = vec![("A".into(), "a(1)".into()), ("B".into(), "b(1),b(2)".into())];
        let cluster = UniformCluster { name: "Shop".into(), repositories };
        let inserts = conname.map(|conname| ("CONNAME".into(), conname.into())).into_iter().collect();
        let script = Script::parse(text, queue_manager, inserts, Some(&cluster));
        script.map(|script| script.commands).map_err(|error| error.to_string())
    }

    #[test]
    fn a_repository_joins_the_other_and_the_rest_join_both() {
        let expected = [
            "DEFINE CHANNEL(TO.A) CHLTYPE(CLUSRCVR) CLUSTER('Shop') CONNAME('h(1)')",
            "ALTER QMGR UNICLUS('Shop')",
            "ALTER QMGR REPOS('Shop')",
            "DEFINE CHANNEL(TO.B) CHLTYPE(CLUSSDR) CLUSTER('Shop') CONNAME('b(1),b(2)') REPLACE",
        ];
        assert_eq!(parse(RECEIVER, "A", Some("h(1)")).unwrap(), expected.map(|it| keelmq_mqsc::command(it).unwrap()));
        let names: Vec<_> = parse("", "C", Some("h(1)")).unwrap().into_iter().map(|command| command.name).collect();
        assert_eq!(names, ["", "Shop.C", "Shop.A", "Shop.B"]);
    }

    #[test]
    fn what_cannot_be_worked_out_is_named() {
        assert!(parse(&RECEIVER.replace("+QMNAME+", "ME"), "C", Some("h")).unwrap_err().contains("has +QMNAME+"));
        for text in [RECEIVER, ""] {
            assert!(parse(text, "C", None).unwrap_err().contains("pass --conname"));
        }
    }
}

//! SUSPEND and RESUME QMGR, and REFRESH and RESET CLUSTER.

use bytes::Bytes;
use keelmq_cluster::Kind;
use keelmq_model::{Command, Reason, Refusal, Verb};

use super::status;
use crate::leader::Leader;
use crate::leader::table::Table;

impl Leader {
    pub(crate) fn control_cluster(&mut self, command: &Command) -> Result<(), Refusal> {
        self.tend_repository();
        let verb = command.verb();
        match verb {
            Verb::Refresh => return self.cluster.repository.refresh(&command.name, command.text("REPOS") == "YES"),
            Verb::Reset => {
                let (owner, identity) = self.named_member(command)?;
                return self.cluster.repository.force_remove(&command.name, &owner, identity);
            }
            _ => {}
        }
        let clusters = self.named_clusters(command.text("CLUSTER"), command.text("CLUSNL"));
        let is_known =
            |cluster: &&String| self.cluster.roles.contains_key(*cluster) || self.cluster.suspended.contains(*cluster);
        if let Some(cluster) = clusters.iter().find(|cluster| !is_known(cluster)) {
            return Err(
                Reason::UNKNOWN_OBJECT_NAME.because(format!("{} is not in cluster {cluster}", self.manager.name))
            );
        }
        if clusters.is_empty() {
            return Err(Reason::UNKNOWN_OBJECT_NAME.because("CLUSTER or CLUSNL must name at least one cluster"));
        }
        for cluster in clusters {
            self.journal.write_row(Table::Suspensions, cluster.as_bytes(), (verb == Verb::Suspend).then(Bytes::new));
            if verb == Verb::Suspend {
                self.cluster.suspended.insert(cluster);
            } else {
                self.cluster.suspended.remove(&cluster);
            }
        }
        self.cluster.advertise_again();
        Ok(())
    }

    fn named_member(&self, command: &Command) -> Result<(String, Option<u64>), Refusal> {
        let (name, id) = (command.text("QMNAME"), command.text("QMID"));
        let mut receivers = self.cluster.repository.all(Kind::Receiver, "");
        match receivers.find(|record| status::manager_id(record) == id) {
            _ if id.is_empty() => Ok((name.into(), None)),
            Some(record) => Ok((record.owner.clone(), Some(record.identity))),
            None => Err(Reason::UNKNOWN_OBJECT_NAME.because(format!("no queue manager has QMID({id})"))),
        }
    }
}

//! Clusters of queue managers.

mod balancing;
mod moving;
mod repositories;
mod simulation;
mod uniform;

use keelmq_model::{Binding, Message, Reason, Target};

use super::network::{Network, SESSION};

/// Cluster C, whose full repositories are QM1 and QM2. Each receiver is named like `TO.QM1`.
pub(super) fn cluster(count: usize) -> Network {
    let mut network = Network::new(count);
    ["QM1", "QM2"].into_iter().for_each(|at| network.mqsc(at, "ALTER QMGR REPOS(C)"));
    for number in 1..=count {
        network.enter(&format!("QM{number}"), "CLUSTER(C)", if number == 1 { "QM2" } else { "QM1" });
    }
    network.wait(1000);
    network
}

/// Cluster C of four, with a queue Q at QM1 and QM2, which QM3 has used.
fn two_instances(attributes: &str) -> Network {
    let mut network = cluster(4);
    ["QM1", "QM2"].into_iter().for_each(|at| network.mqsc(at, &format!("DEFINE QLOCAL(Q) CLUSTER(C) {attributes}")));
    network.mqsc("QM3", "DISPLAY ROUTE(Q)");
    network
}

impl Network {
    /// Defines a queue manager's cluster receiver, and its sender to a full repository.
    pub(super) fn enter(&mut self, at: &str, clusters: &str, repository: &str) {
        for (kind, name) in [("CLUSRCVR", at), ("CLUSSDR", repository)] {
            let host = name.to_lowercase();
            self.mqsc(at, &format!("DEFINE CHANNEL(TO.{name}) CHLTYPE({kind}) CONNAME('{host}') {clusters}"));
        }
    }

    /// Sends messages to Q, and says how many of them each queue manager gets.
    #[track_caller]
    fn spread(&mut self, from: &str, count: usize) -> String {
        self.send(from, "Q", &vec!["x"; count].join(" "));
        self.clear_all()
    }

    /// Empties each instance of Q, and gives the depths that they had. A dash stands for no instance.
    fn clear_all(&mut self) -> String {
        self.settle();
        let depths = self.worlds.iter_mut().map(|world| match world.mqsc(SESSION, "DISPLAY QLOCAL(Q) CURDEPTH") {
            Ok(shown) => {
                world.mqsc(SESSION, "CLEAR QLOCAL(Q)").unwrap();
                shown.objects[0].integer("CURDEPTH").to_string()
            }
            Err(_) => "-".into(),
        });
        depths.collect::<Vec<_>>().join(" ")
    }

    /// Opens Q for output, and gives the handle and the queue manager that it is bound to.
    fn open_output(&mut self, at: &str, binding: Binding) -> (u64, String) {
        let handle = self[at].state(SESSION).open_output("Q", Target { binding: binding.into(), ..Target::default() });
        self.settle();
        self[at].outcome(SESSION, handle).unwrap();
        (handle, self[at].state(SESSION).target(handle).map(|target| target.bound_to.clone()).unwrap_or_default())
    }

    fn send_through(&mut self, at: &str, handle: u64, message: impl Into<Message>) -> Result<(), Reason> {
        let number = self[at].state(SESSION).put_through(handle, message.into(), false, None).0;
        self.settle();
        self[at].outcome(SESSION, number)
    }
}

//! Channels between two or three queue managers, defined by hand.

mod control;
mod delivery;
mod entrances;
mod names;
mod partners;

use keelmq_content::headers::DeadLetterHeader;

use super::calls::text;
use super::network::Network;

const STATUS: &str = "CHSTATUS(QM1.QM2)";

/// A running channel with these attributes at its ends, and a queue Q at QM2 that QM1 knows by the same name.
fn pair(sender: &str, receiver: &str) -> Network {
    let mut network = Network::new(2);
    network.join("QM1", "QM2", sender, receiver);
    network.mqsc("QM1", "DEFINE QREMOTE(Q) RNAME(Q) RQMNAME(QM2)");
    network.mqsc("QM2", "DEFINE QLOCAL(Q)");
    network
}

/// The words `0` to `count - 1`.
pub(super) fn numbers(count: usize) -> String {
    (0..count).map(|number| number.to_string()).collect::<Vec<_>>().join(" ")
}

impl Network {
    /// Removes the dead letters, and gives the body, the reason and the address of each.
    pub(super) fn dead_letters(&mut self, at: &str) -> String {
        let letters = self.take_all(at, "SYSTEM.DEAD.LETTER.QUEUE").into_iter().map(|letter| {
            let (header, message) = DeadLetterHeader::unwrap(&letter).unwrap();
            format!("{:.8} {} {}@{}", text(&message), header.reason, header.queue, header.queue_manager)
        });
        letters.collect::<Vec<_>>().join(", ")
    }
}

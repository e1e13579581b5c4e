//! How a hello is shown: without its password, that password's hash, or its session's secret.

use std::fmt;

use crate::{Hello, Proof};

impl fmt::Debug for Hello {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { session, epoch, welcomed_epoch, user, channel, peer, proof, handles, holds, .. } = self;
        let mut shown = formatter.debug_struct("Hello");
        shown.field("session", session).field("epoch", epoch).field("welcomed_epoch", welcomed_epoch);
        shown.field("user", user).field("channel", channel).field("peer", peer).field("proof", proof);
        shown.field("handles", handles).field("holds", holds).finish_non_exhaustive()
    }
}

impl fmt::Debug for Proof {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = formatter.debug_struct("Proof");
        shown.field("standing", &self.standing()).field("subject", &self.subject).field("issuer", &self.issuer);
        shown.field("queue_manager", &self.queue_manager).field("password", &self.password()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hello_is_shown_without_its_secrets() {
        let proof = Some(Proof { password_hash: "hidden".into(), ..Proof::default() });
        let hello =
            Hello { user: "app".into(), password: "hidden".into(), secret: "hidden".into(), proof, ..Hello::default() };
        let shown = format!("{hello:?}");
        assert!(shown.contains("app") && !shown.contains("hidden"), "{shown}");
    }
}

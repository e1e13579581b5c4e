//! When a start-up script runs: once per content, whichever member is active, and again if its file changes back.

use bytes::Bytes;
use keelmq_engine::Engine;
use tokio::sync::watch;

use super::Script;

#[derive(Clone)]
pub struct Scripts {
    /// Defines the first user.
    administrator: Option<Script>,
    script: watch::Receiver<Option<Script>>,
    /// The digests of what this member's file has had, since one was last seen to be in force. A script that has run
    /// before runs again only to replace one of these. Otherwise it is an outdated copy, which a failover must not
    /// bring back.
    earlier: Vec<Bytes>,
}

impl Scripts {
    /// The sender takes the script as its file changes.
    pub fn new(administrator: Option<Script>, script: Option<Script>) -> (Self, watch::Sender<Option<Script>>) {
        let (sender, script) = watch::channel(script);
        (Self { administrator, script, earlier: Vec::new() }, sender)
    }

    /// What a member that has become active must run.
    pub(crate) fn due_at_first(&mut self, engine: &Engine) -> Vec<Script> {
        let administrator = self.administrator.as_ref().filter(|_| !engine.has_had_users()).cloned();
        self.script.mark_changed();
        administrator.into_iter().chain(self.due(engine)).collect()
    }

    /// For every member, now and then.
    pub(crate) fn due(&mut self, engine: &Engine) -> Option<Script> {
        let current = self.script.borrow_and_update();
        let script = current.as_ref()?;
        let turn = |digest: &Bytes| engine.scripts_run().iter().position(|run| run == digest);
        let own_turn = turn(&script.digest);
        if own_turn.is_some() && own_turn >= self.earlier.iter().filter_map(turn).max() {
            self.earlier = vec![script.digest.clone()];
        } else if current.has_changed() {
            self.earlier.retain(|digest| *digest != script.digest && turn(digest).is_some());
            self.earlier.push(script.digest.clone());
            return engine.is_active().then(|| script.clone());
        }
        None
    }
}

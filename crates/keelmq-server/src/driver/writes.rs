//! Puts background work on the store in the order in which the driver starts it.

use std::sync::mpsc;

#[derive(Default)]
pub(super) struct Writes {
    last: Option<mpsc::Receiver<()>>,
}

/// Ends when it is dropped.
pub(super) struct Turn {
    previous: Option<mpsc::Receiver<()>>,
    _ends: mpsc::Sender<()>,
}

impl Writes {
    pub(super) fn next_turn(&mut self) -> Turn {
        let (ends, ended) = mpsc::channel();
        Turn { previous: self.last.replace(ended), _ends: ends }
    }
}

impl Turn {
    /// Blocks until the turn before this one has ended.
    pub(super) fn wait(&mut self) {
        if let Some(previous) = self.previous.take() {
            // Nothing is ever sent.
            let _ = previous.recv();
        }
    }
}

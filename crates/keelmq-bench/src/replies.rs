//! The requesters and responders of `rr` and `ibm-rr`.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::Workload;
use crate::broker::Connection;
use crate::clients::Shared;
use crate::ledger::View;
use crate::pace::Pace;
use crate::payload::Stamp;

impl Shared {
    /// The producer that the replies to a requester count as.
    fn replier(&self, requester: usize) -> usize {
        self.plan.producers + requester
    }

    pub(crate) async fn request(&self, connection: &mut impl Connection, requester: usize) -> Result<()> {
        let (mut view, mut pace) = (View::default(), Pace::of(self, requester)?);
        let queue = &self.queues[requester % self.plan.queues];
        while !self.is_stopping() {
            let due = match &mut pace {
                Some(pace) => match pace.next(self).await? {
                    None => break,
                    due => due,
                },
                None => None,
            };
            let (stamp, body) = self.issue(requester);
            let started = due.unwrap_or_else(Instant::now);
            connection.start_send(queue, body).await?.await.context("a request failed")?;
            self.tally.lock().ledger.confirm(stamp);
            let reply = self.receive(&mut view, &connection.get().await?);
            let expected = Stamp { producer: self.replier(requester), ..stamp };
            ensure!(reply == Some(expected), "a reply is damaged, repeated or meant for another request");
            if self.plan.workload == Workload::IbmRr {
                connection.remove().await.context("the removal of a reply failed")?;
                self.tally.lock().answered(started);
            } else {
                self.tally.lock().answered(started);
                connection.start_remove().await?;
            }
            self.removed(1);
        }
        Ok(())
    }

    pub(crate) async fn respond(&self, connection: &mut impl Connection) -> Result<()> {
        let mut view = View::default();
        loop {
            let request = self.receive(&mut view, &connection.get().await?).context("a request is damaged")?;
            ensure!(request.producer < self.plan.producers, "a reply came to the request queue");
            let queue = &self.reply_queues()[request.producer % self.reply_queues().len()];
            let (stamp, body) = self.issue(self.replier(request.producer));
            connection.reply(queue, body).await.context("a reply failed")?;
            self.tally.lock().ledger.confirm(stamp);
            self.removed(1);
        }
    }
}

//! The engine's work that grows with the number of objects: starting an incarnation, and running a script.
//!
//! It is done on another thread, so that Raft's heartbeats go on. Otherwise each member in turn would begin it, and be
//! deposed before the end.

use keelmq_engine::Engine;

use super::Driver;
use crate::Error;
use crate::machine::Order;
use crate::routing::Active;
use crate::script::Script;

impl Driver {
    pub(super) async fn obey_or_start(&mut self, order: Order) -> Result<(), Error> {
        let entry = match order {
            Order::Apply(entry) if self.incarnation.is_some() && !self.engine.is_active() => entry,
            order => return self.obey(order),
        };
        // This entry may start our incarnation, whose timers count from now.
        self.read_clock();
        let marks = self.aside(move |engine| engine.apply(entry)).await??;
        self.applied(marks);
        if self.engine.is_active() {
            let due = self.scripts.due_at_first(&self.engine);
            self.run_scripts(due).await?;
            self.publish(self.term().map_or(Active::Unknown, |term| Active::Here { term: term.number() }));
        }
        Ok(())
    }

    pub(super) async fn run_scripts(&mut self, scripts: impl IntoIterator<Item = Script>) -> Result<(), Error> {
        for script in scripts {
            self.aside(move |engine| script.run(engine)).await?;
        }
        Ok(())
    }

    /// If it fails or is cancelled, the driver has lost its engine and must end.
    async fn aside<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let mut engine = std::mem::replace(&mut self.engine, Engine::load("", Vec::new())?);
        let task = tokio::task::spawn_blocking(move || (work(&mut engine), engine));
        let (result, engine) = task.await.map_err(|_| Error::Stopped("a background task"))?;
        self.engine = engine;
        Ok(result)
    }
}

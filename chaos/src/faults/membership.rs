//! Changes of membership, made with the command line as an operator would.

use std::fs;

use anyhow::{Context, Result};

use crate::cluster::PLACES;
use crate::run::Run;

impl Run {
    /// Starts an empty member, which waits to be added.
    pub(crate) fn start_newcomer(&mut self) -> Result<usize> {
        let place = (0..PLACES).find(|place| !self.cluster.listed().contains(place)).context("no place is free")?;
        let member = self.cluster.member(place);
        if member.data.exists() {
            fs::remove_dir_all(&member.data)?;
        }
        (member.is_listed, member.joins) = (true, true);
        self.cluster.start(place, "")?;
        Ok(place)
    }

    pub(crate) fn add_member(&mut self, place: usize) -> Result<()> {
        let entry = self.cluster.member(place).entry();
        self.insist(&["member", "add", &entry])
    }

    pub(crate) fn remove_member(&mut self, place: usize) -> Result<()> {
        // It may stop once it hears that it is out.
        self.cluster.conditions[place].may_exit = true;
        self.insist(&["member", "remove", &self.name(place)])?;
        self.cluster.member(place).is_listed = false;
        self.cluster.kill(&[place]);
        self.cluster.conditions[place].may_exit = false;
        Ok(())
    }

    /// Grows by two members, or from five shrinks by two.
    pub(crate) fn resize(&mut self, is_growing: bool) -> Result<()> {
        for _ in 0..2 {
            if is_growing {
                let place = self.start_newcomer()?;
                self.add_member(place)?;
            } else {
                let place = self.random.choice(self.cluster.listed()).context("no member is left")?;
                self.remove_member(place)?;
            }
            self.heal()?;
        }
        Ok(())
    }

    pub(crate) fn replace_member(&mut self, place: usize) -> Result<()> {
        self.insist(&["member", "replace", &self.name(place)])
    }

    /// An interrupted change must be safe to ask for again.
    fn insist(&mut self, words: &[&str]) -> Result<()> {
        let mut last = Ok(());
        let done = self.until("a change of membership", |run| {
            last = run.keelmq(words);
            Ok(last.is_ok().then_some(()))
        });
        last.and(done)
    }
}

//! Copying what remains of some bundles into a new one.

use super::bundle::{self, BundleReader};
use super::catalog::{Changes, View};
use super::database::Database;
use super::ledger::{Ledger, Members};
use super::{Result, keys};

/// Says whether there was anything to do.
pub(super) fn step(database: &Database, ledger: &mut Ledger) -> Result<bool> {
    let sources = ledger.choose_repack();
    if sources.is_empty() {
        return Ok(false);
    }
    let (mut changes, mut members) = (Changes::default(), Members::default());
    let target = ledger.next_bundle();
    let size = bundle::write(database, target, |writer| {
        let (view, mut reader) = (View::new(database), BundleReader::new(database));
        for source in sources {
            for key in view.required::<Members>(&keys::members(source))?.runs() {
                let Some(state) = view.record(&keys::state(key))? else { continue };
                let mut run = view.run(key, state)?;
                let offset = writer.offset();
                run.entries().try_for_each(|entry| reader.read(entry.extent, |part| writer.append(part)))?;
                ledger.release(run.state.bundle, run.state.live_bytes)?;
                run.relocate(target, offset);
                run.save(&mut changes);
                members.push(key);
            }
            ledger.expect_unused(source)?;
        }
        Ok(())
    })?;
    ledger.add(size, &members, &mut changes);
    ledger.commit(database, changes)?;
    Ok(true)
}

//! The queue manager's format level, which only an operator raises, so that an upgrade can be rolled back until then.

use keelmq_model::records::record::Effect;
use keelmq_model::{Reason, Refusal};

use super::Leader;
use crate::highest_format_level;
use crate::state::level::RELEASED_LEVEL;

impl Leader {
    /// A new queue manager has no earlier release to go back to.
    pub(super) fn inherit_level(&mut self) {
        if self.mode.format_level == 0 { self.set_level(highest_format_level()) } else { self.use_level() }
    }

    pub(super) fn raise_level(&mut self, level: u32) -> Result<(), Refusal> {
        if level <= self.mode.format_level {
            return Ok(());
        }
        let obstacle = match &self.common_level {
            Ok(common) if level <= *common => {
                self.set_level(level);
                return Ok(());
            }
            Ok(common) => format!("a member reads only up to format level {common}"),
            Err(problem) => problem.clone(),
        };
        Err(Reason::COMMAND_FAILED.because(format!("the format level cannot be raised to {level}: {obstacle}")))
    }

    fn set_level(&mut self, level: u32) {
        self.mode.format_level = level;
        self.journal.record(Effect::SetMode(self.mode));
        self.use_level();
    }

    /// The next release that tests play logs a record that this one cannot apply, as a real one would.
    fn use_level(&mut self) {
        if self.mode.format_level > RELEASED_LEVEL {
            self.journal.record_unknown();
        }
    }
}

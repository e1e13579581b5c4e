//! What operators do to the whole queue manager.

use keelmq_model::operation::Action;
use keelmq_model::records::record::Effect;
use keelmq_model::response::Event;
use keelmq_model::{Condition, Displayed, Namespace, Operation, Reason, Refusal};

use super::{Caller, Leader};

impl Leader {
    pub(super) fn operate(&mut self, caller: Caller, operation: Operation) {
        let before = self.mode;
        match operation.action {
            Some(Action::SetQuiescing(quiescing)) => self.mode.quiescing = quiescing,
            Some(Action::SetDeliveryHeld(held)) => self.mode.delivery_held = held,
            Some(Action::Mark(mark)) => self.journal.record(Effect::Mark(mark)),
            Some(Action::RaiseFormatLevel(level)) => {
                let raised = self.raise_level(level);
                return self.settle(caller, raised);
            }
            Some(Action::Inquire(_)) => {
                let open = self.sessions.values().filter(|session| session.has_open_unit());
                let condition = Some(Condition { mode: Some(self.mode), open_units: open.count() as u64 });
                let displayed = Displayed { number: caller.number, objects: Vec::new(), condition };
                return self.answer_inquiry(caller, Event::Displayed(displayed));
            }
            None => {
                return self.settle(caller, Err(Reason::FUNCTION_NOT_SUPPORTED.because("the operation is not known")));
            }
        }
        if self.mode != before {
            self.journal.record(Effect::SetMode(self.mode));
            for queue in self.objects(Namespace::Queue, "").map(|(id, _)| id).collect::<Vec<_>>() {
                self.wake_all(queue);
            }
            self.stir_channels();
            self.stir_triggers();
        }
        self.settle(caller, Ok(()));
    }

    pub(super) fn check_quiescing(&self, fail_if_quiescing: bool) -> Result<(), Refusal> {
        if fail_if_quiescing && self.mode.quiescing { Err(Reason::Q_MGR_QUIESCING.into()) } else { Ok(()) }
    }
}

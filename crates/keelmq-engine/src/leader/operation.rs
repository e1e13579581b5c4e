//! What operators do to the whole queue manager.

use keelmq_model::operation::Action;
use keelmq_model::records::record::Effect;
use keelmq_model::response::Event;
use keelmq_model::{Condition, Displayed, Mode, Namespace, Operation, Reason, Refusal, intent};

use super::audit::{Actor, Deed, Kind};
use super::{Caller, Leader};
use crate::output::answer;

impl Leader {
    pub(super) fn operate(&mut self, caller: Caller, operation: &Operation) {
        let identity = self.identity_of(caller.session);
        let Some(action) = &operation.action else {
            return self.settle(caller, Err(Reason::FUNCTION_NOT_SUPPORTED.because("the operation is not known")));
        };
        let (actor, name) = (&identity.actor, name_of(action));
        let authorized = self.policy.permits_operation(&identity.principal, operation);
        let authorized = authorized.map_err(|denial| self.refuse(actor, name, "", &denial));
        if let Action::Inquire(_) = action {
            let event =
                authorized.map_or_else(|refusal| answer(caller.number, Err(refusal)), |()| self.condition(caller));
            return self.answer_inquiry(caller, event);
        }
        let result = authorized
            .and_then(|()| self.check_audit_room(&identity))
            .and_then(|()| self.carry_out(actor, Deed::new(Kind::Operation, name, ""), action));
        self.settle(caller, result);
    }

    fn condition(&self, caller: Caller) -> Event {
        let open = self.sessions.values().filter(|session| session.has_open_unit());
        let condition = Some(Condition { mode: Some(self.mode), open_units: open.count() as u64 });
        Event::Displayed(Displayed { number: caller.number, condition, ..Displayed::default() })
    }

    fn carry_out(&mut self, actor: &Actor, deed: Deed, action: &Action) -> Result<(), Refusal> {
        let before = self.mode;
        match *action {
            Action::SetQuiescing(quiescing) => {
                self.audit_value(actor, &deed, "quiescing", [before.quiescing, quiescing]);
                self.set_mode(Mode { quiescing, ..before });
            }
            Action::SetDeliveryHeld(delivery_held) => {
                self.audit_value(actor, &deed, "delivery_held", [before.delivery_held, delivery_held]);
                self.set_mode(Mode { delivery_held, ..before });
            }
            Action::RaiseFormatLevel(level) => {
                self.raise_level(level)?;
                self.audit_value(actor, &deed, "format_level", [before.format_level, self.mode.format_level]);
            }
            Action::Mark(mark) => {
                // First, so that a backup has the record of its own making.
                self.audit(actor, &deed.because("the state is copied, for a backup or to compare the members"));
                self.journal.record(Effect::Mark(mark));
            }
            Action::Intend(ref intent) => self.audit(actor, &deed.because(&intent.detail)),
            Action::Inquire(_) => {}
        }
        Ok(())
    }

    fn set_mode(&mut self, mode: Mode) {
        if std::mem::replace(&mut self.mode, mode) != mode {
            self.journal.record(Effect::SetMode(mode));
            for queue in self.objects(Namespace::Queue, "").map(|(id, _)| id).collect::<Vec<_>>() {
                self.wake_all(queue);
            }
            self.stir_channels();
            self.agenda.now(super::agenda::Duty::Commands);
            self.stir_triggers();
        }
    }

    pub(super) fn check_quiescing(&self, fail_if_quiescing: bool) -> Result<(), Refusal> {
        if fail_if_quiescing && self.mode.quiescing { Err(Reason::Q_MGR_QUIESCING.into()) } else { Ok(()) }
    }
}

fn name_of(action: &Action) -> &'static str {
    match action {
        Action::SetQuiescing(true) => "QUIESCE",
        Action::SetQuiescing(false) => "RESUME",
        Action::SetDeliveryHeld(true) => "HOLD DELIVERY",
        Action::SetDeliveryHeld(false) => "RELEASE DELIVERY",
        Action::RaiseFormatLevel(_) => "FINALIZE UPGRADE",
        Action::Mark(_) => "COPY",
        Action::Inquire(_) => "INQUIRE",
        Action::Intend(intent) => match intent.deed() {
            intent::Deed::Switchover => "SWITCHOVER",
            intent::Deed::ChangeMembers => "CHANGE MEMBERS",
            intent::Deed::Backup => "BACKUP",
            intent::Deed::Verify => "VERIFY",
            intent::Deed::Unspecified => "OTHER",
        },
    }
}

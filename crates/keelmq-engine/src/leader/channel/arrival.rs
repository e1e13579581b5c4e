//! The authority that a message needs when it arrives by channel.

use keelmq_model::{Envelope, PropertyValue, Refusal, report};

use super::receiver::Receiver;
use crate::leader::Leader;
use crate::leader::access::Destination;
use crate::leader::place::Parcel;
use crate::leader::topic::{RELAYED, TOPIC_PROPERTY};

impl Leader {
    /// A message whose reports may not be put loses its wish for them, so that setting it aside causes none.
    pub(super) fn authorize_arrival(
        &mut self,
        receiver: &mut Receiver,
        envelope: &Envelope<'_>,
        parcel: &mut Parcel,
    ) -> Result<(), Refusal> {
        if receiver.permits.is_none() && !receiver.settings.puts_as_user {
            return Ok(());
        }
        // What goes back to the partner is for the partner to authorize.
        let reply_to = Destination::of_reports(&parcel.descriptor).filter(|it| {
            !receiver.identity.is_administrator
                && (it.queue_manager != receiver.partner || self.leads_here(it.queue_manager))
        });
        if let Some(Err(refusal)) = reply_to.map(|reply_to| self.permit_arrival(receiver, "REPORT", reply_to)) {
            *parcel = parcel.altered(|descriptor| descriptor.report &= !report::GENERATED);
            return Err(refusal);
        }
        let destination = match parcel.descriptor.property(TOPIC_PROPERTY) {
            Some(PropertyValue::String(topic))
                if envelope.queue == RELAYED && self.leads_here(envelope.queue_manager) =>
            {
                Destination { topic: Some(topic), ..Destination::default() }
            }
            _ => Destination::at(envelope.queue, envelope.queue_manager),
        };
        self.permit_arrival(receiver, "PUT", destination)?;
        if !receiver.settings.puts_as_user {
            return Ok(());
        }
        self.authorize_as(&receiver.identity.actor, &parcel.descriptor.user, destination)
    }

    fn permit_arrival(
        &mut self,
        receiver: &mut Receiver,
        action: &str,
        destination: Destination<'_>,
    ) -> Result<(), Refusal> {
        let Some(permits) = &mut receiver.permits else { return Ok(()) };
        if permits.find(destination, self.access.epoch).is_none() {
            self.authorize_put(&receiver.identity, action, destination)?;
            permits.add(destination);
        }
        Ok(())
    }
}

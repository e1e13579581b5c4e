//! Who put a request. A descriptor cannot say: its user is cut to 12 characters, and some may set it.
//!
//! So every message that is logged for the command queue loses any seal that it has, and gets a new one only if a
//! session or a channel has put it there itself. A report, a publication or a moved message has none, and never runs.

use std::sync::Arc;

use keelmq_access::Principal;
use keelmq_model::message_type::{DATAGRAM, REQUEST};
use keelmq_model::records::{Enqueue, Requester};
use keelmq_model::{Context, Descriptor, Message, PackedMessage, Property, PropertyValue, Reason, Refusal};
use keelmq_pcf::numbers::MQCFH_STRUC_LENGTH;
use keelmq_pcf::{Header, Pcf, command, format};
use prost::Message as _;

use super::dialect::check_secrets;
use crate::leader::Leader;
use crate::leader::access::{Destination, Identity};
use crate::leader::audit::Actor;
use crate::leader::place::{Placed, destinations};
use crate::leader::route::Way;

/// The property that holds an encoded [`Requester`].
const SEAL: &str = "keelmq.requester";

/// A command needs the authority of each.
pub(super) struct Authorities {
    /// The one that is no administrator comes first, and the one that was proven if neither is.
    identities: Vec<Arc<Identity>>,
    /// The queue manager that the request came from, or blank.
    pub(super) partner: String,
}

impl Authorities {
    pub(super) fn acting(&self) -> &Arc<Identity> {
        &self.identities[0]
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Identity> {
        self.identities.iter().map(|identity| &**identity)
    }

    pub(super) fn others(&self) -> impl Iterator<Item = &Identity> {
        self.all().skip(1).filter(|identity| !identity.is_administrator)
    }
}

fn requester(Identity { principal, actor, .. }: &Identity) -> Requester {
    Requester {
        user: principal.name.clone(),
        trusted: principal.trusted,
        sign_in: actor.sign_in.into(),
        subject: actor.subject.clone(),
        peer: actor.peer.clone(),
        channel: actor.channel.clone(),
        application: actor.application.clone(),
        ..Requester::default()
    }
}

impl Leader {
    /// Whether a put may be for a command server, here or elsewhere.
    pub(in crate::leader) fn may_be_request(&self, way: &Way, descriptor: &Descriptor) -> bool {
        self.command_server.queue == Some(way.queue) || (way.onward.is_some() && format::is_pcf(&descriptor.format))
    }

    /// Checks such a put, and says who makes it if the command server is this one.
    pub(in crate::leader) fn admit_request(
        &mut self,
        session: u128,
        way: &Way,
        message: &Message,
    ) -> Result<Option<Box<Requester>>, Refusal> {
        let (descriptor, identity) = (message.descriptor(), self.identity_of(session));
        let is_here = way.onward.is_none();
        if !is_here && !Header::read(message).is_ok_and(|header| command::is_command(&header)) {
            return Ok(None);
        }
        match Pcf::read(message) {
            Ok(pcf) => check_secrets(&pcf)?,
            // Its body is left out of our log, but a transmission queue would have it all.
            Err(refusal) if !is_here => return Err(refusal),
            Err(_) => {}
        }
        let context = descriptor.context();
        // A tool that moves messages would lend its authority to whoever wrote them.
        if is_here
            && (matches!(context, Context::SetAll | Context::PassAll | Context::PassIdentity)
                || descriptor.delay_ms > 0)
        {
            let detail =
                "a command runs as whoever puts it, so it cannot be delayed, or have another message's context";
            return Err(Reason::NOT_AUTHORIZED.because(detail));
        }
        if !descriptor.reply_to_queue.is_empty() && !identity.is_administrator {
            // Replies have the request's user.
            let claims_user = !matches!(context, Context::Default | Context::None);
            let context = if claims_user { Context::SetIdentity } else { Context::Default };
            let reply_to = Destination::at(&descriptor.reply_to_queue, &descriptor.reply_to_queue_manager);
            self.authorize_put(&identity, "REPLY", Destination { context, ..reply_to })?;
        }
        Ok(is_here.then(|| Box::new(requester(&identity))))
    }

    /// For what a channel has placed. With `PUTAUT(CTX)`, `user` is the message's.
    pub(in crate::leader) fn mark_arrival(
        &self,
        placed: &mut Placed,
        by: &Identity,
        partner: &str,
        user: Option<&str>,
    ) {
        if placed.enqueue.as_ref().is_some_and(|enqueue| self.command_server.queue == Some(enqueue.queue)) {
            let (partner, context_user) = (partner.into(), user.map(String::from));
            placed.more().requester = Some(Box::new(Requester { partner, context_user, ..requester(by) }));
        }
    }

    /// For every message that is about to be logged for the command queue.
    pub(in crate::leader) fn seal(&mut self, enqueue: &mut Enqueue, requester: Option<Box<Requester>>) {
        let Ok(packed) = PackedMessage::from_bytes(enqueue.whole()) else { return };
        let Ok(mut descriptor) = packed.descriptor() else { return };
        descriptor.properties.retain(|property| property.name != SEAL);
        let mut body = packed.shared_body();
        if let Some(mut requester) = requester.filter(|_| enqueue.copies.is_empty()) {
            let message = Message { descriptor: Some(descriptor.clone()), body: body.clone() };
            requester.fault = Pcf::read(&message).and_then(|pcf| check_secrets(&pcf)).err();
            // What cannot be read may have a password anywhere.
            if requester.fault.is_some() {
                body.truncate(if format::is_pcf(&descriptor.format) { MQCFH_STRUC_LENGTH as usize } else { 0 });
            }
            let value = Some(PropertyValue::Bytes(requester.encode_to_vec().into()));
            descriptor.properties.push(Property { name: SEAL.into(), value });
        }
        let message = packed.repack(&descriptor, &body).into_bytes();
        for (queue, _) in destinations(enqueue) {
            if let Some(view) = self.views.get_mut(&queue) {
                view.unreserve(enqueue.size());
                view.reserve(message.len());
            }
        }
        (enqueue.message, enqueue.tail) = (message, Default::default());
    }

    /// Who a request runs as, by today's users and groups, and what was wrong with it when it was put.
    pub(super) fn unseal(&self, descriptor: &Descriptor) -> Result<(Authorities, Option<Refusal>), Refusal> {
        let sealed = match descriptor.property(SEAL) {
            Some(PropertyValue::Bytes(bytes)) => Requester::decode(&bytes[..]).ok(),
            _ => None,
        };
        let unsealed =
            || Reason::NOT_AUTHORIZED.because("no application or channel put it on the command queue itself");
        let Requester { user, trusted, sign_in, subject, peer, channel, application, partner, context_user, fault } =
            sealed.ok_or_else(unsealed)?;
        // Reports and replies come back by channel, with the authority of the partner and a body that is not its own.
        if ![REQUEST, DATAGRAM].contains(&descriptor.message_type) {
            return Err(Reason::MSG_TYPE_ERROR.because("a command is a request or a datagram"));
        }
        let sign_in = ["operator", "certificate", "password"].into_iter().find(|it| *it == sign_in).unwrap_or("none");
        let application = format!("{application} (command message)").trim_start().into();
        let actor = Actor { sign_in, subject, peer, channel, application, ..Actor::default() };
        let principals =
            [Principal { name: user, trusted }].into_iter().chain(context_user.as_deref().map(Principal::user));
        let mut identities: Vec<_> = principals.map(|it| Identity::new(&self.policy, it, actor.clone())).collect();
        identities.sort_by_key(|identity| identity.is_administrator);
        Ok((Authorities { identities, partner }, fault))
    }
}
